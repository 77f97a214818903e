"""Gradient rules of elementwise ops, and the symbolic derivative that `name'(a)` stands for."""

from functools import cache, partial

from msgspec.structs import replace

from scellis.entities.backward_blocks import GRAD_OUT, differentiable
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.reference import Output, Reference
from scellis.entities.grammar.reference_functions import parse_once
from scellis.entities.grammar.syntax import Term, parse
from scellis.entities.names import stem_of
from scellis.entities.schema.records import Op

# What each argument's derivative `d` adds to that of the result `y`; a, b and c are the arguments.
# A function that isn't here is constant between its steps.
_RULES: dict[str, tuple[str | None, ...]] = {
    "+": ("d", "d"),
    "-": ("d", "-d"),
    "*": ("d * b", "d * a"),
    "/": ("d / b", "-d * y / b"),
    "%": ("d", "-d * (a // b)"),
    "neg": ("-d",),
    "abs": ("d * sign(a)",),
    "min": ("where(a < b, d, where(a == b, d / 2, 0))", "where(b < a, d, where(a == b, d / 2, 0))"),
    "max": ("where(a > b, d, where(a == b, d / 2, 0))", "where(b > a, d, where(a == b, d / 2, 0))"),
    "where": (None, "where(a, d, 0)", "where(a, 0, d)"),
    "pow": (
        "where(b == 0, 0, d * b * a ** (b - 1))",
        "where(y == 0 or (a == 0 and b == 0), 0, d * y * log(a))",
    ),
    "atan2": ("d * b / (a * a + b * b)", "-d * a / (a * a + b * b)"),
    "sqrt": ("d / (2 * y)",),
    "exp": ("d * y",),
    "exp2": ("d * y * log(2)",),
    "expm1": ("d * exp(a)",),
    "log": ("d / a",),
    "log2": ("d / (a * log(2))",),
    "log10": ("d / (a * log(10))",),
    "log1p": ("d / (1 + a)",),
    "sin": ("d * cos(a)",),
    "cos": ("-d * sin(a)",),
    "tan": ("d * (1 + y * y)",),
    "asin": ("d / sqrt((1 - a) * (1 + a))",),
    "acos": ("-d / sqrt((1 - a) * (1 + a))",),
    "atan": ("d / (1 + a * a)",),
    "sinh": ("d * cosh(a)",),
    "cosh": ("d * sinh(a)",),
    "tanh": ("d / cosh(a) ** 2",),
    "asinh": ("d / sqrt(a * a + 1)",),
    "acosh": ("d / sqrt((a - 1) * (a + 1))",),
    "atanh": ("d / ((1 - a) * (1 + a))",),
    "erf": ("d * 1.1283791670955126 * exp(-a * a)",),
    "sigmoid": ("d * y * sigmoid(-a)",),
    "softplus": ("d * sigmoid(a)",),
}

HANDED_ON = "_"  # No name of an author's starts with this.


def rules_of(op: Op) -> dict[str, str]:
    """Each input's rule. A single rule belongs to the first input that can be a float."""
    rule = op.gradients.vjp_rule or {}
    return {port.name: rule for port in differentiable(op)[:1]} if isinstance(rule, str) else rule


def stand_in(op: Op) -> tuple[Op, str]:
    """What the rules of an op with a JavaScript reference are built on: a formula that takes each
    output as one more input, and hands it on."""
    outputs = tuple(replace(port, name=HANDED_ON + port.name) for port in op.outputs)
    text = "\n".join(f"{HANDED_ON}{port.name} = {port.name}" for port in op.outputs)
    return replace(op, inputs=op.inputs + op.outputs, outputs=outputs), text


def build_rule(reference: Reference, rule: str) -> Output:
    """Add a rule to the reference's formula. It reads `grad_out` as one more input."""
    op, formula = reference.op, reference.formula
    port = op.outputs[0]
    output = reference.outputs[port.name]
    at = [formula.index(name) for name in output.indices]
    names = {each.name: reference.read(each, at[len(at) - len(each.sizes) :]) for each in op.inputs}
    sizes = list(output.indices.values())
    names[GRAD_OUT] = formula.read(GRAD_OUT, "float", at, sizes, port.batched)
    stem = stem_of(op.name)
    spelled = "_" * len(stem)  # An op's name may hold `-`, or start with a digit.
    slope_by = cache(partial(derivative, reference, output.value))

    def derive(term: Term, args: list[int]) -> int:
        if not op.in_grammar:
            message = "a JavaScript reference has no symbolic derivative"
            raise ScellisError.of("record", message, "write the derivative out")
        if term.text != spelled or len(args) != 1 or args[0] not in names.values():
            hint = f"write {stem}'({op.inputs[0].name})"
            raise ScellisError.of("record", "a derivative is the op's own, by one input", hint)
        return slope_by(args[0])

    terms = parse(rule.replace(stem + "'", spelled + "'"), "expression")
    value = reference.build(terms, names | {port.name: output.value}, derive)
    reference.check_bound(value, output.indices)
    return Output(formula.cast(value, "float"), output.indices)


def derivative(reference: Reference, value: int, by: int) -> int:
    """Forward mode, so that a branch which `where` doesn't take adds nothing, not even NaN."""
    formula = reference.formula
    slopes = {by: formula.const(1.0)}
    for number in formula.schedule(value):
        node = formula.nodes[number]
        names = dict(zip("abc", node.args, strict=False)) | {"y": number}
        for arg, rule in zip(node.args, _RULES.get(node.op, ()), strict=False):
            if rule and arg in slopes and node.kind == "float":
                part = reference.build(parse_once(rule, "expression"), names | {"d": slopes[arg]})
                slopes[number] = (
                    formula.call("+", slopes[number], part) if number in slopes else part
                )
    return slopes.get(value, formula.const(0.0))
