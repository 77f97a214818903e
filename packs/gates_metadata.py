"""The metadata gate: the Pack is described, holds only its owner's work, and is safe to unpack."""

import re
import unicodedata
from collections.abc import Iterator

from scellis.entities.digests import noncharacter_in
from scellis.entities.errors import Problem
from scellis.entities.names import MAX_VERSION, pack_name_fault
from scellis.packs.keys import holds_private_key
from scellis.packs.manifest import Manifest
from scellis.packs.meta import PackMeta
from scellis.packs.pack import Pack

SUMMARY_CHARACTERS = 300
NAME_BYTES = 255

EXTRA_NAME = re.compile(r"(readme|licen[cs]e)([.-][a-z0-9.-]{1,32})?", re.IGNORECASE | re.ASCII)
# Parts of a path that some file system refuses, or takes for something else.
_UNSAFE_PART = re.compile(
    r'\A\Z|[\\:*?"<>|]|[. ]\Z|\A\.git\Z|\A(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)', re.IGNORECASE
)


def field_problems(meta: PackMeta) -> Iterator[Problem]:
    for field, fault in _field_faults(meta):
        hint = f"set `{field}` under [pack] in scellis.toml"
        yield Problem("gate", f"the Pack's `{field}` {fault}", hint=hint)


def content_problems(pack: Pack) -> Iterator[Problem]:
    yield from _entity_problems(pack.manifest)
    yield from _name_problems(pack)
    for holder in _key_holders(pack):
        yield Problem("gate", f"{holder} holds a private key", hint="take it out of the Pack")


def _key_holders(pack: Pack) -> Iterator[str]:
    for digest, name in pack.file_names.items():
        if holds_private_key(pack.open(digest).chunks()):
            yield repr(name)
    documents = {f"the record of {pin}": each.document for pin, each in pack.entities.items()}
    for holder, document in {**documents, "the manifest": pack.document}.items():
        if holds_private_key([document.replace(b'\\"', b'"')]):  # as a JSON string has it
            yield holder


def _field_faults(meta: PackMeta) -> Iterator[tuple[str, str]]:
    if not meta.name:
        yield "name", "is missing"
    elif fault := pack_name_fault(meta.name):
        yield "name", f"is wrong: {fault}"
    if not 1 <= meta.version <= MAX_VERSION:
        yield "version", f"is missing, or not an integer from 1 to {MAX_VERSION}"
    if not meta.summary.strip():
        yield "summary", "is missing"
    elif len(meta.summary) > SUMMARY_CHARACTERS or _has_controls(meta.summary):
        yield "summary", f"must be one line of at most {SUMMARY_CHARACTERS} characters"
    elif found := noncharacter_in(meta.summary):
        yield "summary", f"has {found}, which is no character"


def _entity_problems(manifest: Manifest) -> Iterator[Problem]:
    if not manifest.entities:
        yield Problem("gate", "the Pack holds no entity", hint="add a record under entities/")
    if pack_name_fault(manifest.name):
        return
    for pin in manifest.entities:
        if not manifest.may_hold(pin):
            message = f"{manifest.name} can't hold {pin}, which belongs to another owner"
            yield Problem("gate", message, hint=f"name it user/{manifest.owner}/<name>")


def _name_problems(pack: Pack) -> Iterator[Problem]:
    for name in pack.manifest.extras:
        if not EXTRA_NAME.fullmatch(name):
            message = f"{name!r:.200} belongs to no entity, and is neither a README nor a LICENSE"
            yield Problem("gate", message, hint="list it under an entity's `files`")
    names = dict.fromkeys(name for name, _ in pack.files)
    paths = dict(names)  # with their folders
    for name in names:
        if _is_safe(name):
            paths |= {name[:end]: None for end, each in enumerate(name) if each == "/"}
        else:
            hint = "use a path below the record's folder that is valid on Windows too"
            yield Problem("gate", f"{name!r:.200} is not a safe relative path", hint=hint)
    spellings: dict[str, str] = {}
    for name in paths:
        folded = unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
        if (twin := spellings.setdefault(folded, name)) != name:
            message = f"{twin!r:.200} and {name!r:.200} differ only in case or Unicode form"
            yield Problem("gate", message, hint="rename one of them")


def _is_safe(name: str) -> bool:
    if _has_controls(name) or len(name.encode()) > NAME_BYTES:
        return False
    return not any(map(_UNSAFE_PART.search, name.split("/")))


def _has_controls(text: str) -> bool:
    return any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in text)
