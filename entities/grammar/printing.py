"""From a formula back to the reference grammar, so that a derived op has a text like any other."""

from scellis.entities.grammar.formula import Formula, Node
from scellis.entities.grammar.reference import PARAM
from scellis.entities.grammar.syntax import COMPARISONS
from scellis.entities.schema.signature import BATCH

_INFIX = {"+", "-", "*", "/", "//", "%", "and", "or", *COMPARISONS}
_OF_KIND = {"float": "0.0", "i32": "0", "u32": "0xffffffff"}


def without_unit_factors(formula: Formula, number: int) -> int:
    """What a node comes to once the factors of 1 around it are dropped."""
    while (node := formula.nodes[number]).op == "*":
        others = [arg for arg in node.args if formula.nodes[arg] != Node("const", "float", (), 1)]
        if len(others) != 1:
            break
        number = others[0]
    return number


def needed_for(formula: Formula, *roots: int) -> list[int]:
    """The nodes that these depend on, the bodies of reductions too, each after its arguments."""
    needed = set(roots)
    for number in range(max(roots), -1, -1):
        if number in needed:
            needed.update(formula.nodes[number].args)
    return sorted(needed)


def lets_for(formula: Formula, *roots: int) -> str:
    """One `let` for each node, under its `name_of`."""
    numbers = needed_for(formula, *roots)
    return "".join(f"let {name_of(each)} = {spelled(formula, each)}\n" for each in numbers)


def name_of(number: int) -> str:
    return f"_v{number}"  # No name of an author's starts with an underscore.


def index_name(index: str) -> str:
    return f"_i{index}"


def spelled(formula: Formula, number: int) -> str:
    node = formula.nodes[number]
    args = [name_of(arg) for arg in node.args]
    match node.op:
        case "const":
            return repr(node.value)
        case "param":
            return f"{PARAM}{node.value}"
        case "index":
            return index_name(node.value)
        case "read":
            at = [BATCH] * (BATCH in formula.free[number]) + args[: len(args) // 2]
            return f"{node.value}[{', '.join(at)}]"
        case "cast":
            return f"like({args[0]}, {_OF_KIND[node.kind]})"
        case "reduce":
            how, index = node.value
            return f"{how}[{index_name(index)} < {args[1]}]({args[0]})"
        case "neg":
            return f"-{args[0]}"
    return f" {node.op} ".join(args) if node.op in _INFIX else f"{node.op}({', '.join(args)})"
