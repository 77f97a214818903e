"""Where a path leads, whatever links, mounts and spellings are on the way."""

import os
from collections.abc import Iterable
from pathlib import Path

_LONGEST_PATH = 4096


def real_path(path: str | Path) -> Path:
    if len(os.fspath(path)) > _LONGEST_PATH:  # Resolving takes time by the square of its parts.
        raise ValueError(f"a path has at most {_LONGEST_PATH:,} characters")
    return Path(os.path.realpath(path))


def is_within(path: Path, roots: Iterable[Path]) -> bool:
    """By name and by identity, since a file system may ignore case or mount a folder twice."""
    lineage = [path, *path.parents]
    existing = [each for each in lineage if each.exists()]
    return any(
        real_path(root) in lineage or (root.exists() and any(map(root.samefile, existing)))
        for root in roots
    )
