"""Core's ops, as sealed."""

from functools import cache

from scellis.entities.names import stem_of
from scellis.entities.schema.records import Op
from scellis.packs.builtins import core
from scellis.runtime.values import DTYPE_OF

dtype_name = DTYPE_OF.get


@cache
def core_ops():
    """Each op's record, by its bare name."""
    records = (release.entity.record for release in core().releases.values())
    return {stem_of(record.name): record for record in records if isinstance(record, Op)}


def is_helper(op):
    """Whether it is there only for other ops' backward graphs."""
    return "serves backward graphs" in (op.gradients.reason or "")
