"""The cases of one kernel job, in order, with what each costs."""

import math
from functools import partial

from scellis.proofs.cases import Case, base_cases, extension_cases, slow_cases
from scellis.proofs.cost import cost_of
from scellis.proofs.jobs import KernelJob, Step
from scellis.proofs.sizing import numbers_in
from scellis.runtime.abi import workgroup_size


class Schedule:
    def __init__(self, job: KernelJob) -> None:
        self._job = job
        per_output = job.source is not None and job.dispatch is None
        self.costs = partial(cost_of, job.op, job.reference, shares_nothing=per_output)
        self.cases = self._required()
        self._labels = {case.label for case in self.cases}
        if job.slow:
            more = slow_cases(job.op, job.dtype, self.costs)
            self.cases += [case for case in more if case.label not in self._labels]

    @property
    def steps(self) -> list[Step]:
        return [self._step(case) for case in self.cases]

    def _step(self, case: Case) -> Step:
        cost = self.costs(case.binding)
        return Step(case.label, cost.elements, cost.work, slow=case.label not in self._labels)

    def _required(self) -> list[Case]:
        job = self._job
        if binding := job.binding:
            return extension_cases(job.op, binding, self.costs, new_variant=job.new_variant)
        tiles = list(workgroup_size(job.source)) if job.source else []
        tiles += [math.prod(tiles), *(n for size in job.dispatch or () for n in numbers_in(size))]
        # The default ABI doesn't tell a kernel that an input is absent, so only a call proves that.
        return base_cases(job.op, job.dtype, tiles, self.costs, leave_out_inputs=not job.source)
