"""Finds the checks that keep bad content out, and the source without each of them.

A guard is found by its form, so none depends on someone having listed it:

- each alternative of a condition whose branch refuses;
- each requirement in the result of a predicate;
- each call of a function that checks, verifies or gives problems.

In the files of `WHOLE` every one counts. In all other source files, those count that use a digest,
a signature, a proof or a gate.
"""

import ast
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
TABLE = ROOT / "tests/guards.toml"
PACKAGES = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))
WHOLE = {
    "entities/checks": "authoring",
    "packs": "envelope gates gates_lockfile gates_metadata pack",
    "registry/admin": "owning",
    "registry/client": "notices weighing",
    "registry/ledger": "seals",
    "registry/protocol": "checkpoints continuity history merkle ownership signing verifier yanks",
    "registry/server": "admission issuers permits subscribers yanking",
    "resolver": "kernel_links links published record_links",
}
# Checks of no such form: how each one's text starts, and what takes its place.
OTHERS = {
    "api/authoring/publishing.py": {"refuse_if_any([*problems,": "None"},
    "packs/archive.py": {
        "not is_canonical(": "False",
        "entity.pin != pin": "False",
        "archive.members.keys() - ": "set()",
    },
    "packs/gates.py": {
        "canonicalize_license_expression(": "None",
        "_failures('lockfile', unlocked)": "[]",
    },
    "packs/gates_lockfile.py": {"dependencies_first(": "None", "release.origin not in": "False"},
    "packs/gates_metadata.py": {"any(map(_UNSAFE_PART": "False"},
    "packs/keys.py": {"bindings.crypto_sign_open(": "None"},
    "proofs/obligations.py": {
        "receipt.format == FORMAT": "True",
        "receipt.passed or": "True",
        "not receipt.obligation.subject": "True",
    },
    "registry/client/gathering.py": {
        "self._route(pin) == route": "True",
        "copy.key == key": "True",
    },
    "registry/client/updater.py": {"self._join(": "None"},
    "registry/protocol/history.py": {"listing.pin == pin": "True"},
    "registry/protocol/verifier.py": {"check_consistency(": "True"},
    "registry/relay/reporting.py": {
        "not state.lists(identity)": "False",
        "subscription.identity == identity": "True",
        "check_assignee(": "None",
    },
    "registry/server/admission.py": {"refuse_if_any(": "None"},
    "registry/server/issuers.py": {"jwt.decode(": 'unverified["payload"]'},
    "registry/server/publishing.py": {"permit.check(now)": "None", "permit.spend(": "None"},
    "registry/server/upstreams.py": {
        "home != event.registry": "False",
        "self._is_local(owner, now)": "False",
        "self._is_local(_owner(pin), self._view)": "False",
        "updater.expect(": "None",
    },
    "resolver/kernel_links.py": {"_problems(": "[]"},
}
_HOLDS = r"\b(verify|signs|is_sound|compare_digest|may_hold|lets_publish)\(|digest_of\(.*\) == "
_VITAL = re.compile(
    rf"{_HOLDS}|\b(verified|intact|check_growth|check_freshness|_check_asked|check_free"
    r"|gate_problems|file_problems|meta_problems|content_failures)\("
    r"|(digest|checksum|[ .]key|\.root|\.signer|\.evidence|digest_of\(\w+\))\b\S* != "
    r"|!= \S*(digest|checksum|\.key\b|\.root|\.document|public\b)"
)
_CHECKS = re.compile(r"_?check(_\w+)?|verify|refuse_\w+|follow|_advance|_invited|admit(_claim)?")
_GIVES_PROBLEMS = re.compile(r"\w+_(problems|failures|faults|spellings|holders)|_?conflicts")
_REFUSES = re.compile(r"(\w+\.)?(_?refuse|_refuse_\w+|_damaged|_past_limit|append\(.*[pP]roblem)\(")
_ALWAYS, _NEVER = "(({}) or True)", "(({}) and False)"  # They still bind their names.


class Guard(NamedTuple):
    file: str
    name: str  # its function and its text
    node: ast.expr
    without: str  # what takes the node's place, with {} for the node

    def removed(self, source: bytes) -> bytes:
        lines, node = source.splitlines(keepends=True), self.node
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
        return (
            source[:start] + self.without.encode().replace(b"{}", source[start:end]) + source[end:]
        )


def guards(root=ROOT):
    paths = [path for name in PACKAGES for path in (root / name).rglob("*.py")]
    return [guard for path in sorted(paths) for guard in guards_in(path, root)]


