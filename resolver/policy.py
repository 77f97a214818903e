"""What is refused of a closure that resolves: by `[policy]`, for a yank, or for a hold."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from math import ceil

from scellis.entities.errors import Problem
from scellis.entities.names import split_pin
from scellis.entities.trust import RANK, Tier
from scellis.resolver.graph import nearest_parents
from scellis.resolver.pins import Held
from scellis.resolver.resolve import Resolution
from scellis.resolver.source import LOCAL, Found, Release


def trust_problems(resolution: Resolution, min_trust: Tier) -> Iterator[Problem]:
    """It holds for old pins as for new ones."""
    nodes = resolution.nodes
    low = [pin for pin, node in nodes.items() if node.trust and RANK[node.trust] < RANK[min_trust]]
    if not low:
        return
    parents = nearest_parents(resolution.roots.values(), lambda pin: nodes[pin].entity.needs)
    for pin in sorted(low):
        message = f"{pin} is {nodes[pin].trust}, below the policy's min_trust of {min_trust}"
        if parent := parents[pin]:
            message += f"; {parent} uses it"
        yield Problem("policy", message, hint="stop using it, or lower `min_trust` in scellis.toml")


def new_pin_problems(
    resolution: Resolution, held: Held, chosen_before: Collection[str], latest: float | None
) -> Iterator[Problem]:
    """No new pin is held or younger than `latest`, and nobody may newly choose a yanked one."""
    nodes, releases = resolution.nodes, resolution.found.releases
    for pin, node in nodes.items():
        is_new = node.origin == "registry" and pin not in held.entries
        if is_new and (wait := too_young_by(releases[pin], latest)):
            message = f"{pin} is too new for the policy's min_age, for {_duration(wait)} more"
            yield Problem("policy", message, hint="wait, or lower `min_age` in scellis.toml")
        if is_new and (check := resolution.found.holds.get(pin)):
            yield _hold_problem(resolution, pin, check)
    if yanked := yanked_pins(resolution):
        local = (node for node in nodes.values() if node.origin in LOCAL)
        chosen = {*resolution.roots.values(), *(pin for node in local for pin in node.entity.needs)}
        for pin in sorted(chosen.difference(chosen_before).intersection(yanked)):
            hint = "choose another version; only a lock that has it already may keep it"
            yield Problem("unresolved", f"{pin} is yanked: {yanked[pin]}", hint=hint)


def _hold_problem(resolution: Resolution, pin: str, check: str) -> Problem:
    """The way round is another version of what the workspace itself asks for."""
    nodes, chosen = resolution.nodes, pin
    parents = nearest_parents(resolution.roots.values(), lambda each: nodes[each].entity.needs)
    while (parent := parents[chosen]) and nodes[parent].origin not in LOCAL:
        chosen = parent
    through = f"; {chosen} needs it" if chosen != pin else f"; {parent} uses it" if parent else ""
    name, version = split_pin(chosen)
    is_newest = resolution.found.newest.get(name) == chosen
    hint = "wait for the check to pass; a failed one needs the operator's rerun"
    if version > 1 and not (is_newest and chosen == pin):  # Else all its versions are held.
        earlier = f"{name}@{version - 1}"
        step = f"run `scellis add {earlier}`" if is_newest else f"name {earlier} instead"
        hint = f"take an earlier version ({step}), or {hint}"
    return Problem("policy", f"{pin} is held back: {check}{through}", hint=hint)


def held_back(found: Found, held: Held) -> dict[str, str]:
    """Why each release can't be newly pinned: its own hold, or that of something it would bring."""
    reasons = {pin: check for pin, check in found.holds.items() if pin not in held.entries}
    users = defaultdict(list)
    for pin, release in found.releases.items() if reasons else ():
        for used in release.entity.needs:
            users[used].append(pin)
    for pin, through in nearest_parents(sorted(reasons), users.__getitem__).items():
        reasons[pin] = reasons[through or pin]
    return reasons


def too_young_by(release: Release, latest: float | None) -> float:
    """The seconds until it is old enough for a new pin."""
    return max((release.published or 0) - latest, 0) if latest else 0


def yanked_pins(resolution: Resolution) -> dict[str, str]:
    """The reason for each pin that was yanked when its registry was last asked."""
    releases = resolution.found.releases
    published = (pin for pin, node in resolution.nodes.items() if node.origin == "registry")
    return {pin: reason for pin in published if (reason := releases[pin].yanked) is not None}


def yank_notes(yanked: Mapping[str, str]) -> list[str]:
    return [f"{pin} is yanked ({reason}); see `scellis outdated`" for pin, reason in yanked.items()]


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=ceil(seconds)))
