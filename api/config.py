"""`scellis.toml`: what marks a folder as a workspace, and its settings."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import rtoml

from scellis.entities import limits
from scellis.entities.draft import Written
from scellis.entities.errors import Place, ScellisError, refuse_if_any
from scellis.entities.names import name_fault, ref_faults
from scellis.entities.records import Version
from scellis.entities.schema import Fault, FieldPath, Schema
from scellis.entities.text import read_text
from scellis.entities.trust import Tier
from scellis.packs.meta import PackMeta
from scellis.registry.routes import DEFAULT, Route

CONFIG_FILE = "scellis.toml"


class Registry(Schema, frozen=True, kw_only=True):
    url: str
    key: str | None = None


class Policy(Schema, frozen=True, kw_only=True):
    min_trust: Tier = "unverified"
    allow: dict[Tier, tuple[str, ...]] = {}


class Config(Schema, frozen=True, kw_only=True):
    pack: PackMeta = PackMeta()
    registries: dict[str, str | Registry] = {}
    requires: dict[str, Version] = {}
    policy: Policy = Policy()

    def routes(self) -> dict[str, Route]:
        routes = {
            owner: Route(each) if isinstance(each, str) else Route(each.url, each.key)
            for owner, each in self.registries.items()
        }
        if url := os.environ.get("SCELLIS_REGISTRY"):
            # Only the address changes: a key in the file still says who must answer there.
            routes[DEFAULT] = routes.get(DEFAULT, Route(url))._replace(url=url)
        return routes


def find_root(start: Path) -> Path | None:
    return next((each for each in (start, *start.parents) if (each / CONFIG_FILE).is_file()), None)


def read_config(root: Path) -> tuple[Config, Written]:
    return parse_config(read_text(root / CONFIG_FILE, CONFIG_FILE, limits.RECORD_BYTES))


def parse_config(text: str) -> tuple[Config, Written]:
    written = Written(CONFIG_FILE, lambda field: _line_of(text, field))
    try:
        table: dict[str, Any] = rtoml.loads(text)
        config = msgspec.convert(table, Config)
        faults = _name_faults(config)
    except rtoml.TomlParsingError as error:
        line = re.search(r"line (\d+)", str(error))
        place = Place(CONFIG_FILE, int(line[1]) if line else None)
        raise ScellisError.of("record", f"not valid TOML: {error}", at=place) from None
    except msgspec.ValidationError:
        from scellis.entities.fields import field_faults

        faults = field_faults(table, Config)
    refuse_if_any(map(written.problem, faults))
    return config, written


def _name_faults(config: Config) -> Iterator[Fault]:
    for owner in config.registries:
        if fault := name_fault(owner):
            yield Fault(("registries", owner), fault, "a key here is `default` or an owner")
    for name in config.requires:
        if "@" in name or "/" not in name:
            yield Fault(("requires", name), "must be an id", 'write it like "user/ada/mish" = 1')
        else:
            yield from ref_faults(name, ("requires", name))


def _line_of(text: str, field: FieldPath) -> int:
    """rtoml keeps no positions, so follow the keys through the text."""
    position = 0
    for key in field:
        pattern = rf"""(?m)^[^#\n]*?(?<![\w/-]){re.escape(str(key))}["']?\s*[=.\]]"""
        if isinstance(key, str) and (match := re.compile(pattern).search(text, position)):
            position = match.start()
    return text.count("\n", 0, position) + 1
