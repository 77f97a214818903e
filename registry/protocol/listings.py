"""What a search or a question for dependants asks, and what it gets. No part of it is proven."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from scellis.entities.schema.signature import DType
from scellis.entities.trust import Effect, Tier

SEARCH_PATH = "/v1/search"
DEPENDANTS_PATH = "/v1/dependants"
PAGE, LARGEST_PAGE = 20, 100

_Text = Annotated[str, Meta(max_length=200)]


class Paging(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=LARGEST_PAGE)] = PAGE
    cursor: _Text | None = None  # the `next` of the page before


class Search(Paging, kw_only=True):
    q: _Text = ""
    taxonomy: _Text | None = None  # or its first parts
    tier: Tier | None = None
    effect: Literal[Effect, "none"] | None = None
    license: _Text | None = None  # an SPDX identifier in the Pack's expression
    dtype: DType | None = None
    overridable: bool | None = None


class Hit(Struct, frozen=True):
    id: str
    version: int
    digest: str
    summary: str
    taxonomy: str
    pack: str
    license: str
    trust: Tier
    min_trust: Tier
    effects: tuple[Effect, ...]
    yanked: str | None
    held: str | None = None  # the checks that keep it from new locks for now


class Page(Struct, frozen=True):
    results: list[Hit]
    next: str | None  # None on the last page
