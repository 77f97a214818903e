"""What a later Scellis wrote is refused as that, and left as it is."""

import json
import re
import zipfile

import msgspec
import pytest

import scellis
from scellis.entities.digests import digest_of
from scellis.entities.entity import open_entity
from scellis.entities.errors import ScellisError
from scellis.packs.builtins import core
from scellis.packs.envelope import decode_envelope, payload_type_of, sign
from scellis.packs.keys import load_key, new_key
from scellis.packs.manifest import open_manifest
from scellis.proofs.reports.golden import Golden
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.admin.fsck import fsck
from scellis.registry.ledger import formats
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.relay.journal import Journal

from support.registries import contents, refused


def raise_version(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new, 1))


def assert_refused(folder, action, *arguments):
    before = contents(folder)
    with pytest.raises(ScellisError) as caught:
        action(*arguments)
    assert re.search("newer Scellis|upgrade Scellis", str(caught.value)), caught.value
    assert contents(folder) == before


@pytest.mark.parametrize("operation", ["lock", "sync", "vendor", "upgrade"])
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("scellis.lock", b"format = 1", b"format = 2"), ("vendor/scellis/index", b"r 1", b"r 2")],
)
def test_a_lock_or_a_vendor_folder(first, operation, file, old, new):
    raise_version((folder := first / "workspace") / file, old, new)
    with scellis.Workspace(folder, offline=True) as workspace:
        assert_refused(folder, getattr(workspace, operation))


@pytest.mark.parametrize("version", [1, 2])
def test_a_pack(first, home, version):
    with zipfile.ZipFile(first / "ada-acts-1.pack") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    old = open_manifest(decode_envelope(members["envelope.json"])).document
    later = old.replace(b'"format":1', b'"format":2')
    envelope = sign(payload_type_of("pack", version), later, load_key(home, "ada"))
    with zipfile.ZipFile(path := first / "later.pack", "w") as archive:
        for name, data in (members | {"envelope.json": msgspec.json.encode(envelope)}).items():
            archive.writestr(name, data)
    with scellis.Workspace(first / "workspace", offline=True) as workspace:
        assert_refused(first, lambda: workspace.add(file=path))


def test_an_entity(first):
    document = core().releases["core/add@1"].entity.document.replace(b'"scheme":1', b'"scheme":2')
    assert_refused(first, open_entity, document, digest_of(document))


def test_a_key(first, home):
    raise_version(home / "keys/ada.key", b'_key":1', b'_key":2')
    assert_refused(home, load_key, home, "ada")
    with refused("conflict", "never overwritten"):
        new_key(home, "ada")


def test_a_registrys_storage(first):
    data = Data(folder := first / "registry")
    formats.mark(data.storage, 2, data.public_key())
    assert_refused(folder, open_log, folder)
    assert_refused(folder, fsck, data)
    assert_refused(folder, formats.migrate, data.storage)


def test_a_batch(first):
    storage = first / "registry/storage"
    raise_version(storage / "log/6", b"format\x01", b"format\x02")
    assert_refused(storage, open_log, storage.parent)
    assert_refused(storage, fsck, Data(storage.parent))


def test_a_grant_or_an_entry_of_the_relay(first):
    folder, storage = first / "registry", Data(first / "registry").storage
    raise_version(next(folder.glob("storage/access/grants/*")), b'"format":1', b'"format":2')
    assert_refused(folder, Grants(storage).states)
    raise_version(folder / "storage/relay/journal/1", b"dispatched/1", b"dispatched/2")
    assert_refused(folder, Journal(storage).append, lambda _: None)


def test_a_golden_file(tmp_path):
    (tmp_path / "op.json").write_text(json.dumps({"format": 2, "cases": {}}))
    assert_refused(tmp_path, Golden(tmp_path).accept, "op::case", {})
