"""The options that several commands share."""

from typing import Annotated

from typer import Option

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Offline = Annotated[bool, Option("--offline", help="Open no socket.")]
Locked = Annotated[bool, Option("--locked", help="Refuse a lock that is missing or would change.")]
Device = Annotated[
    str, Option(metavar="NAME", help="auto, webgpu, reference, or a name from `scellis devices`.")
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", min=0.001, help="The time limit.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change; write nothing.")]
