"""A Pack as a zip file.

Its members are `envelope.json` (the signed manifest), `receipts.json`, and `blobs/<hex>` for each
entity's document and each file: all of those, once each, and nothing else. They are written in
that order, undated and uncompressed, so the same Pack gives the same bytes on every machine.
No member's name ever becomes a path. On its way to a registry, an archive leaves out the large
files that the registry has.
"""

import stat
import struct
import threading
import zlib
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, NoReturn, cast
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import msgspec

from scellis.entities import limits
from scellis.entities.blobs import Blob, Blobs, Content, chunks_of, size_of
from scellis.entities.digests import canonical, is_canonical, verified
from scellis.entities.entity import Entity, open_entity
from scellis.entities.errors import ScellisError
from scellis.packs.envelope import decode_envelope
from scellis.packs.manifest import open_manifest
from scellis.packs.pack import Pack
from scellis.proofs.receipts import Receipt

ENVELOPE = "envelope.json"
RECEIPTS = "receipts.json"
JSON_BYTES = 32 * limits.MIB  # for each member that is parsed
MAX_EXPANSION = 100  # unpacked bytes for each byte of an archive that someone else compressed

_CHUNK = limits.MIB
_DIRECTORY_ENTRY_BYTES = 256  # Ours take 116; other zip tools add a little.
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.
_RAISING = "split the Pack; or raise SCELLIS_PACK_{}, here and for the registry"
_HINT = "get the Pack again, or rebuild it with `scellis pack`"


class PackLimits(NamedTuple):
    size: int = limits.PACK_BYTES
    files: int = limits.PACK_FILES

    def check(self, *, size: int = 0, files: int = 0) -> None:
        if files > self.files:
            _past_limit(f"a Pack holds at most {self.files:,} files", _RAISING.format("FILES"))
        if size > self.size:
            message = f"a Pack holds at most {self.size // limits.MIB:,} MiB, unpacked"
            _past_limit(message, _RAISING.format("MIB"))

    def check_pack(self, pack: Pack) -> None:
        """A blob counts for each file that it is, since the gates parse it once for each."""
        self.check(files=len(pack.blobs))
        sizes = [pack.open(digest).size for _, digest in pack.files]
        self.check(size=sum(sizes))
        if max(sizes, default=0) > limits.FILE_BYTES:
            _past_limit(f"a file of a Pack has at most {limits.FILE_BYTES // limits.MIB:,} MiB")


STATED_LIMITS = PackLimits()


def write_pack(
    pack: Pack, stream: IO[bytes], most: PackLimits = STATED_LIMITS, without: Container[str] = ()
) -> None:
    """The files that it goes `without` count towards the limits too."""
    blobs = {digest: pack.open(digest) for digest in pack.blobs}
    members: dict[str, Content] = {
        ENVELOPE: msgspec.json.encode(pack.envelope),
        RECEIPTS: msgspec.json.encode(pack.receipts, order="deterministic"),
    }
    most.check(files=len(blobs), size=sum(map(size_of, [*members.values(), *blobs.values()])))
    members |= {_member_name(each): blob for each, blob in blobs.items() if each not in without}
    with ZipFile(stream, "w") as archive:
        for name, content in members.items():
            member = ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o100644 << 16  # Unix, a plain file
            member.file_size = size_of(content)
            with archive.open(member, "w") as written:
                written.writelines(chunks_of(content))


def read_pack(
    stream: IO[bytes],
    most: PackLimits = STATED_LIMITS,
    elsewhere: Callable[[str], Blob | None] = lambda _: None,
    passed: Callable[[Pack], bool] = lambda _: False,
) -> Pack:
    """Verify the signature and every member. `Pack.read` needs the stream to stay open.

    A file that the archive lacks may be `elsewhere`. It is verified only when it is read, so
    that a small request can't cause much work before its sender is known. So are all files of
    an archive that has `passed` this before.
    """
    archive = _Archive(stream, most)
    signed = open_manifest(decode_envelope(archive.json(ENVELOPE)))
    if canonical(signed.manifest) != signed.document or not is_canonical(signed.document):
        _damaged("its manifest is not canonical JSON")
    entities = {pin: archive.entity(pin, each) for pin, each in signed.manifest.entities.items()}
    fields = msgspec.structs.asdict(signed)
    left_out: dict[str, Blob] = {}
    read = Blobs(lambda digest: left_out.get(digest) or archive.blob(digest))
    pack = Pack(**fields, entities=entities, receipts=archive.receipts(), read=read)
    if unlisted := archive.members.keys() - {ENVELOPE, RECEIPTS, *map(_member_name, pack.blobs)}:
        _damaged(f"its manifest doesn't list {min(unlisted)!r:.100}")
    most.check(files=len(pack.blobs))  # before each is looked for
    for digest in pack.file_names:
        if _member_name(digest) not in archive.members:
            left_out[digest] = elsewhere(digest) or archive.blob(digest)  # which refuses it
    most.check_pack(pack)
    if passed(pack):
        return pack
    for digest, name in pack.file_names.items():
        if digest not in left_out:
            archive.blob(digest, f"{name!r:.200}").verify()
    return pack


