"""Which calls a kernel's `skips` keep from it. Proofs and runs both ask here."""

from collections.abc import Iterable, Iterator

from scellis.entities.calls.binding import Binding, launch_names
from scellis.entities.calls.domains import Interval, interval
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.sizes import evaluate_size
from scellis.entities.kernels.recipes import listings
from scellis.entities.schema.kernel_fields import Skip
from scellis.entities.schema.records import Kernel
from scellis.entities.schema.signature import DType


def skips_of(op: Entity, kernel: Entity | None, dtype: DType | None) -> tuple[Skip, ...]:
    """The kernel's own, and those that the op lists it with."""
    if kernel is None:
        return ()
    assert isinstance(kernel.record, Kernel)
    listed = (skip for each in listings(op, kernel, dtype) for skip in each.skips)
    return (*kernel.record.skips, *listed)


def skipped_sizes(skips: Iterable[Skip], binding: Binding) -> str | None:
    """The reason of the first skip whose `where` holds, or can't be evaluated."""
    for skip in skips:
        try:
            if skip.where and evaluate_size(skip.where, launch_names(binding)):
                return skip.reason
        except ScellisError:
            return skip.reason
    return None


def value_limits(skips: Iterable[Skip], binding: Binding) -> Iterator[tuple[str, Interval, str]]:
    """An input, the values of it that the kernel may be given, and the reason."""
    for skip in skips:
        for name in skip.outside.keys() & binding.inputs.keys():
            yield name, interval(skip.outside[name], binding.integers), skip.reason
