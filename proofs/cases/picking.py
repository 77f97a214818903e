"""Which cases a job runs: by name, dtype, speed and shard."""

import re
from collections.abc import Iterable
from typing import TypeVar, get_args

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import DType
from scellis.proofs.receipts import Obligation

DTYPES: tuple[DType, ...] = get_args(DType)
DEVICE_VARIABLE, DTYPE_VARIABLE = "SCELLIS_TEST_DEVICE", "SCELLIS_TEST_DTYPE"

_Case = TypeVar("_Case")


class Pick(Struct, frozen=True):
    keywords: tuple[str, ...] = ()  # a case is picked if it matches any
    dtypes: tuple[DType, ...] = ()
    shard: tuple[int, int] | None = None
    slow: bool = False

    def takes_obligation(self, obligation: Obligation) -> bool:
        return not self.dtypes or obligation.dtype in self.dtypes

    def takes_name(self, name: str) -> bool:
        return not self.keywords or any(_matches(each, name) for each in self.keywords)

    def shard_of(self, cases: list[_Case]) -> list[_Case]:
        """Dealt in turn, so that each shard gets its share of the large cases."""
        index, count = self.shard or (1, 1)
        return cases[index - 1 :: count]


def _matches(keyword: str, name: str) -> bool:
    """Each word must be in the name, but one after `not` must not."""
    words = re.findall(r"(not\s+)?(\S+)", keyword)
    return all((word in name) != bool(negated) for negated, word in words if word != "and")


def parse_keywords(expressions: Iterable[str]) -> tuple[str, ...]:
    return tuple(part for each in expressions for part in re.split(r"\s+or\s+", each))


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ScellisError.of("input", f"{text!r} is no shard", "write I/N, from 1/N to N/N")
    return int(found[1]), int(found[2])


def parse_dtypes(lists: Iterable[str]) -> tuple[DType, ...]:
    names = {name for each in lists for name in each.replace(",", " ").split()}
    if unknown := sorted(names.difference(DTYPES)):
        hint = f"choose from: {', '.join(DTYPES)}"
        raise ScellisError.of("input", f"there is no dtype {unknown[0]!r}", hint)
    return tuple(dtype for dtype in DTYPES if dtype in names)
