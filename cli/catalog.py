"""Commands that browse a registry, and the one that sets a tier in it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import scellis
from scellis.cli.groups import registry
from scellis.cli.options import Json, Offline, Ref
from scellis.cli.output import entities, note, report
from scellis.cli.storing import DataOption, KeyFile

if TYPE_CHECKING:
    from scellis.registry.protocol.listings import Page

app = Typer()

Limit = Annotated[int, Option(min=1, max=100, help="The results on a page.")]
Cursor = Annotated[str | None, Option(help="Continue after the page that gave it.")]
Registry = Annotated[str | None, Option(metavar="NAME", help="A name under [registries].")]


@app.command()
def search(
    words: Annotated[list[str] | None, Argument(help="An entity must have them all.")] = None,
    taxonomy: Annotated[str | None, Option(help="Like webir.op or webir.op.stencil.")] = None,
    tier: Annotated[str | None, Option(help="unverified, community, verified or official.")] = None,
    effect: Annotated[str | None, Option(help="An effect such as net, or none.")] = None,
    licence: Annotated[str | None, Option("--license", "--licence", help="Like MIT.")] = None,
    dtype: Annotated[str | None, Option(help="f32, f16, i32, u32 or bool.")] = None,
    overridable: Annotated[bool | None, Option(help="Whether a kernel can implement it.")] = None,
    limit: Limit = 20,
    cursor: Cursor = None,
    registry: Registry = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Find entities in a registry and in core, by name, summary and description."""
    page = scellis.Workspace(offline=offline).search(
        " ".join(words or ()),
        registry=registry,
        taxonomy=taxonomy,
        tier=tier,
        effect=effect,
        license=licence,
        dtype=dtype,
        overridable=overridable,
        limit=limit,
        cursor=cursor,
    )
    _report_page(json, page, "Nothing matches")


@app.command()
def dependants(
    ref: Ref,
    limit: Limit = 20,
    cursor: Cursor = None,
    registry: Registry = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """List the published entities that use this one directly."""
    workspace = scellis.Workspace(offline=offline)
    page = workspace.dependants(ref, registry=registry, limit=limit, cursor=cursor)
    _report_page(json, page, f"Nothing in the registry uses {ref}")


@registry.command()
def grant(
    ref: Annotated[str, Argument(help="Like user/ada/mish@2, or a Pack like ada/activations@2.")],
    tier: Annotated[str, Argument(help="unverified, community or verified.")],
    reason: Annotated[str, Option(help="For the log, which is public.")] = "no reason given",
    data: DataOption = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Raise or lower the tier of a published entity or Pack. Existing locks go on working."""
    from scellis.registry.admin import tier_grants
    from scellis.registry.ledger.data import Data

    with Data(data, key_file).appending() as log:
        result = tier_grants.grant(log, ref, tier, reason)
    verb = "Granted" if result.changed else "Already granted:"
    report(json, result, [f"{verb} {tier} to {ref} ({entities(result.entities)})"])


def _report_page(json: bool, page: "Page", otherwise: str) -> None:
    report(json, page, _lines(page) if page.results or page.next else [otherwise])
    if page.next and not json:
        note(f"for more, add --cursor {page.next}")


def _lines(page: "Page") -> Iterator[str]:
    for hit in page.results:
        facts = [hit.taxonomy, hit.trust, *hit.effects]
        facts += ["yanked"] * bool(hit.yanked) + ["held back"] * bool(hit.held)
        yield " ".join(f"{hit.id}@{hit.version} ({', '.join(facts)}): {hit.summary}".split())
