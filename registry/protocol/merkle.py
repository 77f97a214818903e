"""The Merkle tree of RFC 6962, with each kind of proof made and checked by a pair of functions.

A leaf is SHA-256(0x00, data) and an inner node SHA-256(0x01, left, right); a node without a
sibling moves up a level unchanged. An inclusion proof lists, level by level and from the left, the
nodes that can't be computed from the leaves in question. For one leaf that is the RFC's audit
path; many leaves share their nodes.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

HASH_BYTES = 32


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """The hashes of all complete subtrees, which also answer for every earlier size."""

    def __init__(self, leaves: Iterable[bytes] = ()) -> None:
        self._levels = [bytearray() for _ in range(64)]
        self.extend(leaves)

    def __len__(self) -> int:
        return len(self._levels[0]) // HASH_BYTES

    def extend(self, leaves: Iterable[bytes]) -> None:
        for node in leaves:
            for level in self._levels:
                level += node
                if len(level) % (2 * HASH_BYTES):
                    break
                node = node_hash(bytes(level[-2 * HASH_BYTES : -HASH_BYTES]), node)

    def truncate(self, size: int) -> None:
        for height, level in enumerate(self._levels):
            del level[(size >> height) * HASH_BYTES :]

    def root(self, size: int) -> bytes:
        return self.node((size - 1).bit_length(), 0, size) if size else sha256().digest()

    def node(self, height: int, position: int, size: int) -> bytes:
        """A node of the tree as it was with `size` leaves."""
        if (position + 1) << height <= size:
            return bytes(self._levels[height][position * HASH_BYTES : (position + 1) * HASH_BYTES])
        left = self.node(height - 1, 2 * position, size)
        if (2 * position + 1) << (height - 1) >= size:
            return left
        return node_hash(left, self.node(height - 1, 2 * position + 1, size))


def prove_inclusion(tree: Tree, positions: Iterable[int], size: int) -> list[bytes]:
    proof = []
    known = set(positions)
    for height in range((size - 1).bit_length()):
        last = (size - 1) >> height
        siblings = {position ^ 1 for position in known} - known
        proof += [tree.node(height, each, size) for each in sorted(siblings) if each <= last]
        known = {position >> 1 for position in known}
    return proof


def check_inclusion(
    leaves: Mapping[int, bytes], size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    """Whether each leaf hash stands at its position in the tree of `size` leaves with `root`."""
    if not all(0 <= at < size and len(leaf) == HASH_BYTES for at, leaf in leaves.items()):
        return False
    if not leaves:
        return not proof
    given = iter(proof)
    known = dict(sorted(leaves.items()))
    for height in range((size - 1).bit_length()):
        last = (size - 1) >> height
        parents = {}
        for position, node in known.items():
            if position >> 1 in parents:
                continue
            if position ^ 1 <= last:
                sibling = known.get(position ^ 1) or next(given, b"")
                if len(sibling) != HASH_BYTES:
                    return False
                node = node_hash(sibling, node) if position & 1 else node_hash(node, sibling)
            parents[position >> 1] = node
        known = parents
    return known[0] == root and next(given, None) is None


def prove_consistency(tree: Tree, old_size: int, size: int) -> list[bytes]:
    """The old tree's last complete subtree, unless that is all of it, and the path from there."""
    if old_size == size:
        return []
    height, position = _last_subtree(old_size)
    proof = [tree.node(height, position, size)] if position else []
    while last := (size - 1) >> height:
        if position ^ 1 <= last:
            proof.append(tree.node(height, position ^ 1, size))
        height, position = height + 1, position >> 1
    return proof


def check_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the tree with `root` starts with the leaves of the tree with `old_root`."""
    if not 0 < old_size <= size:
        return False
    if old_size == size:
        return not proof and old_root == root
    height, position = _last_subtree(old_size)
    given = iter(proof)
    old = new = next(given, b"") if position else old_root
    while last := (size - 1) >> height:
        if position ^ 1 <= last:
            sibling = next(given, b"")
            if len(sibling) != HASH_BYTES:
                return False
            if position & 1:
                old, new = node_hash(sibling, old), node_hash(sibling, new)
            else:
                new = node_hash(new, sibling)
        height, position = height + 1, position >> 1
    return (old, new) == (old_root, root) and next(given, None) is None


def _last_subtree(size: int) -> tuple[int, int]:
    """The height and position of the largest complete subtree that ends at leaf `size`."""
    height = (size & -size).bit_length() - 1
    return height, (size >> height) - 1
