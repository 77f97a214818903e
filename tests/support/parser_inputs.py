"""A fuzzer's input is a few named files, each after a line `-- NAME --`. This mutates them."""

import json
import re
from itertools import accumulate, chain, pairwise

from scellis.entities.errors import ScellisError
from scellis.entities.grammar.formula import ARITY
from scellis.entities.grammar.lists import FORMS
from scellis.entities.yaml.values import parse_yaml

_HEADER = re.compile(rb"\n-- (\w[\w.@-]{0,80}) --\n")
_TOKEN = re.compile(rb"\{\{[^{}]*\}\}|\w+|\s+|.", re.DOTALL)
_WORD = re.compile(rb"[A-Za-z]\w*")

# What parsers tend to get wrong, beside the tokens that a target's seeds hold.
_SPACED = r"""0 1 -1 2 3 33 65 0.5 -0.0 1e-400 1e400 1e38 4294967296 2147483647 2147483648 0x 0xff
    9007199254740993 9223372036854775808 18446744073709551616 0x1p9999 1_0 00 .nan .inf NaN
    Infinity null true ( ) [ ] { } < > , ; : . ... * ** / // % - + = == << >> ! ' " ` ${ $ @ #
    \ \u0000 \ud800 \U0011ffff &a *a <<: --- /* */ <!-- ../ é ² ٣ İ 😀"""
WORDS = [
    *_SPACED.encode().split(),
    *(each.encode() for each in "\0\t\n\r\v\x1b\x85\xa0\u2028\ufeff "),
    *(b"\xff", b"\xed\xa0\x80", b"9" * 400, b"9" * 5000),
]
_ATOMS = b'0 1 -1 2 16 0.5 2147483647 4294967295 1e39 1e999 nan true [] [0] "edge"'.split()
_ARITIES = ARITY | {name: len(takes) for name, (takes, _) in FORMS.items()}
_ARITIES |= {"like": 2, "default": 2, "given": 1, "clamp": 3}
_CALLS = [
    (f"{name}({', '.join('_' * count)})" if name.isalnum() else f"(_ {name} _)").encode()
    for name, count in _ARITIES.items()
]
_FORMS = [b"[_, _]", b"_[_]", b"_[..., _]", b"(-_)", b"(_ and _)", b"(_ ** _)", b"where(_, _, _)"]
_FORMS += [b"sum[_](_)", b"max[k < _](_)", b"prod[k < 2](_ + k)", b"(let k = _ in _ * k)"]
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 33, 0.5, -0.0, 1e300, 2**31 - 1, 2**31, 2**53 - 1, 2**64),
    *("", " ", "NaN", "Infinity", "...", "*", "$", "@", "é", "²", "\0", "\n", "x" * 300),
    *([], {}, [[]], [None], [""], [0, 0], {"": None}),
]


def bundle(files):
    return b"".join(b"\n-- %b --\n%b" % (name.encode(), data) for name, data in files.items())


def unbundle(data):
    _, *parts = _HEADER.split(data)
    return dict(zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True))


