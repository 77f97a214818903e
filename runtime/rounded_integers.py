"""Whether a reference takes integers to integers by way of floats, as `x + 1.0` does.

The oracle's float64 holds every integer, and a kernel's f32 doesn't. A proof can't tell, since it
passes over each element on which the two precisions disagree.
"""

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.references import reference_for
from scellis.entities.grammar.formula import Formula, Node
from scellis.entities.grammar.syntax import COMPARISONS
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import FLOATS

WHOLE_IN_F32 = 2**24


def rounds_integers(op: Op, text: str, binding: Binding) -> bool:
    """With a float among the inputs or in the output, rounding is expected."""
    exact = [name for name, view in binding.outputs.items() if view.dtype not in FLOATS]
    if not (op.in_grammar and exact) or any(v.dtype in FLOATS for v in binding.inputs.values()):
        return False
    formula = (reference := reference_for(op, text, binding)).formula
    from_data = formula.from_data()
    for number in formula.reached(*(reference.outputs[name].value for name in exact)):
        node = formula.nodes[number]
        sources = from_data.intersection(node.args)
        takes_float = any(formula.nodes[each].kind == "float" for each in sources)
        if takes_float and node.kind != "float" and not _is_exact(formula, node):
            return True
    return False


def _is_exact(formula: Formula, node: Node) -> bool:
    """A test such as `x > 0.5` or `isnan(x)`, whose answer no rounding of `x` changes."""
    args = [formula.nodes[each] for each in node.args]
    small = [arg for arg in args if arg.op == "const" and abs(arg.value) < WHOLE_IN_F32]
    is_test = node.op in {*COMPARISONS, "isnan", "isinf"}
    return is_test and [arg.op for arg in args if arg not in small] == ["cast"]
