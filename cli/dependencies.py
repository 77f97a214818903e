"""Commands that check a workspace, and pin and fetch what it uses."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import asdict
from typer import Argument, BadParameter, Option, Typer

import scellis
from scellis.cli import completion
from scellis.cli.options import DryRun, Json, Locked, Offline
from scellis.cli.output import ask, counted, entities, note, report

if TYPE_CHECKING:
    from scellis.dependencies.locking import LockReport

_LISTED = 30

app = Typer()


@app.command()
def check(offline: Offline = False, json: Json = False) -> None:
    """Check every record, reference, kernel and body."""
    pins = scellis.Workspace(offline=offline).check()
    report(json, {"entities": pins}, [f"Checked {entities(pins)}"])


@app.command()
def lock(
    check: Annotated[bool, Option("--check", help="Write nothing; fail if it would.")] = False,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Derive the dependencies from the call sites, pin them, and write scellis.lock."""
    report_lock(json, scellis.Workspace(locked=locked, offline=offline, ask=ask).lock(check=check))


@app.command()
def sync(locked: Locked = False, offline: Offline = False, json: Json = False) -> None:
    """Fetch and verify all that the lock names, so that the workspace runs offline."""
    result = scellis.Workspace(locked=locked, offline=offline, ask=ask).sync()
    fetched = f"{result.fetched:,} fetched ({counted(result.size, 'byte')})"
    report_lock(json, result, [f"Verified {counted(result.files, 'file')}, {fetched}"])


@app.command()
def add(
    refs: Annotated[list[str] | None, Argument(help="References, or one .pack file.")] = None,
    path: Annotated[Path | None, Option(help="A workspace to use in place of its Pack.")] = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Require entities that no body calls, or take a Pack from a file or a folder."""
    workspace, refs = scellis.Workspace(locked=locked, offline=offline, ask=ask), refs or []
    files = [each for each in refs if "." in each]  # No reference has a dot.
    if len(files) + bool(path) + (len(refs) > len(files)) != 1:
        raise BadParameter("give references, one .pack file, or --path")
    report_lock(json, workspace.add(file=files[0]) if files else workspace.add(*refs, path=path))


@app.command()
def remove(
    names: Annotated[
        list[str], Argument(help="Of [requires] or [sources].", autocompletion=completion.removable)
    ],
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Undo `add`."""
    report_lock(json, scellis.Workspace(locked=locked, offline=offline, ask=ask).remove(*names))


@app.command()
def upgrade(
    refs: Annotated[
        list[str] | None,
        Argument(
            help="Like user/ada/mish@2; by default all.", autocompletion=completion.references
        ),
    ] = None,
    rewrite: Annotated[bool, Option("--rewrite", help="Edit literal versions too.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Accept new effects, trust, signers.")] = False,
    dry_run: DryRun = False,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Move pins to the newest versions and to their present tiers."""
    workspace = scellis.Workspace(locked=locked, offline=offline, ask=ask)
    result = workspace.upgrade(*(refs or ()), rewrite=rewrite, dry_run=dry_run, yes=yes)
    report_lock(json, result, [f"Can't move {each}" for each in result.held], dry_run=dry_run)


@app.command()
def outdated(offline: Offline = False, json: Json = False) -> None:
    """List the pins that are yanked or have a newer version."""
    behind = scellis.Workspace(offline=offline).outdated()
    report(json, {"outdated": behind}, [*map(str, behind)] or ["There is nothing to upgrade"])


@app.command()
def bump(dry_run: DryRun = False, offline: Offline = False, json: Json = False) -> None:
    """Raise the version of all that changed since it was published, callers included."""
    result = scellis.Workspace(offline=offline, ask=ask).bump(dry_run=dry_run)
    lines = [*map(str, result.bumped)]
    report_lock(json, result, lines or ["Nothing published has changed"], dry_run=dry_run)


@app.command()
def approve(json: Json = False) -> None:
    """Let the standing consent under [policy.allow] count, as it stands now."""
    table = scellis.Workspace().approve()
    lines = [f"Allowed from {tier} up: {', '.join(table[tier])}" for tier in table]
    report(json, {"allow": table}, lines or ["There is no [policy.allow] to approve"])


def report_lock(
    json: bool, result: "LockReport", more: Iterable[str] = (), *, dry_run: bool = False
) -> None:
    from scellis.resolver.policy import yank_notes

    for text in yank_notes(result.yanked):
        note(text)
    if result.stale_vendor and not dry_run:
        note("vendor/ no longer matches the lock; run `scellis vendor`")
    # Plain additions are the bulk of a first lock, and the least to look at.
    notable = [each for each in result.changes if each.before or each.new_effects]
    plain = [each for each in result.changes if not (each.before or each.new_effects)]
    added = [*map(str, plain)] if len(plain) <= _LISTED else [f"Added {len(plain):,} more pins"]
    count = entities(result.entities)
    ending = f"Locked {count}" if result.changed else f"The lock is up to date: {count}"
    edited = [f"{'Would edit' if dry_run else 'Edited'} {name}" for name in result.edited]
    lines = [
        *map(str, notable),
        *added,
        *more,
        *edited,
        "Nothing was written" if dry_run else ending,
    ]
    report(json, asdict(result) | {"entities": [*result.entities.values()]}, lines)
