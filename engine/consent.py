"""Which effects a run may have. This file only decides; `effects` carries them out."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain as chained
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.home import scellis_home
from scellis.entities.paths import is_within, real_path
from scellis.entities.trust import EFFECTS, RANK, Effect, Tier, lowest
from scellis.resolver.closure import Closure

_SCOPES: dict[Effect, str] = {"net": "HOST[:PORT]", "fs.read": "DIR", "fs.write": "DIR"}
_PROTECTED_NAMES = {".git", "scellis.toml", "scellis.lock"}
_PROCESSES = Path("/proc")  # It shows this process's environment and memory, and so its keys.


class Grant(NamedTuple):
    effect: Effect
    host: str | None = None
    port: int | None = None
    folder: Path | None = None


class Chain(NamedTuple):
    """Calls from the root down. `tier` is their lowest, or None if all are the workspace's own."""

    pins: tuple[str, ...]
    tier: Tier | None

    def __str__(self) -> str:
        return " -> ".join(self.pins)


def parse_grant(text: str, base: Path | None = None) -> Grant:
    """Read what `--allow` takes, or, with its workspace as `base`, what `[policy.allow]` does."""
    effect, marked, scope = text.partition("=")
    if effect in EFFECTS and (bool(scope) if effect in _SCOPES else not marked):
        try:
            if effect == "net":
                return Grant(effect, *_host_and_port(scope))
            return Grant(effect, folder=_folder(scope, base) if scope else None)
        except (ValueError, RuntimeError):
            pass
    hint = f"write one of: {', '.join(map(_form, EFFECTS))}"
    raise ScellisError.of("input", f"{text!r} is not an effect that can be allowed", hint)


class Consent:
    """What the user allows.

    `allow` holds for every call chain, and `standing` for those whose lowest tier is at least its
    key; its relative folders start at `root`. No effect reaches a `protected` path. `ask` puts a
    question to the user and returns the line that they typed. With `offline`, nothing is fetched.
    """

    def __init__(
        self,
        allow: Iterable[str] = (),
        standing: Mapping[Tier, Sequence[str]] | None = None,
        *,
        root: Path = Path(),
        protected: Iterable[Path] = (),
        ask: Callable[[str], str | None] | None = None,
        offline: bool = False,
    ) -> None:
        self._allowed = [parse_grant(text) for text in allow]
        self._standing = [
            (tier, parse_grant(text, root))
            for tier, texts in (standing or {}).items()
            for text in texts
        ]
        self._protected = [scellis_home(), *protected, *(root / name for name in _PROTECTED_NAMES)]
        self._ask = ask
        self._offline = offline

    def settle(self, closure: Closure, pin: str) -> Self:
        """Refuse unless each effect under `pin` has consent. The result adds the user's answers."""
        settled, problems = self, []
        for effect in closure.nodes[pin].effects:
            chain = _least_trusted_chain(closure, pin, effect)
            if self._grants(effect, chain):
                continue
            if grant := self._asked(effect, chain):
                settled = copy(settled)
                settled._allowed = [*settled._allowed, grant]
            else:
                problems.append(_missing(f"`{effect}`", chain, _form(effect)))
        refuse_if_any(problems)
        return settled

    def check(self, effect: Effect, chain: Chain) -> None:
        """For the effects that have no scope."""
        if not self._grants(effect, chain):
            raise ScellisError(_missing(f"`{effect}`", chain, effect))

    def check_host(self, host: str, port: int, chain: Chain) -> None:
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        if self._offline:
            message = f"{chain.pins[-1]} can't fetch from {address} in an offline run"
            raise ScellisError.of("offline", message, "run it without --offline")
        grants = self._grants("net", chain)
        if not any(grant.host == host and grant.port in (None, port) for grant in grants):
            raise ScellisError(_missing(f"`net` for {address}", chain, f"net={address}"))

    def check_address(self, host: str, port: int, chain: Chain, address: str) -> None:
        """Whoever owns a name can point it at this machine or its network."""
        from ipaddress import ip_address

        found = ip_address(address)
        found = getattr(found, "ipv4_mapped", None) or found
        if not (found.is_global or host == address or (host == "localhost" and found.is_loopback)):
            self.check_host(str(found), port, chain)

    def checked_path(self, effect: Effect, written: str, chain: Chain) -> Path:
        """Where `written` leads after `..` and symlinks, if the effect may go there."""
        path = real_path(written)
        names = {part.casefold().rstrip(". ") for part in (*path.parts, *Path(written).parts)}
        if names & _PROTECTED_NAMES or is_within(path, [_PROCESSES, *self._protected]):
            raise _never(effect, path, chain)
        folders = (grant.folder for grant in self._grants(effect, chain))
        # A folder that is a link by now is no longer the one that was allowed.
        if not is_within(path, (each for each in folders if each and real_path(each) == each)):
            wanted = f"`{effect}` for {str(path)!r}"
            raise ScellisError(_missing(wanted, chain, f"{effect}={str(path.parent)!r}"))
        return path

    def check_opened(self, status: os.stat_result, path: Path, chain: Chain) -> None:
        """A file with several names is protected if any of them is."""
        files = _statuses(self._protected) if status.st_nlink > 1 else ()
        if any(os.path.samestat(status, each) for each in files):
            raise _never("fs.read", path, chain)

    def _grants(self, effect: Effect, chain: Chain) -> list[Grant]:
        standing = [grant for tier, grant in self._standing if _rank(chain.tier) >= RANK[tier]]
        return [grant for grant in (*self._allowed, *standing) if grant.effect == effect]

    def _asked(self, effect: Effect, chain: Chain) -> Grant | None:
        if self._ask is None:
            return None
        need = f"{chain} needs `{effect}`."
        if effect not in _SCOPES:
            answer = self._ask(f"{need} Allow it? [y/N]") or ""
            return Grant(effect) if answer.strip().lower() in ("y", "yes") else None
        scope = self._ask(f"{need} Allow it for which {_SCOPES[effect]}? (empty refuses)") or ""
        return parse_grant(f"{effect}={scope.strip()}") if scope.strip() else None


