"""Whether a result may be written to a path that the user names."""

import os
from contextlib import suppress
from pathlib import Path

from scellis.entities.errors import Place, ScellisError
from scellis.entities.home import scellis_home
from scellis.entities.paths import is_within, real_path
from scellis.entities.schema.model_records import Model
from scellis.entities.workspace_files import FOLDER
from scellis.packs.gates_metadata import EXTRA_NAME
from scellis.project.config import CONFIG_FILE, find_root
from scellis.project.snapshot import Snapshot
from scellis.resolver.lockfile import LOCK_FILE

_KEPT = (CONFIG_FILE, LOCK_FILE, ".git", "vendor/scellis", "golden")
_AUTHORED = (".yaml", ".yml", ".js", ".ref", ".wgsl")
_ELSEWHERE = "name another path"


def check_destination(
    path: Path,
    root: Path | None,
    misnamed: str | None = None,
    *,
    is_folder: bool = False,
    makes_folders: bool = False,
    trained: str | None = None,
) -> None:
    """Refuse now what would lose data, or would be refused after all the work.

    `root` is the workspace at hand, and `misnamed` the hint for a name that doesn't suit the
    result. The one weights file of the model whose pin is `trained` may be replaced.
    """
    try:
        owner = _owner_of(path, root, trained)
        fault = (owner, _ELSEWHERE) if owner else _obstacle(path, is_folder, makes_folders)
    except (OSError, ValueError) as error:
        fault = getattr(error, "strerror", None) or str(error), _ELSEWHERE
    if fault or misnamed:
        cause, hint = fault or ("its name doesn't suit it", misnamed)
        message = f"the result can't be written here: {cause}"
        raise ScellisError.of("input", message, hint, Place(str(path)))


def _obstacle(path: Path, is_folder: bool, makes_folders: bool) -> tuple[str, str] | None:
    if path.exists() and not (path.is_dir() if is_folder else path.is_file()):
        wanted = "folder" if is_folder else "regular file"
        return f"it is no {wanted}", f"name a {wanted}"
    if not next(each for each in path.absolute().parents if each.exists()).is_dir():
        return "a file stands where its folder would be", _ELSEWHERE
    if not (makes_folders or path.parent.is_dir()):
        return "its folder doesn't exist", "create its folder first"
    return None


def _owner_of(path: Path, root: Path | None, trained: str | None) -> str | None:
    # A write replaces a link and not its target, but whoever names a link means the target.
    places = dict.fromkeys([real_path(path.parent) / path.name, real_path(path)])
    home = scellis_home()
    # Its keys, or any other part of it, may be kept elsewhere behind a link.
    linked = filter(os.path.islink, [*home.glob("*"), *home.glob("keys/*")])
    parts = [home, *linked]
    if any(is_within(place, parts) for place in places):
        return "it is under SCELLIS_HOME, which holds the keys and the store"
    if root and any(is_within(place, _pack_files(Snapshot(root, home))) for place in places):
        return "it is a Pack file that the workspace's [sources] name"
    for place in places:
        # It may lie in another workspace than the one at hand.
        for folder in filter(None, dict.fromkeys([root, find_root(place.parent)])):
            if part := _part_of(place, Snapshot(folder, home), trained):
                return part
    return None


def _pack_files(snapshot: Snapshot) -> list[Path]:
    """Only those of the workspace at hand: a library may well renew its file in another."""
    with suppress(ScellisError):  # Broken settings are for the command itself to report.
        return [snapshot.root / each.file for each in snapshot.config.sources.values() if each.file]
    return []


def _part_of(path: Path, snapshot: Snapshot, trained: str | None) -> str | None:
    root = snapshot.root
    names = [*_KEPT, *(each.name for each in root.iterdir() if _is_extra(each))]
    if name := next((name for name in names if is_within(path, [root / name])), None):
        return f"it would change the workspace's {name}"
    if not is_within(path, [root / FOLDER]):
        return None
    if path.suffix.lower() in _AUTHORED:
        return f"it would be a record or a source file in {FOLDER}/"
    try:
        return _holder_of(path, snapshot, trained) if path.is_file() else None
    except ScellisError:
        return "it may be an entity's file, which can't be told until `scellis check` passes"


def _is_extra(path: Path) -> bool:
    return bool(EXTRA_NAME.fullmatch(path.name)) and path.is_file()


def _holder_of(path: Path, snapshot: Snapshot, trained: str | None) -> str | None:
    """All weights in one of several shards would clash, so those stay even for `trained`."""
    for draft in snapshot.authored.drafts.values():
        record = draft.record
        names = [x for x in draft.files if path.samefile(snapshot.root / draft.written.beside(x))]
        own = [name for _, name in record.shards] if isinstance(record, Model) else []
        if names and not (record.pin == trained and names == own):
            return f"it is a file of {record.pin}"
    return None
