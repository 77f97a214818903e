"""How a kernel is launched for an op, and for which calls. Proofs and runs both ask here."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from scellis.entities.calls.binding import Binding, launch_names
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.sizes import evaluate_size
from scellis.entities.schema.kernel_fields import ListedKernel, Recipe, When
from scellis.entities.schema.records import Kernel
from scellis.entities.schema.signature import DType


def merged(kernel: Kernel, listed: ListedKernel | None = None) -> Recipe:
    """A field in an op's list replaces the kernel's own, but both `when`s must hold."""
    fields = {
        name: getattr(listed, name, None) or getattr(kernel, name)
        for name in Recipe.__struct_fields__
    }
    if listed and listed.when and kernel.when:
        fields["when"] = When(
            dtype=listed.when.dtype or kernel.when.dtype,
            where=(*kernel.when.where, *listed.when.where),
            features=(*kernel.when.features, *listed.when.features),
        )
    return Recipe(**fields)


def listings(op: Entity, kernel: Entity, dtype: DType | None) -> list[ListedKernel]:
    """The entries by which an op lists a kernel for this dtype. The check allows only one."""
    return [
        each
        for each in op.as_op.listed_kernels
        if op.uses[each.id].pin == kernel.pin
        and (each.when is None or each.when.dtype in (None, dtype))
    ]


def recipe_of(op: Entity, kernel: Entity, dtype: DType | None) -> Recipe:
    assert isinstance(kernel.record, Kernel)
    return merged(kernel.record, next(iter(listings(op, kernel, dtype)), None))


def admits(when: When | None, binding: Binding, features: Collection[str]) -> bool:
    """Whether a kernel is written for this call, on a device with these features."""
    return when is None or (
        when.dtype in (None, binding.dtype)
        and not missing_features(when, features)
        and unmet_condition(when, launch_names(binding)) is None
    )


def missing_features(when: When | None, features: Collection[str]) -> set[str]:
    return {each for each in when.features if each not in features} if when else set()


def unmet_condition(when: When | None, names: Mapping[str, int]) -> str | None:
    """The first of `when.where` that is false, or can't be evaluated."""
    for condition in when.where if when else ():
        try:
            if not evaluate_size(condition, names):
                return condition
        except ScellisError:
            return condition
    return None


def chosen_overrides(recipe: Recipe, binding: Binding) -> str:
    """The integer overrides that the call decides. Each choice is another program to prove."""
    names, chosen = launch_names(binding), []
    for overrides in (recipe.overrides, *(each.overrides for each in recipe.passes)):
        for name, value in sorted(overrides.items()):
            with suppress(ScellisError, KeyError):  # It is a float.
                if isinstance(value, str):
                    chosen.append(f"{name} = {evaluate_size(value, names)}")
    return "; ".join(chosen)


def is_conditional(when: When | None) -> bool:
    """Whether some calls of the kernel's dtype go to another kernel."""
    return bool(when and (when.where or when.features))
