"""What only the operator does: keep the allow-list, and run a job again."""

import re
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import NoReturn

from urllib3.util import parse_url

from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner, name_fault, pack_name_fault
from scellis.packs.keys import is_public_key
from scellis.registry.client.oidc import is_confidential
from scellis.registry.ledger.data import Data
from scellis.registry.protocol.relay import BLOCKING, CHECKING, NOTIFIED, Job
from scellis.registry.relay.entries import (
    Assignment,
    Entry,
    Rerun,
    Subscribed,
    Subscription,
    Unsubscribed,
)
from scellis.registry.relay.relay import Relay, new_job_id, next_dispatch
from scellis.registry.relay.state import RelayState

_REPOSITORY = re.compile(r"oidc:(?P<issuer>[!-\"$-~]{1,200})#[!-?A-~]{1,200}@refs/[!-~]{1,200}")
_URL_LENGTH = 2000


class Operator:
    def __init__(self, relay: Relay) -> None:
        self.relay = relay

    def subscriptions(self) -> list[Subscription]:
        with self.relay.journal.state() as state:
            return [each for _, each in sorted(state.subscriptions.items())]

    def subscribe(
        self,
        name: str,
        *,
        identity: str | None = None,
        owners: Collection[str] | None = None,
        level: int | None = None,
        webhook: str | None = None,
    ) -> Subscription:
        """Add a subscriber, or change one. What is None stays; an empty `webhook` removes it."""

        def changed(state: RelayState) -> Subscription:
            old = state.subscriptions.get(name) or Subscription(name, "", (), NOTIFIED)
            return _checked(
                Subscription(
                    name,
                    old.identity if identity is None else identity,
                    old.owners if owners is None else tuple(sorted({*map(fold_owner, owners)})),
                    old.level if level is None else level,
                    old.webhook if webhook is None else webhook or None,
                )
            )

        def decide(state: RelayState) -> Entry:
            # What is published already belongs to the list as it was, so its jobs come first.
            view = self.relay.log.view()
            return next_dispatch(state, view) or Subscribed(time.time(), changed(state), view.size)

        while True:
            with self.relay.journal.state() as state:
                if (wanted := changed(state)) == state.subscriptions.get(name):
                    return wanted
            self.relay.journal.append(decide)

    def unsubscribe(self, name: str) -> None:
        """Its holds end, and its jobs leave the dashboard."""
        self.relay.journal.append(
            lambda state: Unsubscribed(time.time(), state.subscription(name).name)
        )

    def rerun(self, id: str) -> Job:
        """The new attempt. It goes on holding a release that is held, and holds no other."""
        new = new_job_id()

        def decide(state: RelayState) -> Entry:
            vouched = (job := state.job(id, now := time.time())).vouched
            if not state.is_last_attempt(job):
                last = state.by_subject[vouched.subject].jobs[vouched.subscriber]
                raise ScellisError.of("conflict", f"the job {id} was run again as {last}")
            if not (subscription := state.follower(vouched.subscriber, vouched.subject.pack)):
                message = f"{vouched.subscriber} no longer follows {vouched.subject.pack}"
                raise ScellisError.of("conflict", message, "subscribe it again first")
            level = min(subscription.level, BLOCKING if id in state.holding else CHECKING)
            return Rerun(now, id, Assignment(new, subscription.name, level))

        self.relay.journal.append(decide)
        return self.relay.job(new)


@contextmanager
def operating(data: Data) -> Iterator[Operator]:
    """It needs no signing key, and works beside running servers."""
    with closing(data.read_only_log()) as log, data.refusing_faults():
        if data.is_mirror or data.is_backup:
            message = f"{data.location} is a copy of a registry, and has no relay of its own"
            raise ScellisError.of("conflict", message, "name the registry itself with --data")
        yield Operator(Relay(log))


def _checked(subscription: Subscription) -> Subscription:
    name, identity = subscription.name, subscription.identity
    if fault := name_fault(name):
        _refuse(f"{name!r:.100} is not a subscriber's name", fault)
    repository = _REPOSITORY.fullmatch(identity)
    if not (is_confidential(repository["issuer"]) if repository else is_public_key(identity)):
        hint = (
            "give its public key, or oidc:ISSUER#REPOSITORY@refs/heads/BRANCH with an https issuer"
        )
        _refuse(f"{name} needs an identity", hint)  # Not quoted: it could be a private key.
    if not subscription.owners:
        _refuse(f"{name} follows no owner", "name at least one")
    for owner in subscription.owners:
        if pack_name_fault(f"{owner}/pack"):
            _refuse(f"{owner!r:.100} is not an owner", "write it like `ada`, as in ada/activations")
    if not NOTIFIED <= subscription.level <= BLOCKING:
        _refuse(f"there is no level {subscription.level}", "choose 1, 2, 3 or 4")
    if subscription.webhook and not _is_webhook(subscription.webhook):
        _refuse(
            "the webhook is not an http:// or https:// URL", "give one, with no user name in it"
        )
    return subscription


def _is_webhook(url: str) -> bool:
    try:
        parts = parse_url(url)
    except ValueError:
        return False
    plain = len(url) <= _URL_LENGTH and url.isprintable() and " " not in url and not parts.auth
    return plain and parts.scheme in ("http", "https") and bool(parts.host)


def _refuse(message: str, hint: str) -> NoReturn:
    raise ScellisError.of("input", message, hint)
