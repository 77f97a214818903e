"""An owner's signed request to yank or restore, and the rules that both sides hold it to. No I/O.

A request names its registry's key and the size of the log that its signer saw. It counts only
there, and only while no later event has the same target, so it can't be used twice.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from scellis.entities.errors import ScellisError
from scellis.entities.names import CORE, fold_owner, owner_of, pack_name_fault, parse_ref
from scellis.registry.protocol.ownership import Ownership
from scellis.registry.protocol.signing import Request

REASON_LENGTH = 1000
NO_REASON = "no reason given"


class Yank(Request, frozen=True):
    kind = "yank"

    seen: Annotated[int, Meta(ge=0)]  # the size of the log
    target: Annotated[str, Meta(max_length=200)]  # the pin of an entity or of a Pack
    undo: bool
    reason: Annotated[str, Meta(max_length=REASON_LENGTH)]

    @property
    def outcome(self) -> str | None:
        """The target's reason from now on; None if it is live."""
        return None if self.undo else self.reason or NO_REASON


def is_pack(target: str) -> bool:
    return target.count("/") == 1


def owner_of_target(target: str) -> str:
    """The folded owner. What is not the pin of a user's entity or Pack is refused."""
    name, _, version = target.partition("@")
    packed = is_pack(name) and not pack_name_fault(name)
    owner = owner_of(parse_ref(f"user/{target}" if packed else target).id)
    if owner == CORE or not version:
        hint = "name an entity like user/ada/mish@2, or a Pack like ada/activations@2"
        raise ScellisError.of("input", f"{target!r} is not one published version", hint)
    return fold_owner(owner)


def read_yank(request: bytes) -> Yank:
    return msgspec.json.decode(request, type=Yank)


def check_authority(yank: Yank, signer: str, owner: Ownership | None) -> None:
    if owner is None or signer not in owner.keys:
        message = f"{signer} signed a yank of {yank.target}, but is not a key of its owner"
        raise ScellisError.of(
            "forbidden", message, f"see `scellis key list {owner_of_target(yank.target)}`"
        )


def check_turn(yank: Yank, last: int, position: int) -> None:
    """`last` is the position of the target's previous yank event, or -1."""
    if not last < yank.seen <= position:
        message = (
            f"the yank of {yank.target} was used before, or signed for another state of the log"
        )
        raise ScellisError.of("conflict", message, "run `scellis yank` again")


def reason_for(pin: str, packs: Iterable[str], reasons: Mapping[str, str | None]) -> str | None:
    """An entity is yanked by itself, or when every Pack that holds it is."""
    if (reason := reasons.get(pin)) is None:
        for pack in packs:
            if (reason := reasons.get(pack)) is None:
                break
    return reason
