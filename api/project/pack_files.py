"""Packs that come from files. Nothing vouches for their signers, so they are `unverified`."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from scellis.entities.checks.cache import CheckCache
from scellis.entities.digest_cache import DigestCache
from scellis.entities.errors import ScellisError, refuse_if_any
from scellis.entities.names import split_pin
from scellis.entities.trust import Tier
from scellis.packs.archive import read_pack
from scellis.packs.pack import Pack
from scellis.resolver.graph import reachable
from scellis.resolver.lockfile import Lock
from scellis.resolver.source import Found, Release, Source


def open_pack_file(stream: IO[bytes], path: Path, shown: str, home: Path) -> Pack:
    """Verify it and hold its entities to the authoring check, as no registry has.

    That is done once for one content. The verdict is bound to the signed manifest, which is
    verified every time, as is each record, and each file when it is read.
    """

    @cache
    def verdicts(manifest: str) -> CheckCache:
        found = CheckCache(home, manifest)
        found.used.archive = DigestCache(home).digest(path)
        return found

    def passed(pack: Pack) -> bool:
        return verdicts(pack.digest).known == verdicts(pack.digest).used

    try:
        if not passed(pack := read_pack(stream, passed=passed)):
            from scellis.packs.gates import file_problems

            refuse_if_any(file_problems(pack))
    except ScellisError as error:
        raise ScellisError(*(replace(each, file=shown) for each in error.problems)) from None
    verdicts(pack.digest).save()
    return pack


class PackFiles:
    """A source that answers for the entities of these Packs itself, and passes on the rest."""

    def __init__(self, packs: Iterable[Pack], rest: Source, locked: Lock) -> None:
        self._rest, self._locked = rest, locked
        self._releases = {
            pin: Release(
                entity,
                "file",
                pack.manifest.pin,
                ("unverified",),
                pack.signer,
                license=pack.manifest.license,
            )
            for pack in packs
            for pin, entity in pack.entities.items()
        }
        by_version = sorted(self._releases, key=split_pin)
        self._newest = {split_pin(pin)[0]: pin for pin in by_version}

    def closures(self, locked: Mapping[str, Tier], new: Collection[str]) -> Found:
        newest = {name: self._newest[name] for name in new if name in self._newest}
        roots = [newest.get(ref, ref) for ref in (*locked, *new)]
        foreign = [ref for ref in reachable(roots, self._needs) if ref not in self._releases]
        fresh = set(new)
        held = {
            pin: locked.get(pin) or self._locked[pin].claim
            for pin in foreign
            if pin in locked or (pin in self._locked and pin not in fresh)
        }
        found = self._rest.closures(held, [ref for ref in foreign if ref not in held])
        return Found({**found.releases, **self._releases}, {**found.newest, **newest}, found.holds)

    def _needs(self, ref: str) -> list[str]:
        return self._releases[ref].entity.needs if ref in self._releases else []
