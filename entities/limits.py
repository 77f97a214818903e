"""The stated limits. Input past one gets a `limit` refusal that names it."""

import os
import re

from scellis.entities.errors import Place, ScellisError

MIB = 1 << 20


def _raised(variable: str, stated: int) -> int:
    given = os.environ.get(variable, "")
    return max(stated, int(given)) if re.fullmatch("[0-9]{1,9}", given) else stated


RECORD_BYTES = 4 * MIB
DOCUMENT_BYTES = 2 * RECORD_BYTES  # a record as JSON, with the digests of its files and uses
RECORD_DEPTH = 64
SOURCE_BYTES = MIB
SOURCE_DEPTH = 200
LOCK_BYTES = 512 * MIB
FILE_BYTES = 2048 * MIB  # in a Pack of any size: a length on the wire has four bytes
# They bound what a registry can make this machine store, so its user raises them, not a registry.
PACK_BYTES = _raised("SCELLIS_PACK_MIB", 2048) * MIB
PACK_FILES = _raised("SCELLIS_PACK_FILES", 50_000)
CLOSURE_ENTITIES = 100_000
CALL_DEPTH = 200
RUN_REQUEST_BYTES = 64 * MIB


def check_closure(entities: int) -> None:
    if entities > CLOSURE_ENTITIES:
        message = f"a closure holds at most {CLOSURE_ENTITIES:,} entities"
        raise ScellisError.of("limit", message, "use fewer, or split the workspace")


def too_deep(at: Place, levels: int = SOURCE_DEPTH) -> ScellisError:
    message = f"it nests deeper than the limit of {levels} levels"
    return ScellisError.of("limit", message, "flatten it", at)
