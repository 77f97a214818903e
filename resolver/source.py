"""The narrow view that the resolver has of core, the store and registries."""

from collections.abc import Collection, Mapping
from typing import Literal, Protocol

from msgspec import Struct

from scellis.entities.entity import Entity
from scellis.entities.trust import Tier

Origin = Literal["workspace", "core", "registry", "file", "path"]
LOCAL = ("workspace", "path")  # sealed from files at hand each time, so the lock doesn't bind them


class Release(Struct, frozen=True, gc=False):
    """A published entity, with facts that were verified and not merely claimed."""

    entity: Entity
    origin: Origin
    pack: str  # the first Pack that published it, as `owner/name@version`
    tiers: tuple[Tier, ...]  # every tier that it has held, the present one last
    signer: str | None = None  # the public key that signed that Pack
    published: int | None = None  # seconds since the epoch, by the log
    yanked: str | None = None  # the reason, while it is yanked
    license: str | None = None  # of that Pack, from its signed manifest


class Found(Struct, frozen=True):
    releases: Mapping[str, Release]  # by pin; closed under `Entity.needs`
    newest: Mapping[str, str]  # for each id that was asked for, its newest pin that isn't yanked
    # By pin: the registry's check that keeps it from new locks. `newest` is one only if all are.
    holds: Mapping[str, str] = {}


class Source(Protocol):
    def closures(self, locked: Mapping[str, Tier], new: Collection[str]) -> Found:
        """Find entities and all that they need. What doesn't exist is left out.

        `locked` maps pins to the tier that the lock claims; a copy at hand will do if it has held
        that tier. `new` holds pins and versionless ids that are about to be pinned for the first
        time, for which only a fresh answer will do.
        """
