"""The back ends that are installed, known by their metadata. Nothing here imports one."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "scellis.backends"
# The first words of the built-in devices' names, which no plug-in can take over.
BUILT_IN = frozenset(
    ("auto", "webgpu", "reference", "vulkan", "metal", "d3d11", "d3d12", "opengl", "opengles")
)


def installed() -> list[str]:
    return sorted({each.name for each in _entry_points()})


def entry_point(name: str) -> "EntryPoint":
    entries = [each for each in _entry_points() if each.name == name]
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
    record = (entry.dist.read_text("RECORD") or "").splitlines()
    # The metadata tells where the package was installed from, which changes nothing.
    code = sorted(line for line in record if ".dist-info/" not in line and "sha256=" in line)
    top = entry.module.partition(".")[0]
    if not any(re.match(rf"{re.escape(top)}[./]", line) for line in code):  # as when it is editable
        code += [digest_of(path.read_bytes()) for path in _files_of(top)]
    files = digest_of("".join(code).encode()).removeprefix("sha256:")
    return f"{entry.dist.name} {entry.dist.version} {files[:16]}"


def _files_of(module: str) -> list[Path]:
    if not (spec := find_spec(module)):
        return []
    paths = [path for top in spec.submodule_search_locations or () for path in Path(top).rglob("*")]
    paths = paths or [Path(spec.origin or "")]
    return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)


def _entry_points() -> "list[EntryPoint]":
    """Package by package, because `entry_points()` gives up at the first damaged one."""
    from importlib.metadata import distributions

    found: dict[str, list[EntryPoint]] = {}
    for package in distributions():
        with suppress(TypeError, ValueError, LookupError):
            if entries := list(package.entry_points.select(group=GROUP)):
                found.setdefault(package.name, entries)  # The first on the path is imported.
    return [entry for entries in found.values() for entry in entries]
