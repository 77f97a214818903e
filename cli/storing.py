"""Commands that look after a registry's storage. They work beside running servers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from scellis.cli.groups import registry
from scellis.cli.options import Json
from scellis.cli.output import counted, report

app = Typer()

DataOption = Annotated[
    str | None,
    Option("--data", help="A folder, or s3://bucket/prefix. By default, under SCELLIS_HOME."),
]
KeyFile = Annotated[
    Path | None,
    Option("--key-file", help="The registry's signing key. By default, in the --data folder."),
]
_Backup = Annotated[str, Argument(help="The backup: a folder, or s3://bucket/prefix.")]
_BackupKeyFile = Annotated[
    Path | None, Option(help="The backup's copy of the key. By default, in the backup's folder.")
]


@registry.command()
def fsck(data: DataOption = None, json: Json = False) -> None:
    """Audit the log, its signatures and every object, and rebuild the index."""
    from scellis.registry.admin.fsck import fsck
    from scellis.registry.ledger.data import Data

    found = fsck(place := Data(data))
    checked = f"{counted(found.events, 'event')} and {counted(found.objects, 'object')}"
    lines = [f"unreferenced: {key}" for key in found.unreferenced]
    rebuilt = "" if place.is_backup else " Rebuilt the index."
    report(json, found, [*lines, f"Checked {checked}: all are sound.{rebuilt}"])


@registry.command()
def backup(
    to: _Backup,
    data: DataOption = None,
    key_file: KeyFile = None,
    backup_key_file: _BackupKeyFile = None,
    json: Json = False,
) -> None:
    """Copy what a backup lacks of a registry, with its signing key and its tokens."""
    from scellis.registry.admin import backups
    from scellis.registry.ledger.data import Data

    done = backups.back_up(Data(data, key_file), Data(to, backup_key_file))
    report(json, done, [f"{to} holds {_summary(done.events, done.copied)}"])


@registry.command()
def restore(
    source: _Backup,
    data: DataOption = None,
    key_file: KeyFile = None,
    backup_key_file: _BackupKeyFile = None,
    keep_tokens: Annotated[
        bool, Option("--keep-tokens", help="Keep its tokens, also those revoked after the backup.")
    ] = False,
    json: Json = False,
) -> None:
    """Make a registry from a backup, in a place that holds none."""
    from scellis.registry.admin import backups
    from scellis.registry.ledger.data import Data

    target = Data(data, key_file)
    done = backups.restore(Data(source, backup_key_file), target, keep_tokens=keep_tokens)
    lines = [f"{target.location} holds {_summary(done.events, done.copied)}"]
    if done.revoked:
        lines.append(f"Revoked its {done.revoked:,} tokens and invitations; issue new ones")
    lines.append("Owners must repeat the key changes and yanks that they made after the backup")
    report(json, done, lines)


@registry.command()
def migrate(data: DataOption = None, json: Json = False) -> None:
    """Bring a registry's storage to this version's format."""
    from scellis.registry.ledger import formats
    from scellis.registry.ledger.data import Data

    with (place := Data(data)).refusing_faults():
        before = formats.stored_version(place.storage) or place.refuse_absent()
        formats.migrate(place.storage)
    now = formats.current_version()
    line = f"Migrated from format {before} to {now}" if before < now else f"Already at format {now}"
    report(json, {"from": before, "to": now}, [line])


def _summary(events: int, copied: int) -> str:
    return f"{counted(events, 'event')} ({counted(copied, 'object')} copied)"
