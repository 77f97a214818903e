"""Starting a workspace or an entity. Nothing that exists is ever overwritten."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from scellis.entities.blobs import Content, chunks_of
from scellis.entities.errors import Place, ScellisError
from scellis.entities.files import replacing
from scellis.entities.json_schema import full_taxonomy
from scellis.entities.names import CORE, name_fault, owner_of, pack_name_fault, parse_ref, stem_of
from scellis.entities.roles.skeletons import skeleton_files
from scellis.entities.undoing import all_or_none
from scellis.entities.workspace_files import FOLDER
from scellis.project.config import CONFIG_FILE
from scellis.project.session import Session

_CONFIG = """\
[pack]
name = "{name}"
version = 1
summary = "The entities of {name}"
license = "LicenseRef-Proprietary"  # to let others use it, name a licence such as "MIT"
"""


class Created(Struct, frozen=True):
    pin: str  # of the entity, or of a workspace's Pack
    files: list[str]  # relative to the workspace


def init(folder: str | os.PathLike[str] = ".", name: str | None = None) -> Created:
    """Make a folder a workspace, whose Pack is `name`, or else `me/` and the folder's name."""
    root = Path(folder).resolve()
    if name is None:
        stem = re.sub(r"[^a-z0-9_]+", "-", root.name.lower()).strip("-")[:64]
        name = f"me/{'entities' if name_fault(stem) else stem}"
    if fault := pack_name_fault(name):
        message = f"{name!r} can't name a Pack: {fault}"
        raise ScellisError.of("input", message, "write it like ada/activations")
    if root.exists() and not root.is_dir():
        raise ScellisError.of("input", f"{root} is not a folder", "name a folder, or a new one")
    root.mkdir(parents=True, exist_ok=True)
    create(root, {CONFIG_FILE: _CONFIG.format(name=name).encode()}, "this is a workspace already")
    return Created(f"{name}@1", [CONFIG_FILE])


def new(session: Session, taxonomy: str, name: str) -> Created:
    taxonomy, name = full_taxonomy(taxonomy), free_name(session, name)
    folder = folder_for(session, [name])
    files = {f"{folder}/{file}": data for file, data in skeleton_files(taxonomy, name).items()}
    with creating(session, files, "choose another name, or move that file"):
        return Created(f"{name}@1", list(files))


def free_name(session: Session, given: str) -> str:
    """The id of a new entity, which neither the workspace nor its dependencies have."""
    name = full_name(given, session.snapshot.config.pack.name)
    if draft := session.snapshot.drafts.get(name):
        message = f"{name} is already defined"
        raise ScellisError.of("conflict", message, "choose another name", draft.written.place())
    if locked := next(
        (each for each in session.held.entries.values() if each.id == name and not each.is_local),
        None,
    ):
        message = f"{name} is already a dependency, from {locked.pack}"
        raise ScellisError.of("conflict", message, "choose another name")
    return name


def folder_for(session: Session, names: Sequence[str]) -> str:
    """Files are named after an id's last part, which another owner's entity may have too."""
    taken = set(map(stem_of, session.snapshot.authored.drafts))
    return FOLDER if taken.isdisjoint(map(stem_of, names)) else f"{FOLDER}/{owner_of(names[0])}"


def full_name(given: str, pack: str) -> str:
    if "/" not in given:
        if pack_name_fault(pack):
            message = f"{given!r} has no owner, and [pack] has no valid `name` to take one from"
            raise ScellisError.of("input", message, f"write it like user/OWNER/{given}")
        given = f"user/{pack.partition('/')[0]}/{given}"
    name, version = parse_ref(given)
    if owner_of(name) == CORE:
        raise ScellisError.of("input", f"{name} would shadow core", "name it user/<owner>/<name>")
    if version not in (None, 1):
        raise ScellisError.of("input", "a new entity has version 1", f"name it {name}")
    return name


@contextmanager
def creating(session: Session, files: Mapping[str, Content], hint: str) -> Iterator[None]:
    """Write all of the files, or none: they go again if the block raises."""
    root = session.snapshot.root
    with all_or_none(root, session.options.home, {root / k: v for k, v in files.items()}):
        create(root, files, hint)
        yield


def create(root: Path, files: Mapping[str, Content], hint: str) -> None:
    for name, data in files.items():
        try:
            with replacing(root / name, overwrite=False) as stream:
                stream.writelines(chunks_of(data))
        except FileExistsError:
            raise ScellisError.of("conflict", "it exists", hint, Place(name)) from None
