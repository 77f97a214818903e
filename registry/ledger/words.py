"""The tokens under which an entity is found, and the FTS5 expressions that find it. No I/O.

Entities and queries are cut into words by the same function, which keeps only letters, digits and
marks. So no text of a user's is ever query syntax, or one of the marked tokens below.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache

from scellis.entities.entity import as_called
from scellis.entities.names import stem_of
from scellis.entities.schema.records import Kernel, Op, Record, Runnable
from scellis.entities.trust import Effect

TOKENIZER = "porter ascii"  # English stems; whatever is not ASCII stays as `words` left it
TEXT_CHARACTERS = 4000  # of a summary with its description
PREFIXES = range(2, 17)
NO_EFFECT = "none"

_FACET, _IN_NAME = "\ue000", "\ue001"  # for private use, so in no word
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Burmese, Khmer
_ASCII_WORD = re.compile("[a-z0-9]+")
_LICENCE = re.compile(r"[^\s()]+")


def words(text: str) -> list[str]:
    """Without case and accents. In a script without spaces, each character is a token."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", text).casefold())
    plain = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", folded))
    return [word.strip() for word in "".join(map(_spaced, plain)).split("\n") if word]


@lru_cache(maxsize=8192)
def _spaced(character: str) -> str:
    if unicodedata.category(character)[0] not in "LNM":
        return "\n"
    alone = unicodedata.east_asian_width(character) == "W" or _UNSPACED.match(character)
    return f" {character} " if alone else character


def facet(name: str, value: str) -> str:
    """A filter is a token too, so FTS5 intersects it with the words. The 0 prevents stemming."""
    return f"{_FACET}{name}{value.lower().encode(errors='replace').hex()}0"


def tokens(record: Record, effects: tuple[Effect, ...], licence: str) -> str:
    """All but the tier, which can change."""
    named = words(record.name.removeprefix("user/"))
    starts = {word[:length] for word in named for length in (*PREFIXES, len(word))}
    text = words(f"{record.summary}\n{record.description}"[:TEXT_CHARACTERS])
    facets = (facet(name, value) for name, value in _facets(record, effects, licence))
    return " ".join([*text, *(_IN_NAME + each for each in sorted(starts)), *dict.fromkeys(facets)])


def _facets(record: Record, effects: tuple[Effect, ...], licence: str) -> Iterator[tuple[str, str]]:
    yield from (("name", record.name), ("name", stem_of(record.name)))
    parts = record.taxonomy.split(".")
    yield from (("taxonomy", ".".join(parts[: end + 1])) for end in range(len(parts)))
    yield from (("effect", each) for each in effects or [NO_EFFECT])
    named = _LICENCE.findall(licence.lower())
    yield from (("license", each) for each in named if each not in ("and", "or", "with"))
    yield "overridable", str(isinstance(record, Op))
    if isinstance(called := as_called(record), Runnable):
        ports = (*called.inputs, *called.outputs)
        yield from (("dtype", dtype) for port in ports for dtype in port.dtype or ())
    elif isinstance(record, Kernel) and record.when and record.when.dtype:
        yield "dtype", record.when.dtype


def expressions(text: str, filters: Mapping[str, str]) -> list[str]:
    """One for each rank, best first: the very name; all words in the name; all words anywhere."""
    narrowed = " AND ".join(f'"{facet(name, value)}"' for name, value in filters.items())
    if not text.strip():
        return [narrowed or f'"{facet("taxonomy", "webir")}"']
    if not (asked := list(dict.fromkeys(words(text)))):
        return []
    exact = f'"{facet("name", text.strip())}"'
    named = " AND ".join(f'"{_IN_NAME}{word}"' for word in asked)
    anywhere = " AND ".join(f'("{word}" OR "{_IN_NAME}{word}")' for word in asked)
    ranks = [exact, f"({named}) NOT {exact}", f"({anywhere}) NOT ({named})"]
    return [f"({each}) AND {narrowed}" if narrowed else each for each in ranks]
