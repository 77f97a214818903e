"""The back ends that are installed, known by their metadata. Nothing here imports one."""

import re
from typing import TYPE_CHECKING

from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

GROUP = "scellis.backends"
# The first words of the built-in devices' names, which no plug-in can take over.
BUILT_IN = frozenset(
    ("auto", "webgpu", "reference", "vulkan", "metal", "d3d11", "d3d12", "opengl", "opengles")
)


def installed() -> list[str]:
    return sorted(_entry_points().names)


def entry_point(name: str) -> "EntryPoint":
    entries = list(_entry_points().select(name=name))
    if name in BUILT_IN or not re.fullmatch("[a-z][a-z0-9]*", name):
        message = "its name must be lower-case letters and digits, and no built-in device's"
    elif not entries:
        message = "a worker doesn't find it: install it, or put its folder on PYTHONPATH"
    elif len(entries) > 1:
        message = f"several packages claim its name: {', '.join(map(build_of, entries))}"
    else:
        return entries[0]
    raise ScellisError.of("failed", message)


def build_of(entry: "EntryPoint") -> str:
    """The package and a hash of its files' hashes, so that another build earns its own receipts."""
    assert entry.dist
    files = digest_of((entry.dist.read_text("RECORD") or "").encode()).removeprefix("sha256:")
    return f"{entry.dist.name} {entry.dist.version} {files[:16]}"


def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=GROUP)
