import random

import pytest

from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.registry.ledger.objects import PIECE_BYTES, Objects, blob_key
from scellis.registry.ledger.storage import FolderStorage
from scellis.registry.server.pieces import Pieces

DATA = random.Random(0).randbytes(2 * PIECE_BYTES + 100)
DIGEST = digest_of(DATA)


@pytest.fixture
def objects(tmp_path):
    (objects := Objects(FolderStorage(tmp_path))).put_blobs([DATA])
    return objects


def test_a_later_range_reads_only_its_pieces(objects):
    pieces, blob, offsets = Pieces(), objects.open(DIGEST), []
    watched = blob._replace(read_at=lambda at, size: offsets.append(at) or blob.read_at(at, size))
    assert b"".join(pieces.within(watched, slice(0, len(DATA)))) == DATA
    cases = {(PIECE_BYTES - 1, PIECE_BYTES + 1): 2, (PIECE_BYTES, 2 * PIECE_BYTES): 1}
    for (start, stop), reads in (cases | {(len(DATA) - 1, len(DATA)): 1}).items():
        offsets.clear()
        assert b"".join(pieces.within(watched, slice(start, stop))) == DATA[start:stop]
        assert len(offsets) == reads


@pytest.mark.parametrize("damaged", [DATA[:-1] + b"?", DATA[:-100], DATA + b"?"], ids=len)
def test_later_damage_is_never_sent_and_then_refuses_every_part(objects, tmp_path, damaged):
    pieces, sent = Pieces(), []
    assert next(pieces.within(objects.open(DIGEST), slice(0, 9))) == DATA[:9]
    (tmp_path / blob_key(DIGEST)).write_bytes(damaged)
    with pytest.raises(ScellisError, match="should be"):
        sent += pieces.within(objects.open(DIGEST), slice(0, len(damaged)))
    assert DATA[: 2 * PIECE_BYTES].startswith(b"".join(sent))
    with pytest.raises(ScellisError, match="should be"):
        next(pieces.within(objects.open(DIGEST), slice(0, 9)))
