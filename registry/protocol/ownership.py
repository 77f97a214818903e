"""Who may sign for an owner at a point of the log, by rules that both sides hold. No I/O.

An owner's events are a chain: a claim, then changes that each name the position of the one before.
So a change counts once, and none can be left out except at the end.
"""

from collections.abc import Collection, Mapping
from typing import Annotated, NoReturn, Protocol

import msgspec
from msgspec import Meta, Struct

from scellis.entities.errors import Code, ScellisError
from scellis.entities.names import fold_owner
from scellis.packs.keys import is_public_key
from scellis.registry.protocol.events import (
    Job,
    KeysChanged,
    OwnerClaimed,
    OwnerRecovered,
    Repository,
    decode_event,
)
from scellis.registry.protocol.signing import Request, Signed, open_request

SIGNERS = 100  # keys and repositories of one owner at a time
TEXT_LENGTH = 500
UNCLAIMED = -1  # as `previous`: the request claims the owner for its signer, and changes nothing

_Text = Annotated[str, Meta(max_length=TEXT_LENGTH)]
_Few = Meta(max_length=16)


class Binding(Struct, frozen=True, forbid_unknown_fields=True):
    """A repository whose CI jobs may publish, if their tokens have these claims too."""

    repository: Repository
    claims: Annotated[dict[_Text, _Text], _Few] = {}


class KeyChange(Request, frozen=True, omit_defaults=True):
    kind = "keys"

    owner: _Text
    previous: int  # the position of the owner's last event
    add: Annotated[tuple[_Text, ...], _Few] = ()
    revoke: Annotated[tuple[_Text, ...], _Few] = ()
    trust: Binding | None = None
    distrust: Repository | None = None
    last: bool = False  # the signer knows that it leaves no key


class Ownership:
    def __init__(self, claim: OwnerClaimed, position: int) -> None:
        self.name, self.position = claim.owner, position
        self.keys = dict.fromkeys(claim.keys, claim.time)  # each with the time when it was added
        self.revoked: dict[str, int] = {}
        self.bindings: dict[Repository, Binding] = {}
        self.recoveries: list[OwnerRecovered] = []

    def lets_publish(self, signer: str, job: Job | None) -> bool:
        if job is None:
            return signer in self.keys
        binding = self.bindings.get(job.repository)
        return binding is not None and binding.claims.items() <= job.claims.items()

    def follow(self, event: KeysChanged | OwnerRecovered, position: int, registry: str) -> None:
        """Take the owner's next event. After a refusal this object is of no further use."""
        if isinstance(event, KeysChanged):
            signed = Signed(event.request, event.signer, event.signature)
            self.change(open_request(KeyChange, signed, registry), event, position)
        else:
            self.recover(event, position)

    def change(self, change: KeyChange, event: KeysChanged, position: int) -> None:
        if event.signer not in self.keys or fold_owner(change.owner) != fold_owner(self.name):
            message = f"{event.signer} signed a change of keys, but is not a key of {self.name}"
            self._refuse("forbidden", message)
        self._advance(change.previous, position)
        for key in change.add:
            self._add(key, event.time)
        for key in change.revoke:
            if self.keys.pop(key, None) is None:
                self._refuse("input", f"{key!r} is not a key of {self.name}")
            self.revoked[key] = event.time
        self._rebind(change.trust, change.distrust)
        if len(self.keys) + len(self.bindings) > SIGNERS:
            self._refuse("limit", f"an owner has at most {SIGNERS} keys and repositories")
        if not self.keys:
            if not change.last:
                message = f"that is the last key of {self.name}; only the operator could undo this"
                hint = f"run `scellis key rotate {self.name}`, or pass --last to give the owner up"
                raise ScellisError.of("forbidden", message, hint)
            self.bindings.clear()  # Nobody could distrust them any more.

    def _rebind(self, trust: Binding | None, distrust: Repository | None) -> None:
        if distrust and not self.bindings.pop(distrust, None):
            self._refuse("input", f"{self.name} doesn't trust {str(distrust)!r:.200}")
        if trust:
            issuer, name = trust.repository.issuer, trust.repository.name
            if not (_is_line(issuer) and _is_line(name)) or "#" in issuer:
                message = f"{str(trust.repository)!r:.200} is not an issuer's URL with a repository"
                self._refuse("input", message)
            self.bindings[trust.repository] = trust

    def recover(self, event: OwnerRecovered, position: int) -> None:
        self._advance(event.previous, position)
        if not _is_line(event.reason):
            message = f"a reason is one line of 1 to {TEXT_LENGTH} printable characters"
            raise ScellisError.of("input", message)
        self.revoked |= dict.fromkeys(self.keys, event.time)
        self.keys, self.bindings = {}, {}
        self._add(event.key, event.time)  # It is a new one, so clients see another signer.
        self.recoveries.append(event)

    def _add(self, key: str, time: int) -> None:
        check_public(key)
        if key in self.keys or key in self.revoked:
            self._refuse(
                "conflict", f"{key} is or was a key of {self.name}, and is added only once"
            )
        self.keys[key] = time

    def _advance(self, previous: int, position: int) -> None:
        if previous != self.position:
            message = f"a change of the keys of {self.name} doesn't follow the last one"
            raise ScellisError.of("conflict", message, "if it is still wanted, sign it again")
        self.position = position

    def _refuse(self, code: Code, message: str) -> NoReturn:
        raise ScellisError.of(code, message, f"see `scellis key list {self.name}`") from None


class OwnerLedger(Protocol):
    def owner_events(self, owners: Collection[str]) -> Mapping[int, bytes]: ...


def ownership_in(ledger: OwnerLedger, owner: str) -> Ownership | None:
    """For a registry's own log, whose signatures it checked when it wrote them."""
    found = None
    for position, leaf in ledger.owner_events([fold_owner(owner)]).items():
        match event := decode_event(leaf):
            case OwnerClaimed():
                found = Ownership(event, position)
            case KeysChanged() if found:
                found.change(msgspec.json.decode(event.request, type=KeyChange), event, position)
            case OwnerRecovered() if found:
                found.recover(event, position)
    return found


def check_public(key: str) -> None:
    if not is_public_key(key):
        hint = "it is `ed25519:` and 64 hex digits, as `scellis key list` shows it"
        raise ScellisError.of("input", f"{key!r:.100} is not a public key", hint)


def unclaimed(owner: str) -> ScellisError:
    message = f"nobody has published as {owner!r:.100} in this registry"
    return ScellisError.of("unresolved", message, "a first `publish` or `key add` claims it")


def _is_line(text: str) -> bool:
    return 0 < len(text) <= TEXT_LENGTH and text.isprintable()
