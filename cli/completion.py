"""What the shell offers after Tab. It opens no socket, writes nothing, and never fails."""

import re
from contextlib import suppress
from pathlib import Path

from scellis.entities.errors import ScellisError

# Parsing would take seconds in a large workspace, and fail in one that is being edited.
_LOCKED = re.compile(r'^id = "([a-z0-9_/-]+)"', re.MULTILINE)
_NAMED = re.compile(r"""\b(?:name|id)["']?[ \t]*:[ \t]*["']?(user/[a-z0-9_-]+/[a-z0-9_-]+)""")


def references(incomplete: str) -> list[str]:
    """The ids of the workspace, its lock and core. Core's also go without `core/`."""
    from scellis.entities import limits
    from scellis.entities.text import read_text
    from scellis.entities.workspace_files import FOLDER, WorkspaceFiles
    from scellis.packs.builtins import core
    from scellis.project.config import find_root
    from scellis.resolver.lockfile import LOCK_FILE

    found = {name if "/" in incomplete else name.removeprefix("core/") for name in core().newest}
    with suppress(OSError, ScellisError):
        if root := find_root(Path.cwd()):
            with suppress(ScellisError):
                found.update(_LOCKED.findall(read_text(root / LOCK_FILE, "", limits.LOCK_BYTES)))
            files = WorkspaceFiles(root, FOLDER, {})
            for name in files.record_files():
                with suppress(ScellisError):
                    found.update(_NAMED.findall(files.text(name, limits.RECORD_BYTES)))
    return sorted(name for name in found if name.startswith(incomplete))


def removable() -> list[str]:
    """The keys of `[requires]` and `[sources]`."""
    from scellis.entities.home import scellis_home
    from scellis.project.config import find_root
    from scellis.project.snapshot import Snapshot

    with suppress(OSError, ScellisError):
        config = Snapshot(find_root(Path.cwd()), scellis_home()).config
        return sorted([*config.requires, *config.sources])
    return []


def taxonomies(incomplete: str) -> list[str]:
    """The short names, or the full ones once one of them is begun."""
    from scellis.entities.roles.skeletons import SHORT_TAXONOMIES

    short = [name for name in SHORT_TAXONOMIES if name.startswith(incomplete)]
    return short or list(SHORT_TAXONOMIES.values())


def devices() -> list[str]:
    """Not the adapters' own names: listing those starts a worker."""
    return ["auto", "webgpu", "reference"]
