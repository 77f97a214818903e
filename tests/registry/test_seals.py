"""The log's key signs a checkpoint only of what is durably committed."""

import re
import shutil
from contextlib import closing

import msgspec
import pytest
from msgspec import structs

from scellis.packs.keys import Key
from scellis.registry.admin.fsck import fsck
from scellis.registry.ledger import storage
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.ledger.objects import Objects
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.events import OwnerClaimed

from support.drills import delete_index
from support.registries import refused


def claim(log, owner):
    return log.append(lambda _: [OwnerClaimed(0, owner, (log.public_key,))])


@pytest.mark.parametrize("fate", ["loses", "dies"])
def test_nothing_that_the_key_signs_is_a_checkpoint_of_a_fork(tmp_path, monkeypatch, fate):
    signed, sign, commit = [], Key.sign, Objects.commit

    def overtaken(self, number, batch):
        monkeypatch.setattr(Objects, "commit", commit)
        claim(rival, "kim")
        if fate == "dies":
            raise OSError("killed")
        return commit(self, number, batch)

    monkeypatch.setattr(Key, "sign", lambda key, text: signed.append(text) or sign(key, text))
    monkeypatch.setattr(Objects, "commit", overtaken)
    with closing(open_log(tmp_path)) as log, closing(open_log(tmp_path)) as rival:
        if fate == "dies":
            with pytest.raises(OSError, match="killed"):
                claim(log, "ada")
        claim(log, "ada")
        notes = [log.checkpoint(size) for size in range(1, log.view().size + 1)]
    texts = {note.partition(b"\n\n")[0] + b"\n" for note in notes}
    # The text of a note, and a cosignature's message, end with a newline.
    as_notes = {re.sub(rb"^cosignature/v1\ntime \d+\n", b"", x) for x in signed if x[-1:] == b"\n"}
    assert len(texts) == 2 and as_notes == texts


def test_a_batch_that_another_writer_has_not_synced_is_synced_before_its_checkpoint(
    tmp_path, monkeypatch
):
    steps, sign = [], Key.sign
    with closing(open_log(tmp_path)) as log, closing(open_log(tmp_path)) as writer:
        claim(writer, "ada")
        monkeypatch.setattr(storage, "sync_folder", lambda folder: steps.append(folder.name))
        monkeypatch.setattr(Key, "sign", lambda *given: steps.append("sign") or sign(*given))
        for _ in range(2):
            assert open_checkpoint(log.checkpoint(log.view().size), log.public_key).size == 1
    assert steps == ["log", "sign", "sign"]


@pytest.mark.parametrize("harm", ["signature", "size", "no seal", "checkpoint"])
def test_a_batch_without_its_own_seal_is_refused(tmp_path, harm):
    with closing(open_log(tmp_path)) as log:
        claim(log, "ada")
        claim(log, "kim")
        first, last = map(Objects(log.storage).batch, (0, 1))
        change = {
            "signature": {"seal": structs.replace(first.seal, size=2)},
            "size": {"seal": structs.replace(last.seal, size=3)},
            "no seal": {"seal": None},
            "checkpoint": {"checkpoint": log.checkpoint(1)},
        }[harm]
    harmed = msgspec.msgpack.encode(structs.replace(last, **change))
    (tmp_path / "storage/log/1").write_bytes(harmed)
    for opening in (open_log, lambda folder: fsck(Data(folder))):
        with refused("integrity", "log/1 is damaged"):
            opening(tmp_path)


def test_a_running_log_never_moves_to_another_history(tmp_path):
    with closing(open_log(folder := tmp_path / "data")) as log:
        shutil.copytree(folder, fork := tmp_path / "fork", ignore=shutil.ignore_patterns("index*"))
        with closing(open_log(fork)) as other:
            claim(other, "kim")
        claim(log, "ada")
        shutil.copy(fork / "storage/log/0", folder / "storage/log/0")
        delete_index(folder)
        with refused("integrity", "another log"):
            log.view()
