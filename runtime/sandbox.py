"""Runs a JavaScript body in a QuickJS context of its own, which can only call back to `answer`."""

import base64
import json
import math
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from itertools import count
from types import MappingProxyType
from typing import Any

import quickjs
from msgspec.structs import replace

from scellis.entities.entity import Entity, source_name
from scellis.entities.errors import Place, ScellisError
from scellis.entities.limits import MIB
from scellis.entities.schema.records import Block, Op, Record
from scellis.runtime.tensors import Tensor

STACK_BYTES = MIB
HEAP_BYTES = 1024 * MIB
_TAG = "\0"
# QuickJS gives all code one file name, so a body's lines are told from the prelude's by number.
_LINES_BEFORE_BODY = 1000
_FRAME = re.compile(r"^ +at .*?<input>:(\d+)(?::(\d+))?\)?$", re.MULTILINE)
_INSTEAD = {  # by a pattern for the error and, below it, the line that threw
    r"\b(Date|performance)\W* is not defined": "use ctx.now(), and add clock to `effects`",
    r"\bconsole\W* is not defined": "to see a value, return it, or throw JSON.stringify(value)",
    r"not a function\n.*Math\.random": "use ctx.random(), and add random to `effects`",
    r'a tensor has no member "-?\d': "take its values first: for x[0], ctx.read(x)[0]",
    r"a tensor has no member": "it has only `shape` and `dtype`: for x.length, write x.shape[0], "
    "and for x.sum(), ctx.tensor.sum(x)",
}

Answer = Callable[[str, list[Any]], Any]
"""Carries out `ctx.<method>(...values)`."""


def run_body(
    entity: Entity, body: str, attrs: Mapping[str, Any], inputs: Mapping[str, Any], answer: Answer
) -> Any:
    """What the body returns. A refusal from `answer` fails it, even if the script catches that."""
    bridge = _Bridge(entity.record, answer)
    context = _context()
    context.add_callable("host", bridge.serve)
    try:
        enter = context.eval_bytecode(_own("prelude.js"))
        function = context.eval_bytecode(_compiled(body, ("ctx", "attrs", *inputs)))
        returned = enter(function, bridge.encode([attrs, *inputs.values()]))
    except (quickjs.JSException, UnicodeError) as error:
        raise bridge.failure or bridge.script_error(str(error), body) from None
    if bridge.failure:
        raise bridge.failure
    return bridge.decode(returned, 1)[0]


def run_reference(op: Op, text: str, names: tuple[str, ...], call: Any, tensors: str) -> str:
    """Run a reference of these variables through oracle_script.js. Its context has no host."""
    bridge, context = _Bridge(op, lambda *_: None), _context()
    try:
        context.eval_bytecode(_own("prelude.js"))
        drive = context.eval_bytecode(_own("oracle_script.js"))
        function = context.eval_bytecode(_compiled(text, names, strict=True))
        # Python's JSON spells NaN and the infinities as JavaScript does.
        return str(drive(function, context.eval(f"({json.dumps(call)})"), tensors))
    except (quickjs.JSException, UnicodeError) as error:
        raise bridge.script_error(str(error)) from None


def _context() -> quickjs.Context:
    context = quickjs.Context()
    context.set_max_stack_size(STACK_BYTES)
    context.set_memory_limit(HEAP_BYTES)
    return context


@cache
def _own(name: str) -> Any:
    return quickjs.Context().compile((files("scellis.runtime") / name).read_text("utf-8"))


@lru_cache(1024)
def _compiled(body: str, names: tuple[str, ...], *, strict: bool = False) -> Any:
    head = f"(function ({', '.join(names)}) {{" + '"use strict";' * strict
    compiler = quickjs.Context()
    compiler.set_max_stack_size(STACK_BYTES)
    return compiler.compile(head + "\n" * _LINES_BEFORE_BODY + f"{body}\n}})")


def _instead(error: str, body: str, line: int) -> str | None:
    text = "\n".join([error, *body.split("\n")[line - 1 : line]])
    return next((hint for sign, hint in _INSTEAD.items() if re.search(sign, text)), None)


