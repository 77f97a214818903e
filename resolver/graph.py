"""Walks over dependency graphs: linear in their size, and without recursion."""

from collections.abc import Callable, Iterable, Mapping


class CycleError(Exception):
    def __init__(self, path: list[str]) -> None:
        super().__init__(" -> ".join(path))
        self.path = path  # ends where it starts


Successors = Callable[[str], Iterable[str]]


def reachable(roots: Iterable[str], successors: Successors) -> list[str]:
    """The roots and all that they lead to, nearest first."""
    return list(nearest_parents(roots, successors))


def nearest_parents(roots: Iterable[str], successors: Successors) -> dict[str, str | None]:
    """For each reachable node, the one before it on a shortest path from a root."""
    parents: dict[str, str | None] = dict.fromkeys(roots)
    queue = list(parents)
    for node in queue:
        for successor in successors(node):
            if successor not in parents:
                parents[successor] = node
                queue.append(successor)
    return parents


def dependencies_first(edges: Mapping[str, Iterable[str]]) -> list[str]:
    """Order the nodes so that each comes after all that it points to."""
    done: dict[str, None] = {}
    for root in edges:
        if root in done:
            continue
        path = [(root, iter(edges[root]))]
        on_path = {root}
        while path:
            node, successors = path[-1]
            for successor in successors:
                if successor in done:
                    continue
                if successor in on_path:
                    names = [name for name, _ in path]
                    raise CycleError([*names[names.index(successor) :], successor])
                path.append((successor, iter(edges[successor])))
                on_path.add(successor)
                break
            else:
                path.pop()
                on_path.remove(node)
                done[node] = None
    return list(done)
