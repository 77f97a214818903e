"""An answer against what is stored. It may add to the facts of a pin, but take none back."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from scellis.entities.errors import ScellisError
from scellis.packs.store import Store
from scellis.packs.store_rows import Stored
from scellis.resolver.source import Release


class DeniedError(ScellisError):
    """An answer takes back a fact that is stored."""


class Answered(NamedTuple):
    url: str
    key: str
    evidence: bytes
    may_lag: bool  # as a mirror or a copy may


def weigh(
    answer: Answered,
    releases: Mapping[str, Release],
    locked: Mapping[str, Stored],
    store: Store,
    read: Callable[[str], bytes],
) -> dict[str, Stored]:
    """The stored releases that stay, because they come from a longer log than the answer."""
    others = [pin for pin in releases if pin not in locked]
    others = others if answer.may_lag else store.yanked(answer.key, others)
    unlocked = store.releases(answer.key, others, skip_damaged=True)
    lost = store.unusable({each.evidence for each in unlocked.values()})
    stored = {pin: each for pin, each in unlocked.items() if each.evidence not in lost}
    stored |= {pin: locked[pin] for pin in releases if pin in locked}
    changed = {pin: each for pin, each in stored.items() if each.release != releases[pin]}
    return _judge(answer, releases, changed, read) if changed else {}


def _judge(
    answer: Answered,
    releases: Mapping[str, Release],
    changed: Mapping[str, Stored],
    read: Callable[[str], bytes],
) -> dict[str, Stored]:
    from scellis.registry.protocol.continuity import Shown, keeps_yanks

    shown, later = Shown(answer.evidence), {}
    earlier = cache(lambda digest: Shown(read(digest)))
    for pin, (before, evidence) in changed.items():
        now = releases[pin]
        same = before.entity.digest == now.entity.digest
        lifted = before.yanked not in (None, now.yanked)
        if same and answer.may_lag and shown.size < earlier(evidence).size:
            later[pin] = changed[pin]
        elif not same or now.tiers[: len(before.tiers)] != before.tiers:
            raise _denial(answer, f"what it proved about {pin} before")
        elif lifted and not keeps_yanks(before, earlier(evidence), shown):
            raise _denial(answer, f"the yank of {pin} that it proved before")
    return later


def _denial(answer: Answered, what: str) -> ScellisError:
    hint = "tell its operator; if it was restored from a backup, run `scellis store prune --all`"
    return DeniedError.of("integrity", f"the registry at {answer.url} denies {what}", hint)
