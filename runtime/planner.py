"""For each distinct call of an op, what computes it: the first kernel that may, else the oracle."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from scellis.entities.calls.binding import Binding, TensorType, bind
from scellis.entities.calls.identity import passes_through
from scellis.entities.calls.references import reference_for
from scellis.entities.calls.sized import at_bound
from scellis.entities.derived.fused import is_pointwise
from scellis.entities.entity import source_name
from scellis.entities.errors import ScellisError
from scellis.entities.kernels.recipes import recipe_of
from scellis.entities.kernels.skips import skips_of
from scellis.entities.schema.records import Op, Runnable
from scellis.entities.schema.signature import FLOATS, DType
from scellis.runtime.abi import Shader
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.float_attrs import as_kernels_see, check_exact
from scellis.runtime.host import Candidate, Code, Host
from scellis.runtime.oracle.evaluating import evaluate
from scellis.runtime.plans import (
    GENERATED,
    REFERENCE,
    Plan,
    Plans,
    finite_guards,
    not_run,
    skip_guards,
    whole_guards,
)
from scellis.runtime.range_guard import RangeGuard
from scellis.runtime.rounded_integers import rounds_integers
from scellis.runtime.tensors import Array, Cell, Tensor
from scellis.runtime.values import to_host
from scellis.runtime.weights import stored_weights

if TYPE_CHECKING:
    from scellis.runtime.gpu import Gpu
    from scellis.runtime.kernels.launch import Launch
    from scellis.runtime.wgsl.launch import GeneratedLaunch

T = TypeVar("T")

_PLANS_KEPT = 4096
_SMALL_CALL = 4096  # elements in all of its tensors, once broadcast
_ORACLE_IS_FASTER = (
    "the oracle, since `--device auto` chose a software adapter, and the call is small; "
    "`--device webgpu` runs the generated kernel"
)


class Planner:
    """What is remembered of one closure from run to run. With `wide`, nothing is rounded.

    With `may_use_oracle`, a small call that has only a generated kernel goes to the oracle.
    """

    def __init__(
        self, host: Host, gpu: "Gpu | None", *, wide: bool = False, may_use_oracle: bool = False
    ) -> None:
        self.host, self.wide, self._gpu, self._may_use_oracle = host, wide, gpu, may_use_oracle
        self.code = cache(host.code)
        self.prove_gradient = cache(host.prove_gradient)
        self.weights = cache(partial(stored_weights, host, gpu))
        self._plans: dict[str, Plans] = {}
        self._bindings: dict[str, Binding] = {}
        self._fused: dict[str, Plan | None] = {}

    def plan(self, code: Code, op: Op, types: Mapping[str, Any], attrs: Mapping[str, Any]) -> Plans:
        call = code.entity.pin, types, attrs
        return _kept(
            self._plans, call, lambda: self._choose(code, op, bind(at_bound(op), *call[1:]))
        )

    def bound(self, block: Runnable, types: Mapping[str, Any], attrs: Mapping[str, Any]) -> Binding:
        """A plain input may be large, and is seldom the same twice, so such a call isn't kept."""
        if not all(isinstance(each, TensorType) for each in types.values()):
            return bind(block, types, attrs)
        return _kept(self._bindings, (block.pin, types, attrs), lambda: bind(block, types, attrs))

    def fused(self, pin: str, types: Mapping[str, Any], attrs: Mapping[str, Any]) -> Plan | None:
        """A chain's kernel, if it is proven for this call, whatever the values."""

        def proven() -> Plan | None:
            assert self._gpu
            op = (code := self.code(pin)).entity.as_op
            try:
                reference_for(op, code.source, binding := bind(op, types, attrs))
            except ScellisError:  # The parts together are past a limit of the grammar.
                return None
            plan = self._with_kernel(self._gpu, code, op, binding, None)
            return None if isinstance(plan, str) or plan.guards else plan

        return _kept(self._fused, (pin, types, attrs), proven)

    def rounded(self, array: Array, dtype: DType) -> Array:
        """A result of the oracle, as a tensor of `dtype` holds it."""
        with np.errstate(all="ignore"):
            return np.asarray(
                array, np.float64 if self.wide and dtype in FLOATS else NUMPY_DTYPES[dtype]
            )

    def _choose(self, code: Code, op: Op, binding: Binding) -> Plans:
        check_exact(at_bound(op), code.source, binding)
        compute = partial(self._on_oracle, code, at_bound(op), binding)
        oracle = Plan(op, binding, compute, REFERENCE, code.tier)
        views = (*binding.inputs.values(), *binding.outputs.values())
        options: list[Callable[[], Plan | str]] = []
        if self._gpu and not any(0 in view.abi_shape for view in views):
            candidates = self.host.candidates(op.pin, binding)
            is_small = sum(prod(view.abi_shape) for view in views) <= _SMALL_CALL
            if self._may_use_oracle and is_small and candidates == [None]:
                candidates, oracle = [], oracle._replace(why=_ORACLE_IS_FASTER)
            options += [
                partial(self._with_kernel, self._gpu, code, op, binding, candidate)
                for candidate in candidates
            ]
        return Plans(op, binding, self._gpu, [*options, lambda: oracle])

    def _with_kernel(
        self, gpu: "Gpu", code: Code, op: Op, binding: Binding, candidate: Candidate
    ) -> Plan | str:
        kernel = self.code(candidate) if candidate else None
        name = kernel.entity.record.name if kernel else GENERATED
        if not kernel and (sources := passes_through(at_bound(op), code.source, binding)):
            return Plan(op, binding, partial(_shared, sources), name, code.tier)
        rounds = rounds_integers(at_bound(op), code.source, binding)
        if rounds and not kernel:
            return not_run(name, "it would compute integers in f32; `1` and `//` keep them")
        try:
            launch, largest = _launch(gpu, code, kernel, at_bound(op), binding)
        except ScellisError as error:
            return not_run(name, error.problems[0].message)
        if (admission := self.host.admit(op.pin, candidate, largest)).refusal is not None:
            return not_run(name, admission.refusal)
        skips = skips_of(code.entity, kernel.entity if kernel else None, binding.dtype)
        guards = list(skip_guards(skips, binding))
        if not admission.takes_nonfinite:
            guards += finite_guards(binding)
        if rounds:
            guards += whole_guards(binding)
        compute = partial(_on_device, gpu, launch)
        plan = Plan(op, binding, compute, name, (kernel or code).tier, guards=tuple(guards))
        if admission.overflows:
            seen = as_kernels_see(op, binding)
            return plan._replace(range_guard=RangeGuard(at_bound(op), code.source, seen, gpu))
        return plan._replace(is_pointwise=not (kernel or guards) and _can_fuse(code, op, binding))

    def _on_oracle(
        self, code: Code, op: Op, binding: Binding, inputs: Mapping[str, Tensor]
    ) -> dict[str, Cell]:
        seen = binding if self.wide else as_kernels_see(op, binding)
        results = evaluate(op, code.source, seen, to_host(inputs))
        views = binding.outputs
        return {name: Cell(self.rounded(results[name], views[name].dtype)) for name in views}