class _Archive:
    """A zip file from anywhere, whose sizes were checked before anything is unpacked."""

    def __init__(self, stream: IO[bytes], most: PackLimits) -> None:
        self._stream, self._turn = stream, threading.Lock()
        packed = stream.seek(0, 2)
        with _reading():
            self._zip = ZipFile(cast("IO[bytes]", _BoundedReads(stream, most)))
        listed = self._zip.infolist()
        # zipfile stops at a member's declared size, so a false one unpacks to no more.
        size = sum(member.file_size for member in listed)
        most.check(size=size, files=len(listed) - len((ENVELOPE, RECEIPTS)))
        if size > max(MAX_EXPANSION * packed, _CHUNK):
            _past_limit(f"a Pack unpacks to at most {MAX_EXPANSION} times its size")
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in listed):
            _damaged("a member is neither stored nor deflated")  # Others unpack without a bound.
        for member in listed:
            if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
                _damaged(f"{member.orig_filename!r:.100} is a symbolic link or a special file")
        self.members = {member.orig_filename: member for member in listed}
        if len(self.members) < len(listed):
            _damaged("two members have the same name")

    def entity(self, pin: str, digest: str) -> Entity:
        document = verified(self.json(_member_name(digest)), digest, f"{pin!r:.200}", _HINT)
        entity = open_entity(document, digest)
        if entity.pin != pin:
            _damaged(f"it lists {entity.pin!r:.200} as {pin!r:.200}")
        return entity

    def receipts(self) -> tuple[Receipt, ...]:
        with _reading():
            return msgspec.json.decode(self.json(RECEIPTS), type=tuple[Receipt, ...])

    def blob(self, digest: str, shown: str = "a file") -> Blob:
        def refuse(found: str) -> ScellisError:
            return _invalid(f"{shown} should be {digest}, but is {found}")

        member = self.member(name := _member_name(digest))
        read_at = partial(self._read_at, member) if member.compress_type == ZIP_STORED else None
        return Blob(digest, member.file_size, partial(self._chunks, name), refuse, read_at)

    def json(self, name: str) -> bytes:
        if self.member(name).file_size > JSON_BYTES:
            _past_limit(f"a Pack's {name} has at most {JSON_BYTES:,} bytes")
        return b"".join(self._chunks(name))

    def _chunks(self, name: str) -> Iterator[bytes]:
        with _reading():
            with self._turn:
                member = self._zip.open(self.member(name))
            with member:
                while True:
                    with self._turn:
                        chunk = member.read(_CHUNK)
                    if not chunk:
                        return
                    yield chunk

    def _read_at(self, member: ZipInfo, offset: int, size: int) -> bytes:
        """zipfile's own `seek` reads all that lies before the place."""
        with _reading(), self._turn:
            self._stream.seek(member.header_offset)
            lengths = _LOCAL_HEADER.unpack(self._stream.read(_LOCAL_HEADER.size))
            self._stream.seek(sum(lengths) + offset, 1)
            return self._stream.read(size)

    def member(self, name: str) -> ZipInfo:
        return self.members.get(name) or _damaged(f"{name!r:.100} is missing")


class _BoundedReads:
    """zipfile takes in the whole directory with one read, before its entries can be counted."""

    def __init__(self, stream: IO[bytes], most: PackLimits) -> None:
        self._stream, self._most = stream, most

    def read(self, size: int = -1) -> bytes:
        if size > 2 * _CHUNK:
            self._most.check(files=size // _DIRECTORY_ENTRY_BYTES)
        return self._stream.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _reading() -> Iterator[None]:
    """Turn each way in which zipfile and the JSON parser fail into a refusal."""
    failures = (ValueError, RuntimeError, EOFError, OSError, OverflowError)
    try:
        yield
    except (BadZipFile, zlib.error, struct.error, *failures) as error:
        _damaged(str(error) or "it ends early")


def _member_name(digest: str) -> str:
    return "blobs/" + digest.removeprefix("sha256:")


def _invalid(reason: str) -> ScellisError:
    return ScellisError.of("integrity", f"not a valid Pack: {reason}", _HINT)


def _damaged(reason: str) -> NoReturn:
    raise _invalid(reason) from None


def _past_limit(limit: str, hint: str = "leave out large files, or split the Pack") -> NoReturn:
    raise ScellisError.of("limit", limit, hint)
