"""Walks over dependency graphs: linear in their size, and without recursion."""

from collections.abc import Callable, Iterable, Mapping


class CycleError(Exception):
    def __init__(self, path: list[str]) -> None:
        super().__init__(" -> ".join(path))
        self.path = path  # ends where it starts


def reachable(roots: Iterable[str], successors: Callable[[str], Iterable[str]]) -> list[str]:
    """The roots and all that they lead to, nearest first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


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


def shortest_path(
    roots: Iterable[str], successors: Callable[[str], Iterable[str]], goal: Callable[[str], bool]
) -> list[str]:
    """The shortest chain from a root to a node that meets `goal`; empty if there is none."""
    parents: dict[str, str | None] = dict.fromkeys(roots)
    queue = list(parents)
    for node in queue:
        if goal(node):
            chain = [node]
            while (parent := parents[chain[-1]]) is not None:
                chain.append(parent)
            return chain[::-1]
        for successor in successors(node):
            if successor not in parents:
                parents[successor] = node
                queue.append(successor)
    return []
