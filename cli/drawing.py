"""Graphs as text, Mermaid and DOT. Each drawing is linear in the graph, and names stay text."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from scellis.entities.terminal import printable
from scellis.resolver.graph import nearest_parents

if TYPE_CHECKING:
    from scellis.dependencies.inspecting import Graph, Vertex

DEEPEST_INDENT = 12

# Mermaid reads labels as Markdown and HTML, where `_` is safe only inside a word.
_MERMAID_MARKUP = re.compile(r"[^a-zA-Z0-9 /@.,;_-]|(?<![a-z0-9])_|_(?![a-z0-9])")
_INVERTED = {"backward": "as backward", "kernel": "as kernel", "implements": "implements it"}

Branches = dict[str, list[tuple[str, str]]]  # by pin: each child, and the kind of its edge


def one_line(text: str) -> str:
    """Authored text that can't pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


def label(node: "Vertex") -> str:
    return one_line(f"{node.ref} ({_standing(node)})")


def within(graph: "Graph", depth: int) -> "Graph":
    """The part that is at most `depth` edges from a root."""
    levels = _levels(graph.roots, _branches(graph))
    nodes = [node for node in graph.nodes if levels[node.ref] <= depth]
    edges = [e for e in graph.edges if levels[e.used if graph.inverted else e.user] < depth]
    return replace(graph, nodes=nodes, edges=edges)


def as_text(graph: "Graph", *, shallowest: bool = False) -> Iterator[str]:
    """Each entity unfolds once: where it first appears, or else where it is nearest to a root."""
    branches, labels = _branches(graph), {node.ref: label(node) for node in graph.nodes}
    levels = _levels(graph.roots, branches) if shallowest else None
    tee, elbow, bar = _strokes()
    unfolded = set[str]()
    # pin, level, indentation in this section, what precedes its label, what precedes its children
    sections = [(pin, 0, 0, "", "") for pin in reversed(graph.roots)]
    while sections:
        stack, deferred = [sections.pop()], []
        while stack:
            pin, level, indent, lead, margin = stack.pop()
            line, children = lead + labels[pin], branches.get(pin)
            resumed = level > 0 and indent == 0
            if not children:
                yield line
            elif not resumed and (pin in unfolded or (levels and levels[pin] < level)):
                yield f"{line} (*)"
            elif indent == DEEPEST_INDENT:
                unfolded.add(pin)
                deferred.append((pin, level, 0, "... ", ""))
                yield f"{line} (continued below)"
            else:
                unfolded.add(pin)
                yield line
                for index, (child, kind) in enumerate(reversed(children)):
                    stroke, below = (tee, bar) if index else (elbow, "    ")
                    lead = margin + stroke + tag(kind, inverted=graph.inverted)
                    stack.append((child, level + 1, indent + 1, lead, margin + below))
        sections += reversed(deferred)


def tag(kind: str | None, *, inverted: bool = False) -> str:
    """What marks an edge that is no call."""
    if kind is None or kind == "call":
        return ""
    return f"[{_INVERTED[kind] if inverted else kind}] "


def as_mermaid(graph: "Graph") -> Iterator[str]:
    names = _names(graph)
    yield f"flowchart {'RL' if graph.inverted else 'LR'}"
    for node in graph.nodes:
        yield f'  {names[node.ref]}["{_mermaid(node.ref)}<br>{_mermaid(_standing(node))}"]'
    for edge in graph.edges:
        arrow = "-.->" if edge.kind == "backward" else "-->"
        text = "" if edge.kind == "call" else f"|{edge.kind}|"
        yield f"  {names[edge.user]} {arrow}{text} {names[edge.used]}"


def as_dot(graph: "Graph") -> Iterator[str]:
    names = _names(graph)
    yield "digraph scellis {"
    yield f"  rankdir={'RL' if graph.inverted else 'LR'};"
    yield "  node [shape=box];"
    for node in graph.nodes:
        yield f'  {names[node.ref]} [label="{_dot(node.ref)}\\n{_dot(_standing(node))}"];'
    for edge in graph.edges:
        style = ", style=dashed" if edge.kind == "backward" else ""
        text = "" if edge.kind == "call" else f' [label="{edge.kind}"{style}]'
        yield f"  {names[edge.user]} -> {names[edge.used]}{text};"
    yield "}"


def _standing(node: "Vertex") -> str:
    parts: list[str] = [node.trust or node.source]
    if node.source in ("file", "path"):
        parts[0] += f" {node.source}"
    if node.min_trust and node.min_trust != node.trust:
        parts[0] += f", min {node.min_trust}"
    if node.effects:
        parts.append(", ".join(node.effects))
    if node.yanked is not None:
        parts.append("YANKED")
    return "; ".join(parts)


def _branches(graph: "Graph") -> Branches:
    branches: Branches = defaultdict(list)
    for edge in graph.edges:
        parent, child = (edge.used, edge.user) if graph.inverted else (edge.user, edge.used)
        branches[parent].append((child, edge.kind))
    return branches


def _levels(roots: list[str], branches: Branches) -> dict[str, int]:
    levels: dict[str, int] = {}
    parents = nearest_parents(roots, lambda pin: [child for child, _ in branches.get(pin, ())])
    for pin, parent in parents.items():
        levels[pin] = 0 if parent is None else levels[parent] + 1
    return levels


def _strokes() -> tuple[str, str, str]:
    if sys.stdout.encoding.lower().startswith("utf"):
        return "├── ", "└── ", "│   "
    return "|-- ", "`-- ", "|   "


def _names(graph: "Graph") -> dict[str, str]:
    return {node.ref: f"n{index}" for index, node in enumerate(graph.nodes)}


def _mermaid(text: str) -> str:
    return _MERMAID_MARKUP.sub(lambda match: f"#{ord(match[0])};", one_line(text))


def _dot(text: str) -> str:
    return one_line(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
