"""A dependency graph as Scellis workspaces: one function block for each node."""

import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import msgspec

Graph = dict[str, list[str]]  # each node's direct dependencies

BODY_BYTES = 1024
OWNERS = 20


def own_graph(size: int) -> Graph:
    """A seeded tree of fan-out 3, with up to two more edges from each inner node."""
    chance = random.Random(size)
    names = [f"n{number:05d}" for number in range(size)]
    graph = {}
    for number, name in enumerate(names):
        below = names[3 * number + 1 : 9 * number + 9]
        graph[name] = sorted({*below[:3], *chance.sample(below, min(2, len(below)))})
    return graph


def spread_owner(node: str) -> str:
    return f"owner{_number(node) % OWNERS}"


@dataclass(frozen=True)
class Workload:
    """A block has a call site for each dependency. At run time it calls the first, and adds a
    constant of its own, so a run loads the whole closure and its result is known."""

    graph: Graph
    owner_of: Callable[[str], str] = spread_owner
    builtins: ClassVar[tuple[str, ...]] = ("core/add",)  # what every body calls

    @property
    def roots(self) -> list[str]:
        used = set().union(*self.graph.values())
        return [node for node in self.graph if node not in used]

    def id(self, node: str) -> str:
        return f"user/{self.owner_of(node)}/{node}"

    def pin(self, node: str) -> str:
        return f"{self.id(node)}@1"

    def chain(self, node: str) -> list[str]:
        """The nodes that a run of `node` calls, down to a leaf."""
        return [node, *(self.chain(self.graph[node][0]) if self.graph[node] else ())]

    def added_by(self, node: str) -> int:
        return sum(map(_constant, self.chain(node)))

    def record(self, node: str) -> dict[str, Any]:
        tensor = {"dtype": ["f32"], "shape": ["..."]}
        return {
            "name": self.id(node),
            "version": 1,
            "summary": f"Synthetic block {node}",
            "taxonomy": "webir.block.function",
            "inputs": [{"name": "x", **tensor}],
            "outputs": [{"name": "out", **tensor}],
            "effects": [],
        }

    def body(self, node: str) -> bytes:
        calls = [f'ctx.call("{self.pin(each)}", x)' for each in self.graph[node]] or ["x"]
        lines = [f"const next = [{', '.join(f'() => {call}' for call in calls)}];"]
        while sum(map(len, lines)) < BODY_BYTES:
            token = hashlib.sha256(f"{node}/{len(lines)}".encode()).hexdigest()[:32]
            lines.append(f'function label{len(lines)}(text) {{ return text + "{token}"; }}')
        lines.append(f"return ctx.tensor.add(next[0](), {_constant(node)});\n")
        return "\n".join(lines).encode()

    def write_consumer(self, folder: Path) -> None:
        """A workspace that requires the roots, as each peer's project does."""
        folder.mkdir(parents=True)
        requires = "".join(f'"{self.id(node)}" = 1\n' for node in self.roots)
        (folder / "scellis.toml").write_text(f"[requires]\n{requires}")

    def write_author(self, folder: Path, owner: str) -> None:
        """A workspace that holds every node as an entity of its own."""
        (folder / "entities").mkdir(parents=True)
        pack = f'name = "{owner}/blocks"\nversion = 1\nsummary = "Blocks"\nlicense = "MIT"\n'
        (folder / "scellis.toml").write_text(f"[pack]\n{pack}")
        for node in self.graph:
            fields = self.record(node).items()
            lines = [f"{key}: {msgspec.json.encode(value).decode()}\n" for key, value in fields]
            (folder / "entities" / f"{node}.yaml").write_text("".join(lines))
            (folder / "entities" / f"{node}.js").write_bytes(self.body(node))


def _number(node: str) -> int:
    return int(node[1:])


def _constant(node: str) -> int:
    return 1 + _number(node) % 97