def guards_in(path, root):
    file, source, seen = path.relative_to(root).as_posix(), path.read_text("utf-8"), Counter()
    whole = path.stem in WHOLE.get(file.rpartition("/")[0], "").split()
    if not (whole or file in OTHERS or _VITAL.search(source)):
        return
    taken, others = [], OTHERS.get(file, {})
    for function, node in _nodes(ast.parse(source), None):
        found = [
            (each, without)
            for each, without in _forms(node, function)
            if whole or function.name == "verify" or _VITAL.search(ast.unparse(each))
        ]
        for each, without in [*found, *_listed(node, others)]:
            if each not in taken:
                taken.append(each)
                seen[name := f"{function.name}: {ast.unparse(each):.70}"] += 1
                yield Guard(file, name + f" ({seen[name]})" * (seen[name] > 1), each, without)


def mismatches(found, table):
    """What the table lacks, and what it has that the source no longer does."""
    present = {(guard.file, guard.name) for guard in found}
    listed = {(file, name) for file, entries in table.items() for name in entries}
    return [
        *(f"{file}: no test is named for `{name}`" for file, name in sorted(present - listed)),
        *(f"{file}: there is no guard `{name}`" for file, name in sorted(listed - present)),
    ]


def read_table(path=TABLE):
    return tomllib.loads(path.read_text("utf-8"))


def _nodes(node, function):
    """Each node that is in a function, with that function."""
    function = node if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else function
    if function:
        yield function, node
    for child in ast.iter_child_nodes(node):
        yield from _nodes(child, function)


def _listed(node, others):
    if others and isinstance(node, ast.Call | ast.Compare | ast.BinOp | ast.BoolOp | ast.UnaryOp):
        starts = [start for start in others if ast.unparse(node).startswith(start)]
        first = node.values[0] if isinstance(node, ast.BoolOp) else None
        for start in starts:
            if not (first and ast.unparse(first).startswith(start)):  # That is the guard itself.
                yield node, others[start]


def _forms(node, function):
    is_predicate = function.returns is not None and ast.unparse(function.returns) == "bool"
    match node:
        case ast.If(test, body) if any(_refuses(each, function) for each in body):
            yield from _parts(test, False)
        case ast.If(ast.UnaryOp(ast.Not()) as test) if re.search(_HOLDS, ast.unparse(test)):
            yield test, _NEVER
        case ast.If(test) if re.search(_HOLDS, ast.unparse(test)):  # Its branch is the acceptance.
            yield test, _ALWAYS
        case ast.Return(ast.BoolOp(ast.And()) | ast.Compare() as result) if is_predicate:
            yield from _parts(result, True)
        case ast.Return(ast.Call() as result) if _called(result) == "verify":
            yield from _parts(result, True)
        case ast.Assign(value=ast.BoolOp(ast.And(), [*_, last])) if (
            _called(last) == "compare_digest"
        ):
            yield from _parts(last, True)
        case ast.Expr(ast.Call() as call) if _CHECKS.fullmatch(_called(call)):
            if not any(_GIVES_PROBLEMS.fullmatch(_called(each)) for each in ast.walk(call)):
                yield call, "None"
        case ast.Call(args=[data, *_]) if _called(node) in ("verified", "intact"):
            yield node, f"({ast.unparse(data)})"
        case ast.Call() if _GIVES_PROBLEMS.fullmatch(_called(node)):
            yield node, "[]"


def _parts(test, held):
    """Each part that can by itself keep `test` from being `held`, made unable to."""
    match test:
        case ast.BoolOp(op, parts) if isinstance(op, ast.And) == held:
            for part in parts:
                yield from _parts(part, held)
        case ast.UnaryOp(ast.Not(), ast.BoolOp(op) as inner) if isinstance(op, ast.And) != held:
            yield from _parts(inner, not held)
        case _:
            yield test, _ALWAYS if held else _NEVER


def _refuses(statement, function):
    match statement:
        case ast.Raise():
            return True
        case ast.Expr(ast.Call() as call):
            return bool(_REFUSES.match(ast.unparse(call)))
        case ast.Expr(ast.Yield()):
            return bool(_GIVES_PROBLEMS.fullmatch(function.name))
        case ast.Return(ast.Constant(False)):
            return True
        case ast.Return(result) if result:  # a fault, or the nothing that a damaged row gives
            return _called(result) == "problem" or function.name.endswith(("_fault", "open_row"))
    return False


def _called(node):
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""
