"""Commands that look at what a workspace uses, and write nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from typer import BadParameter, Exit, Option, Typer

import scellis
from scellis.cli import drawing
from scellis.cli.drawing import label, one_line, tag
from scellis.cli.options import Device, Json, Locked, Offline, OptionalRef, Ref
from scellis.cli.output import entities, print_problems, report
from scellis.entities.trust import Effect

if TYPE_CHECKING:
    from scellis.dependencies.auditing import Audit, Need
    from scellis.dependencies.inspecting import Info, Why
    from scellis.dependencies.ranking import Ranked
    from scellis.entities.schema.kernel_fields import When
    from scellis.entities.schema.records import Runnable
    from scellis.entities.schema.signature import Attr, Bounds, Port

_LISTED = 20

app = Typer()


@app.command()
def tree(
    ref: OptionalRef = None,
    invert: Annotated[bool, Option("--invert", "-i", help="Show what uses it instead.")] = False,
    form: Annotated[
        Literal["text", "mermaid", "dot"], Option("--format", help="How to draw it.")
    ] = "text",
    depth: Annotated[int | None, Option(min=0, metavar="N", help="Stop at this level.")] = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Show what the workspace, or one entity, uses, with tiers and effects."""
    graph = scellis.Workspace(locked=locked, offline=offline).tree(ref, invert=invert)
    if depth is not None:
        graph = drawing.within(graph, depth)
    drawings = {
        "text": drawing.as_text(graph, shallowest=depth is not None),
        "mermaid": drawing.as_mermaid(graph),
        "dot": drawing.as_dot(graph),
    }
    report(json, graph, drawings[form])


