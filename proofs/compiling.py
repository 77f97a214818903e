"""Compiles kernels without a device. That earns no receipt."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.util import find_spec

from scellis.entities.errors import Place, ScellisError
from scellis.entities.limits import MIB
from scellis.proofs.catalogue import job_for
from scellis.proofs.jobs import KernelJob
from scellis.proofs.receipts import Failure, Obligation
from scellis.proofs.reports.reporting import Result
from scellis.resolver.closure import Closure
from scellis.runtime.devices import Profile
from scellis.runtime.workers.process import Worker

COMPILER = Profile("null", "Dawn", "compiles, and runs nothing", ("shader-f16", "subgroups"))
_SECONDS = 60.0


def compile_kernels(
    closure: Closure, due: Sequence[Obligation], seconds: float | None
) -> Iterator[Result]:
    """`seconds` is for each kernel."""
    if find_spec("pydawn") is None:
        message = "compiling without a device needs dawn-python"
        raise ScellisError.of("failed", message, "install Scellis with its `compile` extra")
    with closing(Worker("scellis.proofs.compile_worker")) as worker:
        for obligation in due:
            job, name = job_for(closure, obligation, None), str(obligation)
            assert isinstance(job, KernelJob)
            try:
                worker.call("compile", job, seconds=seconds or _SECONDS, memory=4096 * MIB)
            except ScellisError as error:
                problem = error.problems[0]
                place = Place(job.file, problem.line, problem.column) if job.file else None
                failure = Failure("", "compile", problem.message, place)
                yield Result(name=name, obligation=obligation, outcome="failed", failure=failure)
            else:
                yield Result(name=name, obligation=obligation, outcome="compiled")
