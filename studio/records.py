"""A workspace's records as they are written, whether or not they pass the check."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from posixpath import basename, dirname, join
from typing import Any, NamedTuple

from msgspec import Struct

from scellis.entities import limits
from scellis.entities.digests import canonical, digest_of, spell_floats
from scellis.entities.errors import ScellisError
from scellis.entities.json_schema import source_suffix
from scellis.entities.names import owner_of, parse_ref, stem_of
from scellis.entities.record_file import RecordFile
from scellis.entities.schema.struct import FieldPath
from scellis.entities.text import decode_text
from scellis.entities.workspace_files import FOLDER, WorkspaceFiles
from scellis.project.snapshot import Snapshot

Json = dict[str, Any]


class Listed(Struct, frozen=True):
    id: str
    version: int | None
    summary: str
    taxonomy: str
    file: str


class Stored(NamedTuple):
    """One record and its code, with the bytes that they were read from."""

    file: str
    path: FieldPath  # of the record in that file
    record: Json
    contents: dict[str, bytes]  # of that file and of each code file that exists

    @property
    def revision(self) -> str:
        return digest_of(canonical({name: digest_of(data) for name, data in self.contents.items()}))


class Records:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.files = WorkspaceFiles(snapshot.root, FOLDER, {})

    def listed(self) -> list[Listed]:
        found = (each for file, text in self._texts for each in _listed(file, text))
        return sorted(found, key=lambda each: each.id)

    def namesakes(self, stem: str) -> dict[str, str]:
        """The first file of each id that has this last part."""
        texts = [each for each in self._texts if stem in each[1]]
        found = (each for file, text in reversed(texts) for each in _listed(file, text))
        return {each.id: each.file for each in found if stem_of(each.id) == stem}

    def file_of(self, name: str) -> str | None:
        return self.namesakes(stem_of(name)).get(name)

    def stored(self, name: str) -> Stored | None:
        if (file := self.file_of(name)) is None:
            return None
        contents = {file: self.raw(file)}
        for path, record in records_in(decode_text(contents[file], file), file):
            if record.get("name") == name:
                code = (beside(file, each) for each in self.code_files(record, file))
                contents |= {each: self.raw(each) for each in code if each in self.files}
                return Stored(file, path, record, contents)
        return None

    def needs(self, code: str) -> bool:
        """Whether an entity has its code in this file, as another owner's namesake may."""
        namesakes = map(self.stored, self.namesakes(basename(code).partition(".")[0]))
        return any(code in each.contents for each in namesakes if each)

    def raw(self, name: str) -> bytes:
        self.files.text(name, limits.RECORD_BYTES)  # It refuses a link, and what isn't text.
        return self._snapshot.raw(name)

    def code_files(self, record: Json, file: str) -> list[str]:
        """The record's own code, then the WGSL of each listed kernel that has no record."""
        if (name := valid_id(record.get("name"))) is None:
            return []
        suffix = source_suffix(str(record.get("taxonomy")))
        if suffix == ".ref" and beside(file, f"{stem_of(name)}.ref.js") in self.files:
            suffix = ".ref.js"
        own = [stem_of(name) + suffix] if suffix and not record.get("graph") else []
        kernels = (each for each in _kernels(record) if owner_of(each) == owner_of(name))
        implied = [f"{stem_of(each)}.wgsl" for each in kernels if not self.file_of(each)]
        return list(dict.fromkeys(own + implied))

    @cached_property
    def _texts(self) -> list[tuple[str, str]]:
        texts = []
        for file in self.files.record_files():
            with suppress(ScellisError):  # The check reports it.
                texts.append((file, self.files.text(file, limits.RECORD_BYTES)))
        return texts


def records_in(text: str, file: str) -> Iterator[tuple[FieldPath, Json]]:
    for path, value in RecordFile(file, text).values:
        if isinstance(value, dict):
            yield path, spell_floats(value)


def beside(file: str, name: str) -> str:
    return join(dirname(file), name)


def valid_id(name: object) -> str | None:
    """`name`, if it is the id of a user's entity."""
    with suppress(ScellisError):
        if isinstance(name, str) and name.startswith("user/") and parse_ref(name).id == name:
            return name
    return None


def _kernels(record: Json) -> Iterator[str]:
    match record:
        case {"kernels": {"forward": list(listed)}}:
            ids = (each.get("id") for each in listed if isinstance(each, dict))
            yield from filter(None, map(valid_id, ids))


@lru_cache(maxsize=1 << 14)  # Every keystroke in the Studio asks again.
def _listed(file: str, text: str) -> list[Listed]:
    try:
        named = [each for _, each in records_in(text, file) if isinstance(each.get("name"), str)]
    except ScellisError:
        return []
    return [
        Listed(
            each["name"],
            version if isinstance(version := each.get("version"), int) else None,
            str(each.get("summary", "")),
            str(each.get("taxonomy", "")),
            file,
        )
        for each in named
    ]