def _kept(known: dict[str, T], call: object, make: Callable[[], T]) -> T:
    """By `repr`, since attrs may be lists, and 0.0 equals -0.0."""
    if (key := repr(call)) not in known:
        if len(known) >= _PLANS_KEPT:
            known.clear()
        known[key] = make()
    return known[key]


def _launch(
    gpu: "Gpu", code: Code, kernel: Code | None, op: Op, binding: Binding
) -> "tuple[Launch | GeneratedLaunch, Binding]":
    """The kernel, ready to run, and the call for which it must be proven."""
    from scellis.runtime.kernels.launch import Launch, launch_of

    if kernel:
        shader = Shader(kernel.source, recipe_of(code.entity, kernel.entity, binding.dtype))
        launch = launch_of(gpu, op, shader, binding, source_name(kernel.entity.record))
    else:
        from scellis.runtime.wgsl.generator import generate

        launch = launch_of(gpu, op, generate(op, code.source, binding), binding)
    return launch, binding if isinstance(launch, Launch) else launch.largest_piece()


def _can_fuse(code: Code, op: Op, binding: Binding) -> bool:
    """A chain's proof knows nothing of the conditions under which a part is defined."""
    has_conditions = op.let or op.where or binding.domains or binding.lists
    if has_conditions or len(op.outputs) > 1 or not op.in_grammar:
        return False
    return is_pointwise(reference_for(at_bound(op), code.source, binding))


def _shared(sources: Mapping[str, str], inputs: Mapping[str, Tensor]) -> dict[str, Cell]:
    return {name: inputs[source].cell for name, source in sources.items()}


def _on_device(
    gpu: "Gpu", launch: "Launch | GeneratedLaunch", inputs: Mapping[str, Tensor]
) -> dict[str, Cell]:
    outputs = launch.record({name: tensor.on_device(gpu) for name, tensor in inputs.items()})
    return {name: Cell(buffer=buffer, gpu=gpu) for name, buffer in outputs.items()}
