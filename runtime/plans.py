"""What may compute one call of an op, and the values that each such plan may be given."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.domains import Interval
from scellis.entities.errors import ScellisError
from scellis.entities.kernels.skips import value_limits
from scellis.entities.schema.records import Op, Skip
from scellis.entities.schema.signature import FLOATS, spell_bounds
from scellis.entities.trust import Tier
from scellis.runtime.extremes import ORDINARY, as_held, extremes, finite, stray
from scellis.runtime.range_guard import RangeGuard
from scellis.runtime.rounded_integers import WHOLE_IN_F32
from scellis.runtime.tensors import Compute, Fusable, Step, Tensor
from scellis.runtime.trimming import trimmed

if TYPE_CHECKING:
    from scellis.runtime.gpu import Gpu

GENERATED, REFERENCE = "generated", "reference"
_MAY_OVERFLOW = "with inputs of these sizes, a value inside it may leave the range of f32"


class Guard(NamedTuple):
    """The values of one input that a kernel may be given."""

    name: str
    bounds: Interval
    reason: str


class Plan(NamedTuple):
    op: Op  # as declared
    binding: Binding  # of the op at its bound
    compute: Compute
    kernel: str
    tier: Tier  # the kernel's
    notes: tuple[str, ...] = ()
    guards: tuple[Guard, ...] = ()
    is_pointwise: bool = False  # a generated kernel that takes any values, element by element
    range_guard: RangeGuard | None = None
    why: str | None = None  # where the order of the kernels doesn't explain the choice

    def start(self, inputs: Mapping[str, Tensor], link: Fusable | None) -> dict[str, Tensor]:
        """The outputs, which are computed when they are read, or now if the data sizes them."""
        step = Step(self.compute, inputs, link=link)
        for tensor in inputs.values():
            tensor.cell.readers += 1
        outputs = {
            name: Tensor.from_step(step, name, view.dtype, view.shape)
            for name, view in self.binding.outputs.items()
        }
        if len(outputs) > len(self.op.outputs):
            return trimmed(self.op, self.binding, outputs)
        return outputs


class Plans:
    """What may compute one call, best first. A later one is proven only when a call needs it."""

    def __init__(
        self, op: Op, binding: Binding, gpu: "Gpu | None", options: list[Callable[[], Plan | str]]
    ) -> None:
        self._op, self._gpu, self._options = op, gpu, [cache(option) for option in options]
        self._domains = {
            name: as_held(domain, binding.inputs[name].dtype)
            for name, domain in binding.domains.items()
            if 0 not in binding.inputs[name].shape
        }

    def given(self, inputs: Mapping[str, Tensor]) -> Plan:
        """Looks at an input's values only for a domain or a guard, since that waits for them."""

        def outside(name: str, bounds: Interval) -> float | None:
            return stray(extremes(inputs[name], self._gpu), bounds)

        def breaks(guard: Guard) -> bool:
            return outside(guard.name, guard.bounds) is not None

        for name, domain in self._domains.items():
            if (value := outside(name, domain)) is not None:
                what = f"input {name!r} of {self._op.name} holds {value:.9g}"
                message = f"{what}, outside its domain {spell_bounds(domain)}"
                raise ScellisError.of("input", message, "clamp or filter the values first")
        passed_over: list[str] = []
        for option in self._options:
            if not isinstance(plan := option(), str):
                if broken := next(filter(breaks, plan.guards), None):
                    plan = not_run(plan.kernel, broken.reason)
                elif plan.range_guard and not plan.range_guard.admits(inputs):
                    plan = not_run(plan.kernel, _MAY_OVERFLOW)
            if not isinstance(plan, str):
                return self._noted(plan, passed_over) if passed_over else plan
            passed_over.append(plan)
        raise AssertionError("the oracle takes every call")

    def _noted(self, plan: Plan, passed_over: list[str]) -> Plan:
        instead = {REFERENCE: "the NumPy reference", GENERATED: "the generated kernel"}
        ending = f"{instead.get(plan.kernel, plan.kernel)} ran instead"
        notes = tuple(f"{self._op.pin}: {each}; {ending}" for each in passed_over)
        return plan._replace(notes=notes)


def skip_guards(skips: Iterable[Skip], binding: Binding) -> Iterator[Guard]:
    for name, bounds, reason in value_limits(skips, binding):
        what = f"it skips {name} outside {spell_bounds(bounds)}: {reason}"
        yield Guard(name, as_held(bounds, binding.inputs[name].dtype), what)


def finite_guards(binding: Binding) -> Iterator[Guard]:
    for name, view in binding.inputs.items():
        if view.dtype in FLOATS:
            what = f"{name} holds an infinity or NaN, which it doesn't treat as the reference does"
            yield Guard(name, finite(view.dtype), what)
            most = ORDINARY[view.dtype]
            what = f"{name} holds a value past ±{most:g}, for which it is not proven"
            yield Guard(name, as_held((-most, most), view.dtype), what)


def whole_guards(binding: Binding) -> Iterator[Guard]:
    for name in (name for name, view in binding.inputs.items() if view.dtype != "bool"):
        what = f"{name} holds an integer past ±{WHOLE_IN_F32:,}, for which it is not proven"
        yield Guard(name, (-WHOLE_IN_F32, WHOLE_IN_F32), what)


def not_run(kernel: str, reason: str) -> str:
    return f"the kernel {kernel} didn't run ({reason})"