def as_json(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


class Mutator:
    """Changes one of the files that `focus` matches: its tokens, or its values if it has some."""

    def __init__(self, seeds, focus):
        self._focus = re.compile(focus)
        self._tokens, self._fields = {}, {}  # by a file's suffix; by a mapping's key
        for name, data in chain.from_iterable(seed.items() for seed in seeds):
            if self._focus.search(name):
                self._tokens.setdefault(_suffix(name), []).append(_TOKEN.findall(data) or [b""])
                for holder, key in _places(_values(name, data) or []):
                    self._fields.setdefault(_label(key), []).append(json.dumps(holder[key]))

    def mutated(self, files, rng, of_bytes=None):
        """`of_bytes` is libFuzzer's own mutation."""
        name, choice = self._pick(files, rng), rng.random()
        data = files[name]
        if of_bytes and choice < 0.25:
            data = of_bytes(data)
        elif choice > 0.5 and (values := _values(name, data)):
            for _ in range(rng.choice([1, 1, 2, 3])):
                self._change_value(values, name, rng)
            data = as_json(values[0])
        else:
            data = self._with_other_tokens(data, name, rng)
        return files | {name: data}

    def stretcher(self, files, rng):
        """A function that repeats parts of one file until it has about that size."""
        name = self._pick(files, rng)
        data = self.mutated({name: files[name]}, rng)[name] if rng.random() < 0.3 else files[name]
        values = _values(name, data) if rng.random() < 0.8 else None
        stretched = _more_items(values, rng) if values else _more_tokens(data, rng)
        return lambda size: files | {name: stretched(size)}

    def _pick(self, files, rng):
        return rng.choice([name for name in files if self._focus.search(name)] or list(files))

    def _with_other_tokens(self, data, name, rng):
        tokens = _TOKEN.findall(data)
        words = [at for at, each in enumerate(tokens) if each[:1].isalnum()]
        if words and rng.random() < 0.3:
            own = [tokens[at] for at in words]
            tokens[rng.choice(words)] = _expression(own, rng, rng.choice([1, 1, 2]))
            return b"".join(tokens)
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            at = rng.randrange(len(tokens) + 1)
            donor = rng.choice([tokens, rng.choice(self._tokens.get(_suffix(name), [tokens]))])
            alike = [each for each in donor if _kind(each) == _kind(b"".join(tokens[at : at + 1]))]
            if alike and rng.random() < 0.4:
                tokens[at : at + 1] = [rng.choice(alike)]
                continue
            start = rng.randrange(len(donor) + 1)
            run = donor[start : start + rng.choice([1, 3, 6, 20])]
            new = rng.choice([[], [rng.choice(WORDS)], [rng.choice(WORDS)], run, run])
            tokens[at : at + rng.choice([0, 1, 1, len(new)])] = new
        return b"".join(tokens)

    def _change_value(self, values, name, rng):
        places = list(_places(values))
        holder, key = rng.choice(places)
        value, choice = holder[key], rng.random()
        if isinstance(value, str) and choice < 0.4:
            changed = self._with_other_tokens(value.encode(), name, rng)
            holder[key] = changed.decode(errors="replace")
        elif isinstance(value, dict) and choice < 0.7 and self._fields:
            label = rng.choice(list(self._fields))
            value[label] = json.loads(rng.choice(self._fields[label]))
        elif isinstance(value, list) and value and choice < 0.4:
            value.insert(rng.randrange(len(value)), json.loads(json.dumps(rng.choice(value))))
        elif holder is not values and rng.random() < 0.2:
            del holder[key]
        elif rng.random() < 0.6 and _label(key) in self._fields:
            holder[key] = json.loads(rng.choice(self._fields[_label(key)]))
        else:
            holder[key] = json.loads(json.dumps(rng.choice(VALUES)))


def _expression(words, rng, depth):
    """Well formed in the grammars, and often in JavaScript and WGSL, but of any types."""
    if not depth:
        return rng.choice(words if rng.random() < 0.7 else _ATOMS)
    form = rng.choice(_CALLS if rng.random() < 0.5 else _FORMS)
    return re.sub(b"_", lambda _: _expression(words, rng, rng.randrange(depth)), form)


def _more_tokens(data, rng):
    """Repeats one run of tokens or lines, or nests the text between two runs."""
    tokens = _TOKEN.findall(data) if rng.random() < 0.7 else data.splitlines(keepends=True)
    cuts = [*accumulate(rng.choices([1, 1, 2, 3, 5, 8], k=3), initial=rng.randint(0, len(tokens)))]
    ends = pairwise([0, *cuts, None])
    head, opener, middle, closer, tail = (b"".join(tokens[a:b]) for a, b in ends)
    if rng.random() < 0.25:
        opener = b"".join(rng.choices(WORDS, k=rng.choice([1, 2])))
    if rng.random() < 0.7:
        middle, closer = middle + closer, b""
    copy = _copier(opener, _WORD.findall(opener), rng)

    def stretched(size):
        count = size // max(len(opener + closer), 1)
        return head + b"".join(map(copy, range(count))) + middle + closer * count + tail

    return stretched


def _more_items(values, rng):
    """Repeats an item in each of a few lists or mappings."""
    places = list(_places(values))[1:]
    copiers = {}
    for number, (holder, key) in enumerate(rng.sample(places, min(len(places), 2))):
        item = as_json({key: holder[key]} if isinstance(holder, dict) else [holder[key]])[1:-1]
        if isinstance(holder, dict):
            holder[f"<{number}>"] = None
        else:
            holder.insert(key, f"<{number}>")
        mark = b'"<%d>"' % number + b":null" * isinstance(holder, dict)
        words = re.findall(rb'^"(\w+)":|"([A-Za-z]\w*)"(?!:)', item)
        copiers[mark] = item, _copier(item, [b"".join(each) for each in words], rng)
        if rng.random() < 0.6:
            break

    def stretched(size):
        data = as_json(values[0])
        for mark, (item, copy) in copiers.items():
            data = data.replace(mark, b",".join(map(copy, range(size // (len(item) + 4) + 1))))
        return data

    return stretched


def _copier(text, words, rng):
    """Numbering some words in each copy gets past the refusal of a name that is there twice."""
    chosen = set(rng.sample(words, min(len(words), rng.choice([0, 1, 1, 2]))))
    return lambda number: _WORD.sub(lambda m: m[0] + b"%d" % number * (m[0] in chosen), text)


def _suffix(name):
    return name.rpartition(".")[2]


def _kind(token):
    return token[:1].isalpha(), token[:1].isdigit(), token.isspace()


def _label(key):
    return key if isinstance(key, str) else ""


def _values(name, data):
    """A list that holds the value of a YAML or JSON file."""
    try:
        if name.endswith((".yaml", ".json")):
            return json.loads(json.dumps(parse_yaml(data.decode(), name).documents[:1]))
    except (ScellisError, ValueError):
        pass
    return None


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
