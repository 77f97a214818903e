"""What a JavaScript body calls, and the effects that it uses.

The variable `ctx` may appear only at the head of a known call, and a reference must be a literal.
So the calls found here are all that the body can make.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter

from tree_sitter import Node

from scellis.entities import limits
from scellis.entities.draft import CallSite
from scellis.entities.errors import Code, Place, Problem, ScellisError, collecting, refuse_if_any
from scellis.entities.grammar.javascript import SYNTAX_HINT, parse_javascript
from scellis.entities.names import CORE, parse_ref
from scellis.entities.schema.fields import nearest
from scellis.entities.text import Span
from scellis.entities.trust import CTX_EFFECTS, Effect

_CALLS = {"op": 0, "call": 0, "grad": 0, "vjp": 1}  # with the arguments that follow the inputs
_METHODS = {*_CALLS, *CTX_EFFECTS, "from", "read", "decode", "encode"}

_NAMES = {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
_OPENERS = {"(", "[", "{", "${"}
_CLOSERS = {")", "]", "}"}
_TEXT = {"string_fragment", "comment", "regex_pattern"}
_OWN_THIS = {
    "class_body",
    "function_declaration",
    "function_expression",
    "generator_function",
    "generator_function_declaration",
    "method_definition",
}
_BANNED = {
    "with_statement": "`with`",
    "import": "`import`",
    "export_statement": "`export`",
    "jsx_element": "JSX",
    "jsx_self_closing_element": "JSX",
}
_HTML_COMMENT = re.compile(rb"<!--|-->")
_UTF8_TAIL = re.compile(rb"[\x80-\xbf]")  # a byte that starts no character
_HOW_TO_CALL = 'call it in place, with a literal reference: ctx.call("user/ada/mish", x)'


def find_calls(body: str, file: str, declared: tuple[Effect, ...]) -> list[CallSite]:
    """The call sites in the order written. Refuses what would hide a call or an effect."""
    scan = _Scan(body.encode(), file, declared)
    scan.run()
    refuse_if_any(scan.problems)
    return scan.calls


def check_script(reference: str, file: str) -> None:
    """A JavaScript reference is a body without `ctx`, so it has no calls and no effects."""
    scan = _Scan(reference.encode(), file, (), has_ctx=False)
    scan.run()
    refuse_if_any(scan.problems)


class _Scan:
    def __init__(
        self, source: bytes, file: str, declared: tuple[Effect, ...], *, has_ctx: bool = True
    ) -> None:
        self.source = source
        self.calls: list[CallSite] = []
        self.problems: list[Problem] = []
        self._file = file
        self._declared, self._has_ctx = declared, has_ctx
        self._tails = [match.start() for match in _UTF8_TAIL.finditer(source)]

    def run(self) -> None:
        root = parse_javascript(self.source, self._file)
        self._refuse_html_comments(root)
        if root.has_error:
            self._refuse_syntax(root)
        if all(child.type == "comment" for child in root.children):
            hint = "write the inside of a function that returns the outputs"
            raise ScellisError.of("record", "the body is empty", hint, Place(self._file, 1))
        depth = 0
        pending = [(root, False)]
        while pending:
            node, in_function = pending.pop()
            kind = node.type
            if kind in _NAMES or kind == "this":
                self._check_name(node, in_function)
            elif kind in _OPENERS:
                depth += 1
                if depth > limits.SOURCE_DEPTH:
                    raise limits.too_deep(self._place(node))
            elif kind in _CLOSERS:
                depth -= 1
            elif kind == "await_expression":
                self._note(node, "record", "a body is synchronous", "remove `await`")
            elif kind in _BANNED and node.is_named:
                self._note(node, "dynamic-call", f"a body can't use {_BANNED[kind]}", "remove it")
            elif kind == "call_expression" and self._has_ctx and (head := self._ctx_members(node)):
                pending.append((self._take_call(node, head), in_function))
            elif node.child_count:
                inside = in_function or kind in _OWN_THIS
                pending.extend([(child, inside) for child in reversed(node.children)])

    def _check_name(self, node: Node, in_function: bool) -> None:
        name = self._text(node)
        if name == "ctx" and not self._has_ctx:
            hint = "compute the result from the inputs, or write a function block"
            self._note(node, "record", "a reference has no `ctx`: no calls and no effects", hint)
        elif name == "ctx":
            message = "`ctx` may appear only at the head of a call, so that every call is known"
            self._note(node, "dynamic-call", message, _HOW_TO_CALL)
        elif name in ("eval", "import") or (name in ("this", "arguments") and not in_function):
            self._note(node, "dynamic-call", f"a body can't use `{name}` here", "remove it")
        elif "\\" in name:
            self._note(node, "dynamic-call", f"the name {name} has an escape", "spell it out")

    def _ctx_members(self, call: Node) -> list[str] | None:
        """`["a", "b"]` for a call of `ctx.a.b`; None for a call of anything else."""
        members: list[str] = []
        head = call.child_by_field_name("function")
        while head and head.type == "member_expression" and len(members) < 2:
            members.insert(0, self._text(head.children[-1]))
            head = head.child_by_field_name("object")
        return members if head and head.type == "identifier" and self._text(head) == "ctx" else None

    def _take_call(self, call: Node, members: list[str]) -> Node:
        """Record a call on `ctx`, and return the part of it that is left to scan."""
        rest = call.children[-1]
        given = [each for each in rest.named_children if each.type != "comment"]
        method = ".".join(members)
        if rest.type != "arguments":
            self._note(call, "dynamic-call", f"ctx.{method} can't tag a template", _HOW_TO_CALL)
        elif members[0] == "tensor" and len(members) == 2:
            self._add(call, f"{CORE}/{members[1]}", given, 0, None)
        elif method not in _METHODS:
            hint = nearest(method, _METHODS) or f"it has {', '.join(sorted(_METHODS))}, tensor.NAME"
            self._note(call, "dynamic-call", f"`ctx` has no method `{method}`", hint)
        elif method in _CALLS and given and _is_literal(given[0]):
            ref, quote = self._text(given[0])[1:-1], self._place(given[0])
            literal = Span(quote.line or 1, (quote.column or 0) + 1, len(ref))
            self._add(call, ref, given[1:], _CALLS[method], literal)
        elif method in _CALLS:
            message = f"the reference in ctx.{method} is computed, so it can't be pinned"
            self._note(given[0] if given else call, "dynamic-call", message, _HOW_TO_CALL)
        elif method in CTX_EFFECTS and (effect := CTX_EFFECTS[method]) not in self._declared:
            message = f"ctx.{method} has the effect `{effect}`, which the record doesn't declare"
            self._note(call, "effects", message, f"add {effect} to its `effects`")
        return rest

    def _add(
        self, call: Node, ref: str, given: list[Node], extra: int, literal: Span | None
    ) -> None:
        place = self._place(call)
        with collecting(self.problems):
            parse_ref(ref, "unresolved", place)
            spread = any(each.type == "spread_element" for each in given)
            count = None if spread else len(given) - extra
            self.calls.append(CallSite(ref, (), place.line, place.column, count, literal))

    def _refuse_html_comments(self, root: Node) -> None:
        """The parser and the engine disagree on where these start a comment."""
        marks = list(_HTML_COMMENT.finditer(self.source))
        leaves = list(_leaves(root)) if marks else []
        for match in marks:
            node = leaves[bisect_right(leaves, match.start(), key=attrgetter("start_byte")) - 1]
            if node.type not in _TEXT or node.end_byte < match.end():
                message = f"`{match[0].decode()}` can start an HTML comment in JavaScript"
                place = self._place(node)
                raise ScellisError.of("dynamic-call", message, "put a space in it", place)

    def _refuse_syntax(self, root: Node) -> None:
        *_, node = _toward_error(root)
        cause = f"`{node.type}` is missing" if node.is_missing else f"at {self._text(node)[:30]!r}"
        raise ScellisError.of("record", f"syntax error: {cause}", SYNTAX_HINT, self._place(node))

    def _note(self, node: Node, code: Code, message: str, hint: str) -> None:
        self.problems.append(self._place(node).problem(code, message, hint))

    def _place(self, node: Node) -> Place:
        (row, in_bytes), offset = node.start_point, node.start_byte
        tails = bisect_left(self._tails, offset) - bisect_left(self._tails, offset - in_bytes)
        return Place(self._file, row + 1, in_bytes - tails + 1)

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()


def _is_literal(node: Node) -> bool:
    parts = {child.type for child in node.children}
    return node.type in ("string", "template_string") and "template_substitution" not in parts


def _leaves(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        if children := (node := pending.pop()).children:
            pending += reversed(children)
        else:
            yield node


def _toward_error(root: Node) -> Iterator[Node]:
    node: Node | None = root
    while node:
        yield node
        node = next((child for child in node.children if child.has_error), None)
