"""A running reduction, such as `sum[k < n + 1](x[k])`, in time that is linear in its row.

An invocation takes neighbouring columns in the order in which the range grows, and carries its
total from one to the next. Where a workgroup shares the row, it first notes the totals at evenly
spaced marks, from which each invocation starts. A range that shrinks restarts at a mark, so any
range gives the right answer.
"""

from collections.abc import Iterator

from scellis.runtime.wgsl.dispatch import BLOCK, WORKGROUP
from scellis.runtime.wgsl.functions import TYPES, apply, identity
from scellis.runtime.wgsl.values import COMBINE, Extents, Values


class Running:
    def __init__(self, values: Values, number: int, *, shared: bool) -> None:
        self._values, self._number, self._shared = values, number, shared
        self.loop, self._kind = values.formula.loops[number], values.formula.nodes[number].kind
        self._identity = identity(self.loop.how, self._kind)

    def declaration(self) -> str:
        return f"var<workgroup> marks{self._number}: array<{TYPES[self._kind]}, {WORKGROUP}>;"

    def before_columns(self, extents: Extents, longest: str) -> Iterator[str]:
        n = self._number
        yield from self._marks(extents, longest) if self._shared else ()
        yield f"var done{n} = 0u;"
        yield from (f"var {name}{n} = {self._identity};" for name in ("total", "part"))

    def _marks(self, extents: Extents, longest: str) -> Iterator[str]:
        n = self._number
        yield f"let marked{n} = {longest};"
        yield f"let gap{n} = max((marked{n} + {WORKGROUP - 1}u) / {WORKGROUP}u, 1u);"
        yield "{"
        end = f"min((thread + 1u) * gap{n}, marked{n})"
        yield from self._values.loop(n, extents, f"thread * gap{n}", end)
        yield from [f"marks{n}[thread] = v{n};", "workgroupBarrier();", "if (thread == 0u) {"]
        yield f"var before = {self._identity};"
        yield f"for (var mark = 0u; mark < {WORKGROUP}u; mark++) {{"
        yield f"let next = {self._combined('before', f'marks{n}[mark]')};"
        yield from [f"marks{n}[mark] = before;", "before = next;", "}", "}"]
        yield from ["workgroupBarrier();", "}"]

    def in_column(self, extents: Extents) -> Iterator[str]:
        n, loop = self._number, self.loop
        yield f"let end{n} = u32(max(v{loop.extent}, 0));"
        if self._shared:
            yield f"let mark{n} = min(min(end{n}, marked{n}) / gap{n}, {WORKGROUP - 1}u);"
            yield f"if (end{n} < done{n} || done{n} < mark{n} * gap{n}) {{"
            yield from [f"done{n} = mark{n} * gap{n};", f"total{n} = marks{n}[mark{n}];"]
        else:
            yield f"if (end{n} < done{n}) {{"
            yield from [f"done{n} = 0u;", f"total{n} = {self._identity};"]
        yield from [f"part{n} = {self._identity};", "}"]
        yield f"for (; done{n} < end{n}; done{n}++) {{"
        yield f"let {self._values.counter(loop.over)} = done{n};"
        yield from self._values.lines(loop.body, {**extents, loop.over: loop.extent})
        yield f"part{n} = {self._combined(f'part{n}', f'v{loop.term}')};"
        yield f"if (done{n} % {BLOCK}u == {BLOCK - 1}u) {{"
        yield f"total{n} = {self._combined(f'total{n}', f'part{n}')};"
        yield from [f"part{n} = {self._identity};", "}", "}"]
        yield f"let v{n} = {self._combined(f'total{n}', f'part{n}')};"

    def _combined(self, first: str, second: str) -> str:
        return apply(COMBINE[self.loop.how], self._kind, [first, second])
