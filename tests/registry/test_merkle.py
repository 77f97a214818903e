import json
from base64 import b64decode
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scellis.registry.protocol.merkle import (
    Tree,
    check_consistency,
    check_inclusion,
    leaf_hash,
    prove_consistency,
    prove_inclusion,
)

LEAVES = [leaf_hash(b"%d" % number) for number in range(70)]
TREE = Tree(LEAVES)


def defined_root(leaves):
    """The recursive definition in section 2.1 of the RFC."""
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256().digest()
    left, right = halves(leaves)
    return sha256(b"\x01" + defined_root(left) + defined_root(right)).digest()


def halves(leaves):
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return leaves[:split], leaves[split:]


def defined_path(at, leaves):
    """PATH, of section 2.1.1."""
    if len(leaves) == 1:
        return []
    left, right = halves(leaves)
    if at < len(left):
        return [*defined_path(at, left), defined_root(right)]
    return [*defined_path(at - len(left), right), defined_root(left)]


def defined_proof(old, leaves, known=True):
    """SUBPROOF, of section 2.1.2."""
    if old == len(leaves):
        return [] if known else [defined_root(leaves)]
    left, right = halves(leaves)
    if old <= len(left):
        return [*defined_proof(old, left, known), defined_root(right)]
    return [*defined_proof(old - len(left), right, False), defined_root(left)]


def vectors(shared, name):
    lines = (shared / "vectors/merkle" / name).read_text().splitlines()
    assert len(lines) == 98
    for case in map(json.loads, lines):
        yield case, [b64decode(node) for node in case["proof"] or []]


def test_public_inclusion_vectors(shared):
    for case, proof in vectors(shared, "inclusion.jsonl"):
        leaves = {case["leafIdx"]: b64decode(case["leafHash"])}
        accepted = check_inclusion(leaves, case["treeSize"], proof, b64decode(case["root"]))
        assert accepted != case["wantErr"], case["file"]


def test_public_consistency_vectors(shared):
    for case, proof in vectors(shared, "consistency.jsonl"):
        old, new = b64decode(case["root1"]), b64decode(case["root2"])
        accepted = check_consistency(case["size1"], old, case["size2"], new, proof)
        assert accepted != case["wantErr"], case["file"]


def test_every_earlier_root_follows_the_definition():
    for size in range(len(LEAVES) + 1):
        assert TREE.root(size) == defined_root(LEAVES[:size])


def test_the_proofs_that_are_made_follow_the_definitions():
    for size in range(1, 40):
        for at in range(size):
            assert prove_inclusion(TREE, [at], size) == defined_path(at, LEAVES[:size])
            assert prove_consistency(TREE, at + 1, size) == defined_proof(at + 1, LEAVES[:size])


def test_a_truncated_tree_grows_as_if_it_had_never_been_longer():
    tree = Tree(LEAVES[:21] + LEAVES[:30])
    tree.truncate(21)
    tree.extend(LEAVES[21:])
    assert tree.root(len(tree)) == defined_root(LEAVES)


def test_consistency_holds_between_all_sizes_and_fails_for_a_fork():
    fork = Tree([leaf_hash(b"other"), *LEAVES[1:]])
    for size in range(1, 40):
        for old in range(1, size + 1):
            proof = prove_consistency(TREE, old, size)
            assert check_consistency(old, TREE.root(old), size, TREE.root(size), proof)
            assert not check_consistency(old, fork.root(old), size, TREE.root(size), proof)


@settings(derandomize=True, deadline=None)
@given(st.data())
def test_a_shared_proof_binds_each_leaf_and_each_node(data):
    size = data.draw(st.integers(1, len(LEAVES)))
    positions = data.draw(st.sets(st.integers(0, size - 1), min_size=1))
    leaves, root = {at: LEAVES[at] for at in positions}, TREE.root(size)
    proof = prove_inclusion(TREE, positions, size)
    assert check_inclusion(leaves, size, proof, root)
    assert not check_inclusion(leaves, size, [*proof, root], root)
    for at in positions:
        assert not check_inclusion(leaves | {at: bytes(32)}, size, proof, root)
    for at in range(len(proof)):
        assert not check_inclusion(leaves, size, [*proof[:at], bytes(32), *proof[at + 1 :]], root)


def test_all_leaves_together_need_no_proof():
    assert prove_inclusion(TREE, range(70), 70) == []


def test_no_bytes_move_between_a_leaf_and_its_sibling():
    first, second = LEAVES[:2]
    root = TREE.root(2)
    assert check_inclusion({0: first, 1: second}, 2, [], root)
    assert not check_inclusion({0: first + second[:1], 1: second[1:]}, 2, [], root)
    assert not check_consistency(1, first[:-1], 2, root, [first[-1:] + second])


def test_no_proof_reaches_past_the_tree_or_does_without_a_sibling():
    leaf, root = LEAVES[0], TREE.root(2)
    assert not check_inclusion({0: leaf, 5: LEAVES[5]}, 1, [], leaf)
    assert not check_inclusion({0: leaf}, 2, [], sha256(b"\x01" + leaf).digest())
    assert not check_consistency(2, root, 1, root, [])


@pytest.mark.parametrize("old", [3, 7])
def test_a_consistency_proof_has_nothing_to_spare(old):
    proof = [*prove_consistency(TREE, old, 7), LEAVES[0]]
    assert not check_consistency(old, TREE.root(old), 7, TREE.root(7), proof)
