"""What a job means for its Pack's author: whether it holds a release, and how to reproduce it.

A report is anyone's text, and a command will be pasted into a shell. So it is built here: a part
that doesn't have its exact form is left out, which only makes the command prove more.
"""

import re
import shlex
from functools import lru_cache

from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner, owner_of, parse_ref
from scellis.registry.protocol.relay import BLOCKING, Failure, Job

# The last four digits stand for the driver's version and limits, which differ between machines.
_DEVICE = re.compile(r"([a-z0-9]+(?:-[a-z0-9]+)+)-[0-9a-f]{4}(?::.*)?", re.DOTALL)
_CASE = re.compile(r"(?:user|core)/[a-z0-9_/-]+::[a-z]+\[[A-Za-z0-9_.,=+%~-]+\]")


def holds_back(job: Job) -> bool:
    return job.vouched.level == BLOCKING and not (job.vouched.subject.candidate or job.passed)


def failures_of(job: Job) -> list[tuple[Failure, str]]:
    """Each reported failure, with its command for the workspace that the Pack came from."""
    if not (reported := job.reported):
        return []
    pack, device = job.vouched.subject.pack, reported.device
    return [
        (each, f"{_proving(pack, each.entity, device)} {_selection(each.case)}")
        for each in reported.failures
    ]


@lru_cache(256)  # A page of the dashboard asks thousands of times, about a few entities.
def _proving(pack: str, entity: str, device: str) -> str:
    named = _DEVICE.fullmatch(device)
    on = ["--device", named[1]] if named else []
    return shlex.join(["scellis", "prove", *_own_id(pack, entity), *on])


def _selection(case: str | None) -> str:
    return f"-k {shlex.quote(case)}" if case and _CASE.fullmatch(case) else "--force"


def _own_id(pack: str, entity: str) -> list[str]:
    """Without its version, so that the same command shows that a later one is mended."""
    try:
        name = parse_ref(entity).id
    except ScellisError:
        return []
    return [name] * (fold_owner(owner_of(name)) == fold_owner(pack.partition("/")[0]))
