"""The calls that a kernel was proven on.

An envelope is a set of extents, each of which a case really ran. A call is inside if one of them
has its variant and is at least as large in every size at once. A box of per-dimension maxima
would not do: a driver's cap on loop iterations bites on products of sizes.
"""

from collections.abc import Iterable

from msgspec import Struct


class Extent(Struct, frozen=True):
    variant: str  # what may select other code: dtypes, absent inputs, attrs that aren't numbers
    sizes: dict[str, int]
    # Only for an authored kernel: the values of its int and list attrs, and its float attrs' ends.
    attrs: str = ""
    ranges: dict[str, tuple[float, float]] = {}

    def holds(self, other: "Extent") -> bool:
        return (
            self.variant == other.variant
            and other.attrs in ("", self.attrs)
            and all(size <= self.sizes.get(name, 0) for name, size in other.sizes.items())
            and all(self._spans(name, *ends) for name, ends in other.ranges.items())
        )

    def __str__(self) -> str:
        sizes = (f"{name} = {size:,}" for name, size in self.sizes.items())
        floats = (
            f"{name} = {low!r}" if low == high else f"{name} in [{low:.6g}, {high:.6g}]"
            for name, (low, high) in self.ranges.items()
        )
        return ", ".join(dict.fromkeys(filter(None, (*sizes, *self.attrs.split("; "), *floats))))

    def _spans(self, name: str, low: float, high: float) -> bool:
        return name in self.ranges and self.ranges[name][0] <= low <= high <= self.ranges[name][1]


def widest(extents: Iterable[Extent]) -> tuple[Extent, ...]:
    """The same envelope, without the extents that another holds."""
    kept: list[Extent] = []
    for extent in extents:
        if not any(each.holds(extent) for each in kept):
            kept = [*(each for each in kept if not extent.holds(each)), extent]
    return tuple(kept)
