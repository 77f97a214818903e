"""Formulas in which a row's length or an attr decides how often a value is multiplied in.

Cases try too few of those to be sure of an overflow, and a generated kernel follows the formula.
"""

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.references import reference_for
from scellis.entities.derived.reducers import pair_reference, reducer_in
from scellis.entities.schema.records import REDUCER, Op


def compounds(op: Op, text: str, binding: Binding) -> bool:
    if op.taxonomy == REDUCER:
        formula = pair_reference(reducer_in(text), "f32").formula
        from_data = formula.from_data()
        return any(node.op == "*" and from_data.issuperset(node.args) for node in formula.nodes)
    formula = reference_for(op, text, binding).formula
    from_data = formula.from_data()
    powers = (node.args for node in formula.nodes if node.op == "pow")
    products = (loop.term for loop in formula.loops.values() if loop.how == "prod")
    return any(formula.nodes[term].kind == "float" for term in products) or any(
        base in from_data or formula.free[exponent]
        for base, exponent in powers
        if exponent not in from_data and formula.nodes[exponent].op != "const"
    )
