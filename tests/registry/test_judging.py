"""What a subscriber, an author and a run make sure of before they spend any work."""

import io
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import scellis
from scellis.engine.tuned import with_tuned
from scellis.packs.archive import write_pack
from scellis.packs.builtins import core
from scellis.packs.keys import key_path, new_key
from scellis.registry.protocol.relay import Job, Subject, Vouched
from scellis.resolver.closure import Closure, Node
from scellis.studio.releasing import gates
from scellis.subscribing.judging import _opened, judge

from support.authoring import block, refusal
from support.closures import write_files
from support.packing import Workshop
from support.registries import refused

SHOP = Workshop()
PACK = SHOP.pack(SHOP.block("leaf"))


def archive_of(pack):
    write_pack(pack, archive := io.BytesIO())
    return archive


def subject_of(pack):
    return Subject(pack.manifest.pin, pack.digest, False)


def test_a_subscriber_proves_only_the_jobs_pack_and_only_a_sealed_one():
    other = SHOP.pack(SHOP.block("leaf", body="return (;"))
    with refused("integrity", "not the job's Pack"):
        _opened(archive_of(PACK), subject_of(other))
    with refused("gate", "lockfile gate"):
        _opened(archive_of(other), subject_of(other))


def test_a_release_that_the_log_lacks_gets_no_verdict():
    session = SimpleNamespace(registries=SimpleNamespace(pack_digest=lambda pin: None))
    job = Job("1", Vouched("lab", 3, subject_of(PACK), 0))
    with refused("integrity", "log doesn't have"):
        judge(session, job, archive_of(PACK), None)


def test_the_licence_gate_speaks_even_where_no_pin_resolves(tmp_path):
    write_files(tmp_path, {"scellis.toml": '[pack]\nname = "ada/a"\nversion = 1\nsummary = "S"\n'})
    write_files(tmp_path / "entities", block("user/ada/top", ["user/ada/absent"]))
    with scellis.Workspace(tmp_path, offline=True) as workspace:
        failed = {each.message.partition(" gate: ")[0] for each in refusal(workspace.publish)}
    assert {"lockfile", "licence"} <= failed


@pytest.mark.parametrize("own", [True, False])
def test_a_tuned_kernel_serves_only_its_ops_digest(own):
    op = core().releases["core/sum@1"].entity
    node = Node(op if own else replace(op, digest=PACK.digest), "core")
    assert bool(with_tuned(Closure({op.pin: node}, core().blobs.__getitem__)).overrides) == own


def test_no_pack_file_is_written_with_a_private_key_in_it(tmp_path, home):
    new_key(home, "ada")
    config = '[pack]\nname = "ada/a"\nversion = 1\n'
    write_files(tmp_path, {"scellis.toml": config, "README": key_path(home, "ada").read_bytes()})
    write_files(tmp_path / "entities", block("user/ada/top"))
    with scellis.Workspace(tmp_path, offline=True) as workspace, refused("gate", "private key"):
        workspace.pack()
    assert not (tmp_path / "dist").exists()


def test_the_studios_checklist_judges_the_licence_beside_a_wrong_record(tmp_path):
    write_files(tmp_path, {"scellis.toml": "", "entities/wrong.yaml": "name: 1\n"})
    with scellis.Workspace(tmp_path, offline=True) as workspace, workspace.session() as session:
        assert "licence gate" in str(gates(session))
