"""The names of a signature that have a value in each call, and those that a kernel is given."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from math import prod
from typing import Any, Literal, TypeVar

from scellis.entities.errors import ScellisError
from scellis.entities.grammar.lists import FORMS, Form, check_forms
from scellis.entities.grammar.sizes import names_in, parse_size
from scellis.entities.grammar.syntax import Term
from scellis.entities.schema.records import Runnable
from scellis.entities.schema.signature import MAX_LIST, NAME, Attr, Port

Known = Mapping[str, Form | Attr]
"""What each name is: a number, a list, or an attr whose choices are strings."""

Stored = Literal["u32", "i32", "f32"]

ABI_NAMES = ("outNumel", "batch")  # Every kernel is given these too.

_STORED: dict[str, Stored] = {"int": "i32", "float": "f32", "bool": "u32"}
_RECORDS_KEPT = 256
_T = TypeVar("_T")


def _remembered(function: Callable[[Runnable], list[_T]]) -> Callable[[Runnable], list[_T]]:
    """Every launch asks. Records can't be hashed, and one that is held keeps its `id`."""
    known: dict[int, tuple[Runnable, list[_T]]] = {}

    @wraps(function)
    def remembering(record: Runnable) -> list[_T]:
        if (found := known.get(id(record))) is None:
            if len(known) >= _RECORDS_KEPT:
                known.clear()
            found = known[id(record)] = record, function(record)
        return list(found[1])

    return remembering


def symbols_in(record: Runnable, ports: Iterable[Port]) -> dict[str, Form]:
    """The symbols that these ports give a value."""
    found: dict[str, Form] = {}
    for port in ports:
        found |= {size: "int" for size in port.sizes if isinstance(size, str)}
        found |= dict.fromkeys(port.lists, "list")
    taken = {attr.name for attr in record.attrs} | record.let.keys()
    return {
        name: form for name, form in found.items() if NAME.fullmatch(name) and name not in taken
    }


def symbols_of(record: Runnable) -> set[str]:
    """The shape symbols that the inputs give."""
    return set(symbols_in(record, record.inputs))


def known_names(record: Runnable, *, optional: bool = True) -> dict[str, Form | Attr]:
    """What an integer expression may use. A `let` that the check refuses counts as a number."""
    known: dict[str, Form | Attr] = dict(symbols_in(record, record.inputs))
    for attr in record.attrs:
        if attr.type in {"int", "bool", "ints"}:
            known[attr.name] = "list" if attr.type == "ints" else "int"
        elif attr.is_choice:
            known[attr.name] = attr
    for name in let_order(record):
        try:
            known[name] = form_of(record.let[name], known)
        except (ScellisError, KeyError):
            known[name] = "int"
    if optional:
        return known
    required = symbols_in(record, (port for port in record.inputs if not port.optional))
    absent = symbols_of(record) - required.keys()
    return {name: form for name, form in known.items() if name not in absent}


@_remembered
def let_order(record: Runnable) -> list[str]:
    """Each `let` after those that it uses. Those that need themselves are left out."""
    waiting = {name: _uses(text) & record.let.keys() for name, text in record.let.items()}
    order: list[str] = []
    while ready := sorted(name for name, uses in waiting.items() if uses.isdisjoint(waiting)):
        order += ready
        waiting = {name: uses for name, uses in waiting.items() if name not in ready}
    return order


def form_of(size: int | str, known: Known) -> Form:
    """Whether an integer expression is a number or a list; a refusal if it is neither."""
    terms = parse_size(size)
    forms: list[Form | Attr | Term] = []
    for term in terms:
        if term.text == "default" and term.args and terms[term.args[0]].form != "name":
            raise ScellisError.of("record", "`default` takes an attr's name, then a list")
        forms.append(_form(term, [forms[arg] for arg in term.args], known))
    return _numeric(forms[-1])


def choice_position(attr: Attr, choice: str) -> int:
    if choice not in (choices := attr.choices or ()):
        hint = f"its choices are: {', '.join(map(repr, choices)):.200}"
        raise ScellisError.of("record", f"{attr.name!r} is never {choice!r:.60}", hint)
    return choices.index(choice)


@_remembered
def lists_of(record: Runnable) -> list[str]:
    """The lists whose elements a reference or kernel sees: all but the sides of an axis."""
    hidden = {name for port in record.inputs if port.divider for name in port.lists}
    known = known_names(record)
    return sorted(name for name in known.keys() - hidden if known[name] == "list")


def flat_names(record: Runnable) -> list[str]:
    """The symbols, and the lists that stand in a shape, each for the product of its elements."""
    ports = (*record.inputs, *record.outputs)
    return sorted(symbols_of(record).union(*(port.lists for port in ports)))


@_remembered
def params_of(record: Runnable) -> list[tuple[str, Stored]]:
    """What a kernel is given besides `outNumel` and `batch`, in order."""
    known = known_names(record)
    fields: list[tuple[str, Stored]] = [(name, "u32") for name in flat_names(record)]
    fields += [(attr.name, _STORED[attr.type]) for attr in record.attrs if attr.is_numeric]
    fields += [(name, "i32") for name in sorted(record.let) if known.get(name) == "int"]
    fields += [(attr.name, "u32") for attr in record.attrs if attr.is_choice]
    for name in lists_of(record):
        fields += [(f"{name}_{part}", "i32") for part in ("len", *range(MAX_LIST))]
    return fields


def param_values(record: Runnable, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `params_of` that a call has, from its attrs, symbols and lists. The rest are 0."""
    params = {name: value for name, value in values.items() if isinstance(value, int | float)}
    for attr in record.attrs:
        if attr.is_choice:
            params[attr.name] = choice_position(attr, values[attr.name])
    for name, items in values.items():
        if isinstance(items, tuple):
            params |= {name: prod(items), f"{name}_len": len(items)}
            params |= {f"{name}_{at}": item for at, item in enumerate(items)}
    return params


def _uses(text: str) -> set[str]:
    try:
        return set(names_in(text))
    except ScellisError:
        return set()


def _form(term: Term, args: list[Form | Attr | Term], known: Known) -> Form | Attr | Term:
    if term.form in {"name", "string"}:
        return known[term.text] if term.form == "name" else term
    if term.text in {"==", "!="} and {type(arg) for arg in args} == {Attr, Term}:
        attr, choice = args if isinstance(args[0], Attr) else args[::-1]
        assert isinstance(attr, Attr)
        assert isinstance(choice, Term)
        choice_position(attr, choice.text)
        return "int"
    forms = list(map(_numeric, args))
    if term.form == "index" and known[term.text] != "list":
        raise ScellisError.of("record", f"{term.text!r} is no list, so it has no elements")
    if term.form == "call" and term.text == "default" and forms != ["list", "list"]:
        raise ScellisError.of("record", "`default` takes an attr's name, then a list")
    if term.form == "call" and term.text in FORMS:
        check_forms(term.text, forms)
        return forms[-1] if (result := FORMS[term.text][1]) == "any" else result
    return "list" if term.form == "list" or "list" in forms else "int"


def _numeric(form: Form | Attr | Term) -> Form:
    if isinstance(form, Attr | Term):
        raise lone_string()
    return form


def lone_string() -> ScellisError:
    message = "a string can only be compared with an attr that has it among its `choices`"
    return ScellisError.of("record", message, 'write mode == "edge"')
