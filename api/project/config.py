"""`scellis.toml`: what marks a folder as a workspace, and its settings."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import rtoml

from scellis.entities.draft import Written
from scellis.entities.errors import Place, ScellisError, refuse_if_any
from scellis.entities.names import name_fault, pack_name_fault, ref_faults
from scellis.entities.schema.records import Version
from scellis.entities.schema.struct import Fault, FieldPath, Schema
from scellis.entities.trust import Tier
from scellis.packs.meta import PackMeta
from scellis.registry.protocol.routes import DEFAULT, Route, normal_url
from scellis.resolver.merging import sides_of

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

CONFIG_FILE = "scellis.toml"

_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw]|(?:second|minute|hour|day|week)s?)")
_KEY = re.compile(r"""#.*|("[^"]*"|'[^']*'|[\w/-]+)(\s*[=.\]])?""")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Registry(Schema, frozen=True, kw_only=True):
    url: str
    key: str | None = None
    mirror: bool = False


class Policy(Schema, frozen=True, kw_only=True):
    min_trust: Tier = "unverified"
    min_age: str | None = None
    allow: dict[Tier, tuple[str, ...]] = {}

    def latest(self, now: float) -> float | None:
        """The last moment at which a new pin may have been published."""
        age = _AGE.fullmatch(self.min_age or "")
        return now - float(age[1]) * _SECONDS[age[2][0]] if age and float(age[1]) else None


class LocalPack(Schema, frozen=True, kw_only=True):
    """A Pack that comes from a file or from another workspace's folder, not from a registry."""

    file: str | None = None
    path: str | None = None


class Config(Schema, frozen=True, kw_only=True):
    pack: PackMeta = PackMeta()
    registries: dict[str, str | Registry] = {}
    requires: dict[str, Version] = {}
    sources: dict[str, LocalPack] = {}
    policy: Policy = Policy()

    def routes(self) -> dict[str, Route]:
        routes = {
            owner: Route(each) if isinstance(each, str) else Route(each.url, each.key, each.mirror)
            for owner, each in self.registries.items()
        }
        if url := os.environ.get("SCELLIS_REGISTRY"):
            # Only the address changes: a key in the file still says who must answer there.
            # Another address may be the origin, so it is not excused as a mirror.
            written = routes.get(DEFAULT, Route(url))
            mirror = written.mirror and normal_url(written.url) == normal_url(url)
            routes[DEFAULT] = Route(url, written.key, mirror)
        return routes


def find_root(start: Path) -> Path | None:
    return next((each for each in (start, *start.parents) if (each / CONFIG_FILE).is_file()), None)


def parse_config(text: str, file: str = CONFIG_FILE) -> tuple[Config, Written]:
    written = Written(file, _line_finder(text))
    try:
        table: dict[str, Any] = rtoml.loads(text)
        config = msgspec.convert(table, Config)
        faults = _faults(config)
    except rtoml.TomlParsingError as error:
        line = re.search(r"line (\d+)", str(error))
        place = Place(file, int(line[1]) if line else None)
        hint = "`scellis lock` settles a merge" if len(sides_of(text)) > 1 else None
        raise ScellisError.of("record", f"not valid TOML: {error}", hint, place) from None
    except msgspec.ValidationError:
        from scellis.entities.schema.fields import field_faults

        faults = field_faults(table, Config)
    refuse_if_any(map(written.problem, faults))
    return config, written


def _faults(config: Config) -> Iterator[Fault]:
    for owner in config.registries:
        if fault := name_fault(owner):
            yield Fault(("registries", owner), fault, "a key here is `default` or an owner")
    for name in config.requires:
        if "@" in name or "/" not in name:
            yield Fault(("requires", name), "must be an id", 'write it like "user/ada/mish" = 1')
        else:
            yield from ref_faults(name, ("requires", name))
    for name, source in config.sources.items():
        if fault := pack_name_fault(name):
            yield Fault(("sources", name), fault, "a key here is a Pack's name")
        elif bool(source.file) == bool(source.path) or "\0" in (source.file or source.path or ""):
            yield Fault(("sources", name), "needs either a `file` or a `path`")
    if config.policy.min_age is not None and not _AGE.fullmatch(config.policy.min_age):
        yield Fault(("policy", "min_age"), "is not a duration", 'write it like "7d" or "12 hours"')


def _line_finder(text: str) -> Callable[[FieldPath], int]:
    """rtoml keeps no positions, so follow the keys through the text."""

    @cache
    def lines_by_key() -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for number, line in enumerate(text.split("\n"), 1):
            for word, ends_a_key in _KEY.findall(line):
                if ends_a_key:
                    found.setdefault(word.strip("\"'"), []).append(number)
        return found

    def line_of(field: FieldPath) -> int:
        line = 1
        for key in field:
            lines = lines_by_key().get(key, []) if isinstance(key, str) else []
            line = lines[at] if (at := bisect_left(lines, line)) < len(lines) else line
        return line

    return line_of


def editable_config(text: str) -> "TOMLDocument":
    """For an edit that keeps the comments and the layout."""
    import tomlkit

    try:
        return tomlkit.parse(text)
    except (tomlkit.exceptions.TOMLKitError, RecursionError) as error:  # rtoml takes a little more.
        place = Place(CONFIG_FILE, getattr(error, "line", None))
        hint = "keep each key on one line with its value"
        raise ScellisError.of("record", f"it can't be edited: {error}", hint, place) from None
