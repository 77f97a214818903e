"""`audit`: what is wrong with the whole closure, and what it still needs. It proves nothing."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from scellis.dependencies.inspecting import lock_problems, resolution_of
from scellis.engine.consent import Chain, Consent
from scellis.entities.errors import Problem, ScellisError
from scellis.entities.names import split_pin
from scellis.entities.trust import EFFECTS, RANK, Effect, Tier, lowest
from scellis.packs.builtins import core
from scellis.project.approvals import is_unapproved
from scellis.project.session import Session
from scellis.proofs.examiner import runner_of
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Obligation, Receipt, Receipts, problems_of
from scellis.resolver.closure import Closure, Node
from scellis.resolver.policy import trust_problems, yanked_pins
from scellis.resolver.resolve import Resolution
from scellis.runtime.devices import REFERENCE, choose_device


class Need(Struct, frozen=True):
    """The consent that an effect needs, on the least trusted chain that has it."""

    effect: Effect
    tier: Tier | None
    grants: list[str]  # those of `[policy.allow]` that hold for this chain
    status: Literal["approved", "unapproved", "needed"]


class Proof(Struct, frozen=True):
    obligation: Obligation
    outcome: str  # a receipt's, or `missing`


class Audit(Struct, frozen=True, omit_defaults=True):
    entities: int
    stale_lock: str | None
    log_consulted: bool
    yanked: dict[str, str]  # the reason, by pin
    withheld: list[str]
    lowered: dict[str, Tier]  # the present tier, by pin, where it is below the pinned one
    holds: dict[str, str]  # by pin, locked or newer: the checks that keep it from new locks
    copies: list[str]  # pins whose registry copied them, and wouldn't know of a later yank
    newer: dict[str, str]  # the newest pin, by pin
    min_trust: Tier
    below_min_trust: list[str]
    consent: list[Need]
    device: str | None  # None if there is no kernel to prove
    receipts: list[Proof]
    errors: list[Problem] = []  # the findings that make the audit fail


class _News(Struct, frozen=True):
    yanked: dict[str, str]
    newest: Mapping[str, str]
    withheld: list[str]
    lowered: dict[str, Tier] = {}
    copies: list[str] = []
    holds: dict[str, str] = {}


def audit(session: Session) -> Audit:
    resolution = resolution_of(session)
    nodes, min_trust = resolution.nodes, session.snapshot.config.policy.min_trust
    news, stale = _news(session, resolution), lock_problems(session, resolution)
    device, receipts = _receipts(session, nodes)
    standing, faults = _standing(session)
    low = [pin for pin, node in nodes.items() if node.trust and RANK[node.trust] < RANK[min_trust]]
    return Audit(
        entities=len(nodes),
        stale_lock=stale[0].message if stale else None,
        log_consulted=not session.options.offline,
        yanked=dict(sorted(news.yanked.items())),
        withheld=news.withheld,
        lowered=news.lowered,
        holds=news.holds,
        copies=news.copies,
        newer=_newer(nodes, news.newest),
        min_trust=min_trust,
        below_min_trust=sorted(low),
        consent=_needs(nodes, standing, approved=not is_unapproved(session)),
        device=device,
        receipts=[Proof(k, each.outcome if each else "missing") for k, each in receipts.items()],
        errors=[
            *(Problem("integrity", each, hint="tell its operator") for each in news.withheld),
            *(_yank_problem(*each) for each in sorted(news.yanked.items())),
            *trust_problems(resolution, min_trust),
            *_lowering_problems(news.lowered, min_trust),
            *faults,
            *problems_of(filter(None, receipts.values())),
        ],
    )


def _news(session: Session, resolution: Resolution) -> _News:
    if session.options.offline:
        return _News(yanked_pins(resolution), {}, [])
    pins = [pin for pin, node in resolution.nodes.items() if node.origin == "registry"]
    standings = session.registries.replay(pins)
    withheld = [f"a registry's log leaves out {pin}" for pin in pins if pin not in standings]
    withheld += [f"a registry withheld {k}" for each in standings.values() for k in each.withheld]
    return _News(
        {pin: each.yanked for pin, each in standings.items() if each.yanked is not None},
        {split_pin(pin)[0]: each.newest for pin, each in standings.items() if each.newest},
        sorted(set(withheld)),
        {
            pin: each.tier
            for pin, each in sorted(standings.items())
            if RANK[each.tier] < RANK[resolution.nodes[pin].trust or each.tier]
        },
        sorted(pin for pin, each in standings.items() if each.copied),
        dict(sorted(hold for each in standings.values() for hold in each.holds.items())),
    )


def _newer(nodes: Mapping[str, Node], newest: Mapping[str, str]) -> dict[str, str]:
    newest, newer = {**core().newest, **newest}, {}
    for pin in sorted(pin for pin, node in nodes.items() if node.origin in ("core", "registry")):
        name, version = split_pin(pin)
        if name in newest and split_pin(newest[name])[1] > version:
            newer[pin] = newest[name]
    return newer


def _lowering_problems(lowered: Mapping[str, Tier], min_trust: Tier) -> Iterator[Problem]:
    for pin, tier in lowered.items():
        if RANK[tier] < RANK[min_trust]:
            message = f"{pin} is now {tier}, below the policy's min_trust of {min_trust}"
            yield Problem("policy", message, hint="`scellis upgrade` takes its present tier")


def _yank_problem(pin: str, reason: str) -> Problem:
    hint = f"`scellis why {pin}` shows what brings it, and `scellis upgrade` moves it"
    return Problem("unresolved", f"{pin} is yanked: {reason!r}", hint=hint)


def _standing(session: Session) -> tuple[list[tuple[str, Consent]], list[Problem]]:
    """Each entry of `[policy.allow]` as a consent of its own, and the entries that are none."""
    snapshot, standing, faults = session.snapshot, [], []
    for tier, texts in snapshot.config.policy.allow.items():
        for text in texts:
            try:
                standing.append((text, Consent((), {tier: [text]}, root=snapshot.root)))
            except ScellisError as error:
                place = snapshot.config_file.place(("policy", "allow", tier))
                faults += [place.problem("policy", k.message, k.hint) for k in error.problems]
    return standing, faults


def _needs(
    nodes: Mapping[str, Node], standing: list[tuple[str, Consent]], *, approved: bool
) -> list[Need]:
    needs = []
    for effect in EFFECTS:
        # Effects add up along calls, so whatever has one lies on a chain that needs it.
        if tiers := {node.trust for node in nodes.values() if effect in node.effects}:
            chain = Chain((), lowest(tiers))
            grants = sorted({text for text, consent in standing if _gives(consent, effect, chain)})
            given: Literal["approved", "unapproved"] = "approved" if approved else "unapproved"
            needs.append(Need(effect, chain.tier, grants, given if grants else "needed"))
    return needs


def _gives(consent: Consent, effect: Effect, chain: Chain) -> bool:
    try:
        consent.check(effect, chain)
    except ScellisError:
        return False
    return True


def _receipts(
    session: Session, nodes: Mapping[str, Node]
) -> tuple[str | None, dict[Obligation, Receipt | None]]:
    due = obligations(Closure(nodes, session.registries.read), sorted(nodes))
    if not due:
        return None, {}
    profile, store = choose_device(session.options.device), Receipts(session.options.receipts)
    return profile.name if profile else REFERENCE, {
        each: store.get(each, profile if each.kind == "kernel" else None, runner_of(each))
        for each in due
    }