def _least_trusted_chain(closure: Closure, root: str, effect: Effect) -> Chain:
    """The chain that is hardest to consent to, followed down to where the effect comes from."""
    Step = tuple[str, Tier | None]  # A pin is visited once for each tier that it is reached at.
    steps: list[Step] = [(root, closure.nodes[root].trust)]
    callers: dict[Step, Step | None] = {steps[0]: None}
    sources = []
    for step in steps:
        used = (closure.nodes[use.pin] for use in closure.nodes[step[0]].entity.uses.values())
        bringers = [node for node in used if effect in node.effects]
        if not bringers:
            sources.append(step)
        for node in bringers:
            if (callee := (node.entity.pin, lowest([step[1], node.trust]))) not in callers:
                callers[callee] = step
                steps.append(callee)
    path = [min(sources, key=lambda step: _rank(step[1]))]
    while caller := callers[path[-1]]:
        path.append(caller)
    return Chain(tuple(pin for pin, _ in reversed(path)), path[0][1])


def _rank(tier: Tier | None) -> int:
    return len(RANK) if tier is None else RANK[tier]


def _missing(wanted: str, chain: Chain, grant: str) -> Problem:
    tier = f" (lowest tier: {chain.tier})" if chain.tier else ""
    message = f"{wanted} has no consent; it is needed by {chain}{tier}"
    return Problem("consent", message, hint=f"if you trust that, pass --allow {grant}")


def _never(effect: Effect, path: Path, chain: Chain) -> ScellisError:
    return ScellisError.of(
        "consent",
        f"{chain.pins[-1]} can't have `{effect}` for {str(path)!r}, whatever is allowed",
        "no effect reaches SCELLIS_HOME, .git, scellis.toml, scellis.lock or /proc",
    )


def _form(effect: Effect) -> str:
    return f"{effect}={_SCOPES[effect]}" if effect in _SCOPES else effect


def _host_and_port(scope: str) -> tuple[str, int | None]:
    parts = urlsplit(f"//{scope}")
    if not parts.hostname or parts.netloc != scope or set(scope) & set("@* "):
        raise ValueError(scope)
    return parts.hostname, parts.port


def _folder(scope: str, base: Path | None) -> Path:
    """A workspace's links are not followed: a commit could point one anywhere."""
    path = Path(scope).expanduser()
    if base is None or path.is_absolute():
        return real_path(path)
    return Path(os.path.normpath(real_path(base) / path))


def _statuses(roots: Iterable[Path]) -> Iterator[os.stat_result]:
    for root in roots:
        for path in chained([real_path(root)], root.rglob("*")):
            with suppress(OSError):
                yield path.lstat()
