"""SHA-256 digests, and the canonical JSON (RFC 8785) that is hashed."""

import hashlib
import math
from typing import Annotated, Any

import msgspec

from scellis.entities.errors import ScellisError

Digest = Annotated[str, msgspec.Meta(pattern=r"^sha256:[0-9a-f]{64}\Z")]

LARGEST_EXACT_INTEGER = 2**53 - 1

# JSON has no number for these floats, and RFC 8785 (appendix D) has such numbers go as strings.
SPELLED_FLOATS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf, "-0": -0.0}
_SPELLINGS = {repr(number): text for text, number in SPELLED_FLOATS.items()}
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_LONG_NUMBER = b"0" * len(str(LARGEST_EXACT_INTEGER))
_SORTING = msgspec.json.Encoder(order="deterministic")


def digest_of(data: bytes | memoryview) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def verified(data: bytes, digest: str, what: str, hint: str | None = None) -> bytes:
    """Return `data` if it has `digest`, else refuse."""
    if (found := digest_of(data)) != digest:
        raise ScellisError.of("integrity", f"{what} should be {digest}, but is {found}", hint)
    return data


def canonical(value: object) -> bytes:
    """RFC 8785 bytes of JSON values and msgspec structs."""
    if _is_plain(builtins := msgspec.to_builtins(value)):
        return _SORTING.encode(builtins)
    import rfc8785

    return rfc8785.dumps(spell_floats(builtins))


def is_canonical(data: bytes) -> bool:
    """Whether this is I-JSON in RFC 8785's form, which no two parsers read differently."""
    try:
        return canonical(msgspec.json.decode(data)) == data and not noncharacter_in(data.decode())
    except (ValueError, RecursionError):
        return False


def noncharacter_in(text: str) -> str | None:
    """The name of a code point that Unicode keeps out of interchange, and I-JSON forbids."""
    if text.isascii():
        return None
    found = [at for at in map(ord, set(text)) if 0xFDD0 <= at <= 0xFDEF or at & 0xFFFE == 0xFFFE]
    return f"U+{min(found):04X}" if found else None


def _is_plain(value: Any) -> bool:
    """Whether sorted, compact JSON is RFC 8785 already. The two differ only in how they write
    floats, and in how they order keys outside ASCII."""
    pending = [value]
    for each in pending:
        if (kind := type(each)) is dict:
            if not "".join(each).isascii():
                return False
            pending += each.values()
        elif kind is list or kind is tuple:
            pending += each
        elif kind is float or (kind is int and abs(each) > LARGEST_EXACT_INTEGER):
            return False
    return True


def may_hide_floats(data: bytes) -> bool:
    """Whether this JSON has digits enough in a row for `restore_floats` to find anything."""
    return _LONG_NUMBER in data.translate(_DIGITS_AS_ZEROS)


def restore_floats(value: Any) -> Any:
    """RFC 8785 and browsers write floats from 2**53 up to 1e21 as bare digits, which Python reads
    as ints. Any other large int stays, to be refused rather than rounded."""
    if isinstance(value, int) and LARGEST_EXACT_INTEGER < abs(value) < 10**21:
        return float(value) if canonical(float(value)) == b"%d" % value else value
    if isinstance(value, dict):
        return {key: restore_floats(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [restore_floats(each) for each in value]
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **restore_floats(msgspec.structs.asdict(value)))
    return value


def spell_floats(value: Any) -> Any:
    if isinstance(value, float):
        return _SPELLINGS.get(repr(value), value)
    if isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER:
        return restore_floats(value)  # One that is no float's digits stays, and is refused.
    if isinstance(value, dict):
        return {key: spell_floats(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [spell_floats(each) for each in value]
    return value
