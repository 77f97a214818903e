"""What the roles' checks of a signature have in common."""

from collections.abc import Iterator

from scellis.entities.schema.records import Block
from scellis.entities.schema.struct import Fault


def effect_faults(block: Block) -> Iterator[Fault]:
    """For a role whose result depends on its inputs alone."""
    if block.effects:
        message = f"a {block.taxonomy.rpartition('.')[2]} has no effects"
        yield Fault(("effects",), message, "write `effects: []`, and leave them to a connector")
