"""What an author says about a Pack. Every command reads it, so it imports no cryptography."""

from typing import Annotated

from msgspec import Meta

from scellis.entities.names import MAX_VERSION, fold_owner, owner_of
from scellis.entities.schema.struct import Schema


class PackMeta(Schema, frozen=True, kw_only=True):
    """The `[pack]` table. A field may be missing here: the gates then say so, all at once."""

    name: str = ""
    version: Annotated[int, Meta(ge=0, le=MAX_VERSION)] = 0
    summary: str = ""
    license: str = ""

    @property
    def pin(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def owner(self) -> str:
        """The owner in the Pack's name, folded."""
        return fold_owner(self.name.partition("/")[0])

    @property
    def file_name(self) -> str:
        return f"{self.name.replace('/', '-')}-{self.version}.pack"

    def may_hold(self, pin: str) -> bool:
        return fold_owner(owner_of(pin)) == self.owner
