"""Commands that sign and release."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import scellis
from scellis.cli.options import Device, Json, Locked, Offline, Timeout
from scellis.cli.output import counted, entities, note, report

if TYPE_CHECKING:
    from scellis.authoring.publishing import PackSummary
    from scellis.registry.protocol.relay import Trial

app = Typer()


@app.command()
def pack(
    output: Annotated[Path | None, Option("-o", "--output", help="By default in dist/.")] = None,
    device: Device = "auto",
    timeout: Timeout = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Prove the workspace's entities, sign them as a Pack, and write it to a file."""
    workspace = scellis.Workspace(locked=locked, offline=offline, device=device, timeout=timeout)
    summary = workspace.pack(output)
    report(json, summary, [*_contents(summary), f"Wrote {summary.path}"])


@app.command()
def publish(
    file: Annotated[Path | None, Argument(help="A Pack file; by default the workspace.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Run the gates; send nothing.")] = False,
    candidate: Annotated[
        bool, Option("--candidate", help="Only let subscribers try it; it takes no version.")
    ] = False,
    device: Device = "auto",
    timeout: Timeout = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Run the missing proofs and the four gates, then send the Pack to its registry."""
    workspace = scellis.Workspace(locked=locked, offline=offline, device=device, timeout=timeout)
    if dry_run:
        summary = workspace.rehearse(file)
        report(json, summary, [*_contents(summary), "It passes the four gates; nothing was sent"])
        return
    if candidate:
        trial = workspace.relay().offer(file)
        report(json, trial, _trial(trial))
        return
    result = workspace.publish(file)
    for pin, reason in result.notes.items():
        note(f"{pin} is not verified: {reason}")
    verb = "Published" if result.created else "Already published:"
    tiers = [f"  {pin}: {tier}" for pin, tier in result.tiers.items()]
    held = [f"Held back from new locks: {why}" for why in dict.fromkeys(result.held.values())]
    held += [_follow(result.pack)] * bool(held)
    report(json, result, [f"{verb} {result.pack} at {result.registry}", *tiers, *held])


@app.command()
def yank(
    ref: Annotated[str, Argument(help="Like user/ada/mish@2, or a Pack like ada/activations@2.")],
    reason: Annotated[str, Option(help="Shown to all who have it in a lock.")] = "",
    undo: Annotated[bool, Option("--undo", help="Let it into new locks again.")] = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Keep a published entity or Pack out of new locks. Existing locks go on working."""
    result = scellis.Workspace(offline=offline).yank(ref, reason=reason, undo=undo)
    verbs = ("Was not yanked:", "Restored") if undo else ("Already yanked:", "Yanked")
    states = [
        f"  {pin}: {'live' if why is None else f'yanked ({why})'}"
        for pin, why in result.entities.items()
    ]
    report(json, result, [f"{verbs[result.changed]} {ref} at {result.registry}", *states])


def _trial(trial: "Trial") -> Iterator[str]:
    if trial.created:
        yield f"Offered {trial.pack} as a candidate ({trial.digest}); it takes no version"
    else:
        yield f"Nothing new to offer: {trial.pack} ({trial.digest}) is offered or published already"
    for job in trial.jobs:
        yield f"  {job.vouched.subscriber} (L{job.vouched.level}): {job.status.replace('_', ' ')}"
    yield _follow(trial.pack) if trial.jobs else "No subscriber reports on this owner's Packs"


def _follow(pack: str) -> str:
    return f"`scellis relay status {pack}` shows the checks"


def _contents(summary: "PackSummary") -> Iterator[str]:
    yield f"{summary.pack} ({summary.digest}): {entities(summary.entities)}"
    for name, size in summary.files:
        yield f"  {name}: {counted(size, 'byte')}"
