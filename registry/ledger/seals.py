"""What authenticates a batch in storage.

A writer signs before it knows whether its batch will be committed, and a checkpoint of a batch that
then loses would prove a fork. So it signs a seal, which only proposes a tree. A seal's message is a
DSSE payload of its own type with no final newline, so it is the text of no signed note.
A mirror has no key: its batches carry the origin's checkpoint instead.
"""

from scellis.entities.errors import ScellisError
from scellis.packs.envelope import payload_type_of, signed_bytes
from scellis.packs.keys import Key, verify
from scellis.registry.ledger.objects import Batch, Seal
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.merkle import Tree


def seal(tree: Tree, key: Key) -> Seal:
    return Seal(len(tree), key.sign(_proposal(tree)))


def signs(batch: Batch, tree: Tree, key: str) -> bool:
    """Whether `key` signed for the batch that this tree ends with."""
    if batch.seal is None:
        return _is_checkpoint_of(tree, batch.checkpoint, key)
    return (
        not batch.checkpoint  # It would be served unchecked.
        and batch.seal.size == len(tree)
        and verify(key, _proposal(tree), batch.seal.signature)
    )


def size_after(batch: Batch, key: str) -> int:
    """The number of events in the log up to the batch's end."""
    return (batch.seal or open_checkpoint(batch.checkpoint, key)).size


def _is_checkpoint_of(tree: Tree, note: bytes, key: str) -> bool:
    try:
        checkpoint = open_checkpoint(note, key)
    except ScellisError:
        return False
    return (checkpoint.size, checkpoint.root) == (len(tree), tree.root(len(tree)))


def _proposal(tree: Tree) -> bytes:
    payload = f'{{"root":"{tree.root(len(tree)).hex()}","size":{len(tree)}}}'
    return signed_bytes(payload_type_of("seal", 1), payload.encode())
