"""For each distinct call of an op, what computes it: the first kernel that may, else the oracle."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scellis.entities.binding import Binding, bind
from scellis.entities.entity import source_name
from scellis.entities.errors import ScellisError
from scellis.entities.records import Op
from scellis.entities.signature import FLOATS, DType
from scellis.entities.trust import Tier
from scellis.runtime.abi import Shader
from scellis.runtime.host import Candidate, Code, Host
from scellis.runtime.oracle import NUMPY_DTYPES, evaluate
from scellis.runtime.tensors import Array, Cell, Tensor
from scellis.runtime.values import to_host

if TYPE_CHECKING:
    from scellis.runtime.gpu import Gpu
    from scellis.runtime.launch import Launch

GENERATED, REFERENCE = "generated", "reference"
_PLANS_KEPT = 4096


class Plan(NamedTuple):
    binding: Binding
    compute: Callable[[Mapping[str, Tensor]], Mapping[str, Cell]]
    kernel: str
    tier: Tier  # the kernel's
    notes: tuple[str, ...] = ()


class Planner:
    """What is remembered of one closure from run to run. With `wide`, nothing is rounded."""

    def __init__(self, host: Host, gpu: "Gpu | None", *, wide: bool = False) -> None:
        self.host, self.wide, self._gpu = host, wide, gpu
        self.code = cache(host.code)
        self.prove_gradient = cache(host.prove_gradient)
        self._plans: dict[str, Plan] = {}

    def plan(self, code: Code, op: Op, types: Mapping[str, Any], attrs: Mapping[str, Any]) -> Plan:
        key = repr((code.entity.pin, types, attrs))
        if key not in self._plans:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            self._plans[key] = self._choose(code, op, bind(op, types, attrs))
        return self._plans[key]

    def rounded(self, array: Array, dtype: DType) -> Array:
        """A result of the oracle, as a tensor of `dtype` holds it."""
        with np.errstate(all="ignore"):
            return np.asarray(
                array, np.float64 if self.wide and dtype in FLOATS else NUMPY_DTYPES[dtype]
            )

    def _choose(self, code: Code, op: Op, binding: Binding) -> Plan:
        plan = Plan(binding, partial(self._on_oracle, code, op, binding), REFERENCE, code.tier)
        views = (*binding.inputs.values(), *binding.outputs.values())
        if self._gpu is None or any(0 in view.abi_shape for view in views):
            return plan
        passed_over = []
        for candidate in self.host.candidates(op.pin, binding):
            kernel = self.code(candidate.pin) if candidate.pin else None
            name = kernel.entity.record.name if kernel else GENERATED
            launch = self._admitted(self._gpu, code, op, binding, candidate)
            if isinstance(launch, str):
                passed_over.append(f"the kernel {name} didn't run ({launch})")
                continue
            plan = Plan(
                binding, partial(_on_device, self._gpu, launch), name, (kernel or code).tier
            )
            break
        instead = {REFERENCE: "the NumPy reference", GENERATED: "the generated kernel"}
        ending = f"{instead.get(plan.kernel, plan.kernel)} ran instead"
        return plan._replace(notes=tuple(f"{op.pin}: {each}; {ending}" for each in passed_over))

    def _admitted(
        self, gpu: "Gpu", code: Code, op: Op, binding: Binding, candidate: Candidate
    ) -> "Launch | str":
        """The kernel, ready to run; or why it doesn't fit this call or isn't proven for it."""
        from scellis.runtime.launch import Launch

        try:
            if candidate.pin:
                kernel = self.code(candidate.pin)
                shader = Shader(kernel.source, candidate.dispatch)
                launch = Launch(gpu, op, shader, binding, source_name(kernel.entity.record))
            else:
                from scellis.runtime.wgsl import generate

                launch = Launch(gpu, op, generate(op, code.source, binding), binding)
        except ScellisError as error:
            return error.problems[0].message
        return self.host.objection(op.pin, candidate.pin, binding) or launch

    def _on_oracle(
        self, code: Code, op: Op, binding: Binding, inputs: Mapping[str, Tensor]
    ) -> dict[str, Cell]:
        results = evaluate(op, code.source, binding, to_host(inputs))
        views = binding.outputs
        return {name: Cell(self.rounded(results[name], views[name].dtype)) for name in views}


def _on_device(gpu: "Gpu", launch: "Launch", inputs: Mapping[str, Tensor]) -> dict[str, Cell]:
    outputs = launch.record({name: tensor.on_device(gpu) for name, tensor in inputs.items()})
    return {name: Cell(buffer=buffer, gpu=gpu) for name, buffer in outputs.items()}
