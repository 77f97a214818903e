"""The stated limits. Input past one gets a `limit` refusal that names it."""

from scellis.entities.errors import Place, ScellisError

MIB = 1 << 20

RECORD_BYTES = 4 * MIB
RECORD_DEPTH = 64
SOURCE_BYTES = MIB
SOURCE_DEPTH = 200
LOCK_BYTES = 512 * MIB
PACK_BYTES = 2048 * MIB
PACK_FILES = 50_000
CLOSURE_ENTITIES = 100_000
CALL_DEPTH = 200
RUN_REQUEST_BYTES = 64 * MIB


def too_deep(at: Place, levels: int = SOURCE_DEPTH) -> ScellisError:
    message = f"it nests deeper than the limit of {levels} levels"
    return ScellisError.of("limit", message, "flatten it", at)
