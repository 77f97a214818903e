"""Holds an op's tolerance class against the category that its reference shows.

Only an elementwise op may be `loose`, and a taxonomy is a mere claim. The test is on the formula's
graph, where `let`, sums that are written out and other spellings all look the same: an output
element reads one element of each input, at its own position.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from scellis.entities.checks.references import some_reference
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.formula import Formula
from scellis.entities.grammar.parameters import lists_of
from scellis.entities.grammar.reference import Output, Reference
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import MAX_LIST
from scellis.entities.schema.struct import Fault


class _Shown(NamedTuple):
    what: str
    evidence: str


def category_faults(op: Op, text: str) -> Iterator[Fault]:
    """For an op whose reference has passed its check."""
    if op.tolerance.level != "loose":
        return
    if shown := next(_in_formula(op, text) if op.in_grammar else _in_signature(op), None):
        message = f"only an elementwise op can be loose, but this is {shown.what}: {shown.evidence}"
        hint = "choose from exact, tight, standard, and name that category in `taxonomy`"
        if not op.in_grammar:
            hint = 'choose from exact, tight, standard, or give every tensor the shape ["..."]'
        yield Fault(("tolerance", "class"), message, hint)


def _in_signature(op: Op) -> Iterator[_Shown]:
    """A script is called for each element of "...", and may mix all that it is shown at once."""
    for port in op.inputs:
        if port.dims:
            yield _Shown("not known to be one", f"its script sees whole rows of {port.name!r}")


def _in_formula(op: Op, text: str) -> Iterator[_Shown]:
    for reference in _references(op, text):
        for name, output in reference.outputs.items():
            yield from _in_output(reference.formula, name, output)


def _references(op: Op, text: str) -> Iterator[Reference]:
    """A list unrolls to as many terms as it has elements in the call."""
    yield (checked := some_reference(op, text))
    if lists := lists_of(op):
        for length in range(MAX_LIST + 1):
            with suppress(ScellisError):  # No call has these lengths, then.
                yield Reference(op, text, checked.dtypes, lengths=dict.fromkeys(lists, length))


def _in_output(formula: Formula, name: str, output: Output) -> Iterator[_Shown]:
    """Loops come first: in a body, an index may have the name of one of the output's."""
    nodes, reached = formula.nodes, formula.reached(output.value)
    for loop in (formula.loops[each] for each in reached if each in formula.loops):
        if reads := [nodes[each].value for each in loop.body if nodes[each].op == "read"]:
            what = "a contraction" if loop.how == "sum" and len(reads) > 1 else "a reduction"
            yield _Shown(what, f"{name!r} takes a {loop.how} over the elements of {reads[0]!r}")
    reads_of: dict[str, list[int]] = {}
    for number in (each for each in reached if nodes[each].op == "read"):
        reads_of.setdefault(nodes[number].value, []).append(number)
    mixed = [source for source, numbers in reads_of.items() if len(numbers) > 1]
    for source in mixed:
        what = "a contraction" if len(mixed) > 1 else "a stencil"
        count = len(reads_of[source])
        yield _Shown(what, f"an element of {name!r} reads {count} elements of {source!r}")
    for source, numbers in reads_of.items():
        if not _is_own_position(formula, numbers[0], output):
            yield _Shown("a layout op", f"{name!r} reads {source!r} at other positions")


def _is_own_position(formula: Formula, read: int, output: Output) -> bool:
    """At the output's indices in their order, or at constants, as in broadcasting."""
    args = formula.nodes[read].args
    at = [formula.nodes[arg] for arg in args[: len(args) // 2]]
    order = iter(output.indices)
    return all(each.op == "const" or (each.op == "index" and each.value in order) for each in at)
