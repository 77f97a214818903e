"""The entries of the relay's journal. Each is JSON, whose `type` holds its kind and version."""

from msgspec import Struct

from scellis.entities.names import fold_owner
from scellis.registry.protocol.relay import Reported, Subject


class Subscription(Struct, frozen=True):
    """One row of the operator's allow-list."""

    name: str
    identity: str  # a public key, or `oidc:ISSUER#REPOSITORY@REF`
    owners: tuple[str, ...]  # folded
    level: int
    webhook: str | None = None

    def follows(self, pack: str) -> bool:
        return owner_of_pack(pack) in self.owners


class Assignment(Struct, frozen=True):
    job: str
    subscriber: str
    level: int


class _Entry(Struct, frozen=True, forbid_unknown_fields=True):
    time: float


class Subscribed(_Entry, frozen=True, tag="subscribed/1"):
    subscription: Subscription
    position: int  # in the log; it counts for what is published from there on


class Unsubscribed(_Entry, frozen=True, tag="unsubscribed/1"):
    name: str


class Dispatched(_Entry, frozen=True, tag="dispatched/1"):
    subject: Subject
    assignments: tuple[Assignment, ...]
    position: int | None = None  # of a release, in the log
    archive: str | None = None  # the digest of a candidate's zip


class Rerun(_Entry, frozen=True, tag="rerun/1"):
    previous: str
    assignment: Assignment


class Started(_Entry, frozen=True, tag="started/1"):
    job: str
    identity: str


class Completed(_Entry, frozen=True, tag="completed/1"):
    job: str
    identity: str
    reported: Reported


class Sending(_Entry, frozen=True, tag="sending/1"):
    """One process takes the next attempt at a job's webhook."""

    job: str


class Sent(_Entry, frozen=True, tag="sent/1"):
    job: str
    fault: str | None


Entry = Subscribed | Unsubscribed | Dispatched | Rerun | Started | Completed | Sending | Sent


def owner_of_pack(pin: str) -> str:
    return fold_owner(pin.partition("/")[0])
