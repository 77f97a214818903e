"""What a client and a registry say to each other.

The answer to a `Query` is a stream of parts, each a 4-byte big-endian length and that many bytes.
The first part is an `Answer` in MessagePack, which carries signed bytes as they are. Each later
part is one file, in the order of `files_to_send`. No part of an answer is taken on trust, so it
states nothing that the client can work out: no digests, and not which version is the newest.
"""

from collections.abc import Iterable
from typing import IO, Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from scellis.entities import limits
from scellis.entities.digests import Digest
from scellis.entities.errors import Problem, ScellisError

CLOSURES_PATH = "/v1/closures"
LOG_PATH = "/v1/log"
YANKS_PATH = "/v1/yanks"
PACKS_PATH = "/v1/packs"
LACKING_PATH = "/v1/lacking"
ANSWER_TYPE = "application/vnd.scellis.closures.v1"
LOG_TYPE = "application/vnd.scellis.log.v1"
ANSWER_BYTES = 1024 * limits.MIB
QUERY_BYTES = 64 * limits.MIB
LENGTH_BYTES = 4
DEFERRED = b"\xff" * LENGTH_BYTES  # in place of a file's length and content
REVIEW_SECONDS = 1800  # for the proofs of one Pack, and for a client to wait for them

T = TypeVar("T")
# An empty item takes two bytes to send, and several times that to hold.
_FEW = Meta(max_length=20 * limits.CLOSURE_ENTITIES)
_Items = Annotated[list[bytes], _FEW]


class Query(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Asks for the closures of `refs`, with their files if `files`, and for single `blobs`."""

    refs: Annotated[list[str], Meta(max_length=2 * limits.CLOSURE_ENTITIES)] = []
    files: bool = False
    blobs: list[Digest] = []
    since: Annotated[int, Meta(ge=0)] = 0  # the size of the log when the client last saw it
    before: Annotated[int, Meta(ge=0, le=2**62)] | None = None  # an id prefers what is this old
    packs: list[str] = []  # Packs whose events are wanted too
    owners: list[str] = []  # folded; their keys' events are wanted too
    defer: bool = False  # to leave out large files unless `blobs` names them


class LogQuery(Struct, forbid_unknown_fields=True):
    """Asks for the leaves up to `size`, each as a part. A manifest of `owners` follows its leaf."""

    size: Annotated[int, Meta(ge=0)]
    owners: set[str] = set()  # folded
    start: Annotated[int, Meta(ge=0, le=2**62)] = 0


class LargeFiles(Struct, forbid_unknown_fields=True):
    """Those of a Pack, as a question; those that the registry lacks, as its answer."""

    digests: list[Digest]


class Evidence(Struct, array_like=True, forbid_unknown_fields=True):
    """All that it takes to verify some releases, given their documents. Clients keep it."""

    format: Literal[1]
    key: str
    checkpoint: bytes
    positions: Annotated[list[int], _FEW]  # ascending
    events: _Items  # the leaves at those positions
    inclusion: _Items
    manifests: _Items  # one for each publish event
    copies: _Items = []  # the upstream's evidence for each copy event


class Answer(Struct, array_like=True, forbid_unknown_fields=True):
    evidence: bytes  # an encoded `Evidence`
    consistency: _Items  # from the query's `since`
    documents: Annotated[list[bytes], Meta(max_length=limits.CLOSURE_ENTITIES)]
    # By pin: why no new lock may take it for now. It is not in the log, and can only withhold.
    holds: Annotated[dict[str, str], Meta(max_length=limits.CLOSURE_ENTITIES)] = {}


class Accepted(Struct):
    """The answer to a publish, once it is durable."""

    pack: str
    digest: str
    created: bool  # False if the registry had this very Pack


class Review(Struct):
    """How far the registry is with its own run of a Pack's proofs."""

    pack: str
    pending: bool
    notes: dict[str, str]  # by pin: why an entity with proofs is not `verified`


class Refusal(Struct):
    errors: list[Problem]


def decode_request(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        message = f"the request's body is not as expected: {error!s:.300}"
        raise ScellisError.of("input", message, "/openapi.json describes it") from None


def part(data: bytes) -> bytes:
    return length(len(data)) + data


def length(size: int) -> bytes:
    return size.to_bytes(LENGTH_BYTES, "big")


def read_part(stream: IO[bytes], most: int) -> bytes:
    return read_exactly(stream, size_in(read_exactly(stream, LENGTH_BYTES), most))


def size_in(prefix: bytes, most: int) -> int:
    if (size := int.from_bytes(prefix, "big")) > most:
        raise ScellisError.of("integrity", f"a part claims {size:,} bytes; the most is {most:,}")
    return size


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ScellisError.of("integrity", "the answer ends early")
    return data


def files_to_send(query: Query, files_of_documents: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*(files_of_documents if query.files else ()), *query.blobs]))