@app.command()
def why(
    ref: OptionalRef = None,
    effect: Annotated[Effect | None, Option(help="Follow this effect to its source.")] = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Show the chains that bring an entity or an effect."""
    if ref is None and effect is None:
        raise BadParameter("give a reference, --effect, or both")
    answer = scellis.Workspace(locked=locked, offline=offline).why(ref, effect=effect)
    nothing = [f"{ref or 'The workspace'} doesn't have the effect {effect}"]
    report(json, answer, _why_lines(answer) if answer.chains else nothing)


@app.command()
def info(
    ref: Ref,
    device: Device = "auto",
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Describe an entity: its signature, origin, trust, effects and files."""
    found = scellis.Workspace(locked=locked, offline=offline, device=device).info(ref)
    rows = (f"  {name:<10} {value}" for name, value in _info_rows(found) if value)
    report(json, found, map(one_line, [f"{found.ref}: {found.summary}", *rows]))


@app.command()
def audit(
    form: Annotated[
        Literal["text", "cyclonedx"], Option("--format", help="cyclonedx prints an SBOM instead.")
    ] = "text",
    device: Device = "auto",
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Report yanks, policy, consent and receipts, for all that the workspace uses."""
    workspace = scellis.Workspace(locked=locked, offline=offline, device=device)
    if form == "cyclonedx":
        report(True, workspace.sbom(), ())
        return
    result = workspace.audit()
    report(json, result, map(one_line, _audit_lines(result)))
    if result.errors:
        if not json:
            print_problems(result.errors, as_json=False)
        raise Exit(1)


def _why_lines(answer: "Why") -> Iterator[str]:
    nodes = {node.ref: node for node in answer.nodes}
    for first, *rest in answer.chains:
        origin = f"  [requires] at {first.file}:{first.line}" if first.kind else ""
        yield label(nodes[first.ref]) + origin
        for step in rest:
            if step.skipped:
                yield f"  ... {step.skipped:,} more"
            place = one_line(f"  at {step.file}:{step.line or 1}") if step.file else ""
            yield f"  -> {tag(step.kind)}{label(nodes[step.ref])}{place}"
    if answer.more:
        yield f"There are more chains, among {entities(nodes)}; --json has every edge"


def _kernel_line(ranked: "Ranked") -> str:
    wins = f"wins for {', '.join(ranked.wins)}" if ranked.wins else "wins no call"
    proofs = ", ".join(f"{dtype} {state}" for dtype, state in ranked.proofs.items())
    line = f"{ranked.kernel} {wins}: {ranked.why}" + f" (proofs here: {proofs})" * bool(proofs)
    return line + f" (when: {_conditions(ranked.when)})" * bool(ranked.when)


def _info_rows(found: "Info") -> Iterator[tuple[str, object]]:
    from scellis.entities.schema.records import GradientRule, Kernel, Runnable

    date = found.published and datetime.fromtimestamp(found.published, UTC)
    unpinned = found.source == "registry" and not found.pinned
    yield "YANKED", found.yanked is not None and (found.yanked or "no reason was given")
    yield from (("HELD BACK", f"{pin}: {check}") for pin, check in found.holds.items())
    yield "taxonomy", found.taxonomy
    if isinstance(found.record, Runnable):
        yield from _signature_rows(found.record)
    if isinstance(found.record, Kernel | GradientRule):
        yield "implements", found.record.implements
    if isinstance(found.record, Kernel):
        yield "when", _conditions(found.record.when)
    yield "source", found.source + " (not pinned)" * unpinned
    yield "pack", found.pack
    yield "signer", found.signer
    yield "published", date and f"{date:%Y-%m-%d %H:%M} UTC"
    yield "newest", found.newest != found.ref and found.newest
    moved = f"{found.present_trust} now; pinned as {found.trust}"
    yield "trust", moved if found.present_trust else found.trust
    yield "min trust", found.min_trust
    yield "effects", ", ".join(found.effects) or "none"
    yield "uses", ", ".join(sorted(set(found.uses.values())))
    yield "backward", found.backward
    yield from (("kernel", _kernel_line(each)) for each in found.kernels)
    yield "files", ", ".join(found.files)
    if origin := found.record.origin:
        yield "fork of", f"{origin.ref} ({origin.license or 'no licence'}), {origin.digest}"
    yield "digest", found.digest


def _conditions(when: "When | None") -> str:
    if when is None:
        return ""
    dtype = [f"dtype {when.dtype}"] if when.dtype else []
    return ", ".join([*dtype, *when.where, *(f"feature {each}" for each in when.features)])


def _signature_rows(record: "Runnable") -> Iterator[tuple[str, str]]:
    yield "inputs", ", ".join(map(_port, record.inputs))
    yield "outputs", ", ".join(map(_port, record.outputs))
    yield "attrs", ", ".join(map(_attr, record.attrs))
    yield "where", ", ".join(record.where)


def _port(port: "Port") -> str:
    def dimension(dim: object) -> str:
        if not isinstance(fields := msgspec.to_builtins(dim), dict):
            return str(dim)
        return "{" + ", ".join(f"{name}: {value}" for name, value in fields.items()) + "}"

    tensor = f"{'|'.join(port.dtype or ())}[{', '.join(map(dimension, port.shape or ()))}]"
    return f"{port.name}{'?' * port.optional}: {port.type or tensor}{_within(port.domain)}"


def _attr(attr: "Attr") -> str:
    def spelled(value: object) -> str:
        return msgspec.json.encode(value).decode()

    choices = f" in {{{', '.join(map(spelled, attr.choices))}}}" if attr.choices else ""
    default = "" if attr.default is msgspec.UNSET else f" = {spelled(attr.default)}"
    return f"{attr.name}: {attr.type}{_within(attr.range)}{choices}{default}"


def _within(bounds: "Bounds | None") -> str:
    from scellis.entities.schema.signature import spell_bounds

    return f" in {spell_bounds(bounds)}" if bounds else ""


def _audit_lines(result: "Audit") -> Iterator[str]:
    yield f"Audited {entities(range(result.entities))}"
    yield f"Lock: {result.stale_lock or 'up to date'}"
    if not result.log_consulted:
        yield "Log: not consulted (offline); yanks are as last heard, newer versions unknown"
    yield from _section("Yanked", [f"{pin}: {reason}" for pin, reason in result.yanked.items()])
    if result.log_consulted:
        yield from _section("Withheld", result.withheld)
        yield from _section("Lowered", [f"{pin}: now {k}" for pin, k in result.lowered.items()])
        if result.holds:
            yield from _section("Held back", [f"{pin}: {k}" for pin, k in result.holds.items()])
        if result.copies:
            yield from _section("Copies, not checked at their upstream", result.copies)
        yield from _section("Newer", [f"{pin} -> {new}" for pin, new in result.newer.items()])
    yield from _section(f"Below min_trust ({result.min_trust})", result.below_min_trust)
    yield from _section("Consent", [*map(_need, result.consent)])
    counts = Counter(proof.outcome for proof in result.receipts)
    tally = ", ".join(f"{counts[each]:,} {each}" for each in ("passed", "failed", "missing"))
    yield f"Receipts{f' on {result.device}' if result.device else ''}: {tally}"
    for outcome in ("failed", "missing"):
        listed = [each for each in result.receipts if each.outcome == outcome]
        yield from _some([f"{outcome}: {each.obligation}" for each in listed])


def _need(need: "Need") -> str:
    state = {
        "approved": f"[policy.allow] gives {', '.join(need.grants)}",
        "unapproved": f"[policy.allow] gives {', '.join(need.grants)} after `scellis approve`",
        "needed": "needs --allow, or a yes at the prompt",
    }[need.status]
    return f"{need.effect} (lowest tier: {need.tier or 'workspace'}): {state}"


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    yield f"{title}:" if lines else f"{title}: none"
    yield from _some(lines)


def _some(lines: Sequence[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_LISTED])
    if len(lines) > _LISTED:
        yield f"  and {len(lines) - _LISTED:,} more; --json has them all"