class _Bridge:
    """Values as they cross to one context and back. A handle means nothing in another."""

    def __init__(self, record: Record, answer: Answer) -> None:
        self._record, self._answer = record, answer
        self._tensors: dict[int, Tensor] = {}
        self._ids = count()
        self.failure: Exception | None = None

    def serve(self, method: str, text: str) -> str | None:
        if self.failure:
            if method == "refused" and isinstance(self.failure, ScellisError):
                self.failure = self._located(self.failure, text)
            return None
        try:
            values, dropped = self.decode(text, 2)
            for handle in dropped:
                self._tensors.pop(handle, None)
            return self.encode(self._answer(method, values))
        except Exception as error:
            self.failure = error
            return None

    def encode(self, value: Any) -> str:
        return json.dumps(self._tagged(value))

    def decode(self, text: Any, length: int) -> list[Any]:
        try:
            values = json.loads(text, object_hook=self._untagged)
            if isinstance(values, list) and len(values) == length:
                return values
        except (ValueError, TypeError, LookupError, RecursionError):
            pass
        raise ScellisError.of("failed", f"{self._record.pin} handed over a value that is malformed")

    def script_error(self, report: str, body: str | None = None) -> ScellisError:
        """A reference gives no `body`, since it has no `ctx` to be pointed at."""
        what = re.split(r"\n +at |\nundefined\s*\Z", report)[0].strip()[:1000]
        place = self._place(report)
        if "Maximum call stack size" in what or "stack overflow" in what:
            message = f"{self._record.pin} passed the limit of {STACK_BYTES // MIB} MiB of stack"
            return ScellisError.of("limit", message, "write the recursion as a loop", place)
        if what in ("InternalError: out of memory", "null"):  # With no room, QuickJS throws null.
            message = f"{self._record.pin} passed the memory limit of {HEAP_BYTES // MIB:,} MiB"
            message += ", or threw null" * (what == "null")
            return ScellisError.of("limit", message, "keep large data in tensors", place)
        hint = _instead(what, body, place.line) if body and place.line else None
        if "the record declares no attr" in what and isinstance(self._record, Block):
            hint = f"its attrs are: {', '.join(each.name for each in self._record.attrs) or 'none'}"
        return ScellisError.of("failed", f"{self._record.pin} threw {what!r}", hint, place)

    def _located(self, error: ScellisError, stack: str) -> ScellisError:
        """Point the problems that have no place yet at the call that raised them."""
        at = self._place(stack)
        return ScellisError(
            *(
                problem
                if problem.file
                else replace(problem, file=at.file, line=at.line, column=at.column)
                for problem in error.problems
            )
        )

    def _place(self, stack: str) -> Place:
        file = source_name(self._record)
        for line, column in _FRAME.findall(stack):
            if int(line) > _LINES_BEFORE_BODY:
                return Place(file, int(line) - _LINES_BEFORE_BODY, int(column) if column else None)
        return Place(file)

    def _tagged(self, value: Any) -> Any:
        if isinstance(value, float):
            return value if math.isfinite(value) else {_TAG: ["float", json.dumps(value)]}
        if isinstance(value, list | tuple):
            return [self._tagged(each) for each in value]
        if isinstance(value, MappingProxyType):
            return {_TAG: ["weights", self._tagged(list(value.items()))]}
        if isinstance(value, Mapping):
            if _TAG in value:  # Data must not pass for a handle.
                return {_TAG: ["object", self._tagged(list(value.items()))]}
            return {key: self._tagged(each) for key, each in value.items()}
        if isinstance(value, Tensor):
            self._tensors[handle := next(self._ids)] = value
            return {_TAG: ["tensor", [handle, value.dtype, value.shape]]}
        if isinstance(value, bytes):
            return {_TAG: ["bytes", base64.b64encode(value).decode()]}
        return value

    def _untagged(self, value: dict[str, Any]) -> Any:
        match value.get(_TAG):
            case ["tensor", int(handle)]:
                return self._tensors[handle]
            case ["float", str(text)]:
                return float(text)
            case ["object", list(pairs)]:
                return dict(pairs)
            case ["bytes", str(text)]:
                return base64.b64decode(text)
        return value
