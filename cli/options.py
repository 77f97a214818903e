"""The options that several commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

from scellis.cli import completion

_REF = Argument(help="An entity, perhaps with its version.", autocompletion=completion.references)
Ref = Annotated[str, _REF]
OptionalRef = Annotated[str | None, _REF]

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Offline = Annotated[bool, Option("--offline", help="Open no socket.")]
Locked = Annotated[bool, Option("--locked", help="Refuse a lock that is missing or would change.")]
Device = Annotated[
    str,
    Option(
        metavar="NAME",
        help="auto, webgpu, reference, or a name from `scellis devices`.",
        autocompletion=completion.devices,
    ),
]
Allow = Annotated[
    list[str] | None, Option(metavar="EFFECT", help="Consent, such as net=HOST or clock.")
]
Mode = Annotated[Literal["debug", "prod", "fast"], Option(help="How deterministic.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", min=0.001, help="The time limit.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change; write nothing.")]
