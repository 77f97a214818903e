"""`yank`: an owner keeps a published version out of new locks, or lets it in again."""

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.packs.keys import load_key
from scellis.project.session import Session
from scellis.registry.protocol.yanks import REASON_LENGTH, owner_of_target


class Yanked(Struct, frozen=True):
    target: str
    registry: str  # its URL
    changed: bool  # False if the log said so already
    entities: dict[str, str | None]  # of the target, by pin: why each is yanked now, if it is


def yank(session: Session, ref: str, reason: str, *, undo: bool) -> Yanked:
    owner = owner_of_target(ref)
    if len(reason) > REASON_LENGTH or not reason.isprintable():
        message = f"a reason is one line of at most {REASON_LENGTH:,} printable characters"
        raise ScellisError.of("input", message, "shorten it, or link to the details")
    key = load_key(session.options.home, owner)
    return Yanked(ref, *session.registries.yank(ref, reason, key, undo=undo))
