"""Gives a reference its meaning: resolves names against the op's record, and infers ranges."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scellis.entities.errors import Place, ScellisError
from scellis.entities.grammar.formula import KINDS, REDUCTIONS, Formula, Kind, Node
from scellis.entities.grammar.lists import joined
from scellis.entities.grammar.parameters import (
    known_names,
    params_of,
)
from scellis.entities.grammar.reference_functions import Functions
from scellis.entities.grammar.reference_lists import Lengths, Made, NodeLists, numbers, one_number
from scellis.entities.grammar.sizes import parse_size
from scellis.entities.grammar.syntax import Term, number_of, parse
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import BATCH, DType, Port

PARAM = "_p"  # With a field of `Params` after it, this is how a printed formula names a `param`.

_CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan, "true": 1, "false": 0}
_ATTR_KINDS: dict[str, Kind] = {"int": "i32", "float": "float", "bool": "bool"}


class Output(NamedTuple):
    value: int
    indices: dict[str, int]  # each index after "...", with its extent


class Reference:
    """An op's reference for one choice of dtypes and of its lists' lengths.

    An input without a dtype is absent. Without `lengths` it serves only to be checked.
    """

    def __init__(
        self,
        op: Op,
        text: str,
        dtypes: Mapping[str, DType],
        file: str | None = None,
        lengths: Lengths | None = None,
    ) -> None:
        self.op, self.dtypes = op, dtypes
        self.formula = Formula()
        self.outputs: dict[str, Output] = {}
        self.places: dict[int, Place] = {}  # where each index and each read first stands
        self.inputs = {port.name: port for port in op.inputs}
        self._targets = {port.name: port for port in op.outputs}
        self._attrs = {attr.name: attr for attr in op.attrs}
        self._symbols = known_names(op)
        self._lists = NodeLists(self.formula, op, lengths)
        self._functions = Functions(self.formula, self._lists, self.build)
        self._sizes: dict[int | str, int] = {}
        self.build(parse(text, "reference", file), {})
        for name in self._targets:
            if name not in self.outputs:
                raise _refusal(f"the reference never assigns {name!r}", Place(file, 1), "out = …")

    def build(
        self,
        terms: Sequence[Term],
        names: Mapping[str, int],
        derive: Callable[[Term, list[int]], int] | None = None,
    ) -> int:
        """Add the terms to the formula, and return the last one's node."""
        heads = _heads(terms)
        scopes: dict[str, list[Made]] = {name: [number] for name, number in names.items()}
        products = self._lists.products(terms)
        made: list[Made] = []
        for position, term in enumerate(terms):
            args = [made[arg] for arg in term.args]
            try:
                if position in heads or position in products:
                    number = products.get(position, -1)
                elif term.form == "derivative" and derive:
                    number = derive(term, args)
                else:
                    number = self._node(term, args, terms, made, scopes)
            except ScellisError as error:
                raise _placed(error, term.at) from None
            made.append(number)
        return one_number(made[-1]) if made and terms[-1].form != "binding" else -1

    def size(self, size: int | str) -> int:
        if size not in self._sizes:
            terms = [t._replace(text="//") if t.text == "/" else t for t in parse_size(size)]
            self._sizes[size] = self.formula.cast(self.build(terms, {}), "i32")
        return self._sizes[size]

    def read(self, port: Port, at: list[int]) -> int:
        sizes = [self.size(size) for size in port.sizes]
        kind = KINDS[self.dtypes[port.name]] if port.name in self.dtypes else "i32"
        return self.formula.read(port.name, kind, at, sizes, port.batched)

    def check_bound(self, value: int, indices: Mapping[str, int]) -> None:
        """Refuse a value that varies with anything but these indices."""
        for name, sizes in self.formula.free[value].items():
            at = self.places.get(self.formula.index(name)) if name != BATCH else None
            if name.isdigit() and not (name in indices and sizes <= {indices[name]}):
                message = "an input without indices must end in the same dimensions as the output"
                raise _refusal(message, at, "give both their indices: out[..., i] = x[..., i]")
            if name != BATCH and name not in indices:
                known = [*self.inputs, *self._attrs, *self._symbols]
                hint = nearest(name, known) or "an index belongs to the output or to a reduction"
                raise _refusal(f"unknown name {name!r:.70}", at, hint)

    def _node(
        self,
        term: Term,
        args: list[Made],
        terms: Sequence[Term],
        made: list[Made],
        scopes: dict[str, list[Made]],
    ) -> Made:
        match term.form:
            case "number":
                return self.formula.const(number_of(term.text))
            case "name":
                return scopes[term.text][-1] if scopes.get(term.text) else self._name(term)
            case "string":
                return term.text
            case "list":
                return joined(map(numbers, args))
            case "index" if scopes.get(term.text) and isinstance(scopes[term.text][-1], tuple):
                return self._lists.pick(term, scopes[term.text][-1], args)
            case "index" if self._symbols.get(term.text) == "list":
                return self._lists.pick(term, self._lists.named(term.text), args, term.text)
            case "index":
                return self._indexed(term, list(map(one_number, args)))
            case "call" if term.text == "given":
                return self._given([terms[arg] for arg in term.args])
            case "call":
                return self._functions.apply(term.text, args)
            case "binding":
                scopes.setdefault(term.text, []).append(args[0])
                return args[0]
            case "scoped":
                scopes[term.text].pop()
                return args[1]
            case "reduction":
                return self._reduction(terms[term.args[0]], one_number(args[1]), terms, made)
            case "assignment":
                value = one_number(args[1])
                scopes[term.text] = [self._assign(terms[term.args[0]], value, terms, made)]
                return args[1]
        raise _refusal("a derivative can stand only in a `vjp_rule`")

    def _name(self, term: Term) -> Made:
        name, formula = term.text, self.formula
        if port := self.inputs.get(name):
            at = [formula.index(index) for index in implicit_indices(port)]
            self.places.update((each, term.at) for each in at if each not in self.places)
            self.places.setdefault(number := self.read(port, at), term.at)
            return number
        if self._symbols.get(name) == "list":
            return self._lists.named(name)
        if attr := self._attrs.get(name):
            if attr.is_choice:
                return attr
            if not attr.is_numeric:
                raise _refusal(f"the attr {name!r} is {attr.type}; a reference sees only numbers")
            return formula.param(name, _ATTR_KINDS[attr.type])
        if name in self._symbols:
            return formula.param(name, "i32")
        if name.startswith(PARAM) and (stored := dict(params_of(self.op)).get(name[len(PARAM) :])):
            return formula.param(name[len(PARAM) :], "float" if stored == "f32" else "i32")
        if name in _CONSTANTS:
            return formula.const(_CONSTANTS[name])
        self.places.setdefault(number := formula.index(name), term.at)
        return number

    def _indexed(self, term: Term, at: list[int]) -> int:
        if term.text not in self.inputs:
            hint = nearest(term.text, self.inputs) or "a `let` may use indices: let y = x[..., i]"
            raise _refusal(f"{term.text!r:.70} is not an input, so it has no elements", hint=hint)
        _check_rank(term, self.inputs[term.text])
        self.places.setdefault(number := self.read(self.inputs[term.text], at), term.at)
        return number

    def _given(self, args: list[Term]) -> int:
        if len(args) != 1 or args[0].form != "name" or args[0].text not in self.inputs:
            raise _refusal("`given` takes the name of an input")
        return self.formula.const(int(args[0].text in self.dtypes))

    def _reduction(self, head: Term, value: int, terms: Sequence[Term], made: list[int]) -> int:
        if head.text not in REDUCTIONS or head.batched or not head.args:
            raise _refusal("a reduction is sum, prod, min or max, with its indices: sum[k](…)")
        for item in reversed(head.args):
            has_range = terms[item].text == "<"
            name, *limit = terms[item].args if has_range else (item,)
            index = self._index_name(terms[name], made[name])
            extent = self._limit(index, made[limit[0]]) if limit else self._range(index, value)
            value = self.formula.reduce(head.text, index, extent, value)
        return value

    def _index_name(self, term: Term, number: int) -> str:
        if self.formula.nodes[one_number(number)] != Node("index", "i32", value=term.text):
            message = "an index is a name that no input, attr, symbol or `let` has"
            raise _refusal(message, term.at)
        return term.text

    def _limit(self, index: str, limit: int) -> int:
        nodes = [self.formula.nodes[each] for each in self.formula.schedule(one_number(limit))]
        self.formula.spend(len(nodes))
        if index in self.formula.free[limit] or any(
            node.kind == "float" or node.op in {"read", "reduce"} for node in nodes
        ):
            message = "a range is an integer expression of symbols, attrs and outer indices"
            hint = "divide with //; for a range that the data decides, write where(…, …, 0) inside"
            raise _refusal(message, hint=hint)
        return self.formula.cast(limit, "i32")

    def _range(self, index: str, value: int) -> int:
        sizes = self.formula.free[value].get(index, frozenset())
        if len(sizes) != 1:
            cause = "indexes dimensions of different sizes" if sizes else "alone indexes no input"
            raise _refusal(f"{index!r:.70} {cause}", hint=f"give its range: sum[{index} < N](…)")
        return min(sizes)

    def _assign(self, target: Term, value: int, terms: Sequence[Term], made: list[int]) -> int:
        port = self._targets.get(target.text)
        if port is None or port.name in self.outputs:
            fault = "is assigned twice" if port else "is not an output"
            hint = f"name a value with `let`; the outputs are: {', '.join(self._targets)}"
            raise _refusal(f"{target.text!r:.70} {fault}", hint=hint)
        names = implicit_indices(port)
        if target.form == "index":
            _check_rank(target, port)
            names = [self._index_name(terms[arg], made[arg]) for arg in target.args]
            if len(set(names)) < len(names):
                raise _refusal("each dimension of an output needs an index of its own")
        indices = dict(zip(names, map(self.size, port.sizes), strict=True))
        self.check_bound(value, indices)
        stored = self.formula.cast(value, KINDS[self.dtypes[port.name]])
        self.outputs[port.name] = Output(stored, indices)
        return stored


def implicit_indices(port: Port) -> list[str]:
    """The indices of a tensor written without any. They count from its last dimension."""
    return [str(count) for count in range(len(port.sizes), 0, -1)]


def _heads(terms: Sequence[Term]) -> set[int]:
    """The terms that look like reads, but head a reduction or an assignment."""
    return {term.args[0] for term in terms if term.form in {"reduction", "assignment"}}


def _check_rank(term: Term, port: Port) -> None:
    if (term.batched, len(term.args)) != (port.batched, len(port.sizes)):
        shape = ", ".join([BATCH] * port.batched + [str(size) for size in port.sizes])
        raise _refusal(f"the indices of {port.name!r} must match its shape, [{shape}]", term.at)


def _refusal(message: str, at: Place | None = None, hint: str | None = None) -> ScellisError:
    return ScellisError.of("record", message, hint, at)


def _placed(error: ScellisError, at: Place) -> ScellisError:
    problem = error.problems[0]
    return (
        error if problem.line else ScellisError.of(problem.code, problem.message, problem.hint, at)
    )
