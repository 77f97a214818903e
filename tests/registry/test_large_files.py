"""Large files are streamed, verified as they are used, and sent only where they are lacking."""

import hashlib
import io
import mmap
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from scellis.entities import digest_cache
from scellis.entities.blobs import in_file, in_memory, mismatch
from scellis.entities.digests import digest_of
from scellis.entities.limits import MIB
from scellis.packs.archive import PackLimits, read_pack, write_pack
from scellis.project.targets import target_of
from scellis.registry.admin.backups import back_up
from scellis.registry.admin.fsck import fsck
from scellis.registry.admin.mirroring import mirror
from scellis.registry.client.credentials import request_header
from scellis.registry.client.transport import JSON_BYTES, Transport
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.ledger.objects import blob_key
from scellis.registry.server.publishing import commit_pack
from scellis.registry.server.upstreams import Upstreams

from support.authoring import FIXTURES
from support.mapping import mapped
from support.packing import KEY, Workshop
from support.registries import client, refused, running_registry

SHOP = Workshop()
WEIGHTS, OTHER = os.urandom(2 * MIB + 1), os.urandom(MIB)
DIGEST = digest_of(WEIGHTS)


def heavy(name, data=WEIGHTS):
    """A Pack of one block with a large file."""
    return SHOP.pack(SHOP.block(name, more_files={"w.bin": data}), name=f"ada/{name}")


def thin(pack):
    write_pack(pack, archive := io.BytesIO(), without=pack.large_files)
    return archive


def send_thin(url, pack):
    headers = request_header(pack.digest, url.key, KEY) | {"Content-Type": "application/zip"}
    return url.request("POST", "/v1/packs", thin(pack).getvalue(), headers=headers)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_registry(data := tmp_path_factory.mktemp("large")) as url:
        client(url, tmp_path_factory.mktemp("publisher")).publish(heavy("first"))
        url.data = data
        yield url


@pytest.fixture
def requests(monkeypatch):
    paths, send = [], Transport.open

    def noting(self, url, path, *rest, **options):
        paths.append(path)
        return send(self, url, path, *rest, **options)

    monkeypatch.setattr(Transport, "open", noting)
    return paths


@pytest.mark.parametrize(
    "changed", [WEIGHTS[:-1] + b"ab", WEIGHTS[::-1], WEIGHTS[:-1], b""], ids=len
)
def test_nobody_gets_all_of_a_file_that_changed_after_it_was_opened(changed, tmp_path):
    (path := tmp_path / "file").write_bytes(WEIGHTS)
    blob, given = in_file(path, DIGEST, mismatch(DIGEST, "it")), io.BytesIO()
    assert blob.read() == WEIGHTS
    path.write_bytes(changed)
    with refused("integrity", "it should be"):
        given.writelines(blob.chunks())
    assert given.tell() < len(WEIGHTS)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_any_place_in_a_pack_file_can_be_read(method):
    write_pack(heavy("first"), written := io.BytesIO())
    with zipfile.ZipFile(written) as old, zipfile.ZipFile(copy := io.BytesIO(), "w", method) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    blob = read_pack(copy).open(DIGEST)
    for start, size in [(0, 8), (MIB - 3, MIB + 2), (2 * MIB, 99), (3 * MIB, 1)]:
        assert blob.peek(start, size) == WEIGHTS[start : start + size]


def test_an_unchanged_file_is_hashed_once_and_a_wrong_memory_is_dropped(team, home, monkeypatch):
    files = team.block("big", files=["w.bin"]) | {"w.bin": WEIGHTS}
    workspace, hashed, hash_file = team.workspace("big", files), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *it: hashed.append(1) or hash_file(*it))
    monkeypatch.setattr(digest_cache, "SETTLED_SECONDS", 600)
    workspace.check()
    assert not (home / "cache/digests").exists()  # It could still change within the same tick.
    monkeypatch.setattr(digest_cache, "SETTLED_SECONDS", -1)
    workspace.lock()
    hashed.clear()
    assert workspace.check() and not workspace.lock().changed and not workspace.sync().changed
    assert not hashed

    before = (path := workspace.root / "entities/w.bin").stat()
    path.write_bytes(WEIGHTS[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert workspace.check() and hashed and workspace.lock().changed

    [entry] = (home / "cache/digests/v1").iterdir()
    entry.write_text(entry.read_text().replace(digest_of(WEIGHTS[::-1]), DIGEST))
    with refused("integrity", "w.bin should be"):
        workspace.pack()
    assert workspace.pack().files[-1] == ("w.bin", len(WEIGHTS))


def test_a_stale_digest_is_not_published_even_where_the_registry_has_the_file(team, monkeypatch):
    monkeypatch.setattr(digest_cache, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(digest_cache, "_stamp", lambda _: "a change leaves no mark")
    workspace = team.workspace("big", team.block("big", files=["w.bin"]) | {"w.bin": WEIGHTS})
    workspace.lock()
    workspace.publish()
    (workspace.root / "entities/w.bin").write_bytes(WEIGHTS[::-1])
    with refused("integrity", "w.bin should be"):
        workspace.publish()
    assert workspace.lock().changed


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="it needs a tmpfs")
def test_a_write_to_a_memory_map_on_a_tmpfs_changes_the_digest(home, monkeypatch):
    monkeypatch.setattr(digest_cache, "SETTLED_SECONDS", -1)
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(MIB)
        with mmap.mmap(file.fileno(), 0) as memory:
            for value in (1, 2):
                memory[0] = value
                found = digest_cache.DigestCache(home).digest(Path(file.name))
                assert found == digest_of(memory[:])


def test_a_write_to_a_dirty_memory_map_changes_the_digest(tmp_path, home, monkeypatch):
    monkeypatch.setattr(digest_cache, "SETTLED_SECONDS", -1)
    (path := tmp_path / "w.bin").write_bytes(bytes(MIB))
    with mapped(path) as memory:
        for value in (1, 2):
            memory[0] = value
            assert digest_cache.DigestCache(home).digest(path) == digest_of(memory[:])
            time.sleep(0.02)  # past the clock's tick


def test_small_packs_cost_no_more_requests_and_held_files_none(url, home, requests):
    with closing(client(url, home)) as registries:
        registries.publish(SHOP.pack(SHOP.block("small"), name="ada/small"))
        assert "/v1/lacking" not in requests and requests.count("/v1/packs") == 1
        registries.publish(heavy("same"))
        registries.publish(heavy("other", OTHER))
        costs = {}
        for name in ("first", "small", "same", "other"):
            requests.clear()
            costs[name] = registries.install({}, [f"user/ada/{name}"])[1].size // MIB, len(requests)
    assert costs == {"first": (2, 1), "small": (0, 1), "same": (0, 1), "other": (1, 2)}
    assert registries.open(digest_of(OTHER)).read() == OTHER  # after `close`


def test_a_file_that_is_left_out_must_be_there_and_meets_the_gates_and_limits(url):
    answer = send_thin(url, heavy("unknown", os.urandom(MIB)))
    assert answer.status == 400 and "is missing" in answer.json()["errors"][0]["message"]
    with refused("limit"):
        read_pack(thin(heavy("two")), PackLimits(2 * MIB), lambda _: in_memory(WEIGHTS, DIGEST))

    storage = Data(url.data).storage
    secret = bytes(4 * MIB - 9) + b"-----BEGIN PRIVATE KEY-----"
    storage.create(blob_key(digest_of(secret)), secret)
    [problem] = send_thin(url, heavy("secret", secret)).json()["errors"]
    assert problem["message"] == "metadata gate: 'w.bin' holds a private key"

    storage.create(key := blob_key(digest_of(rotten := os.urandom(MIB))), rotten[::-1])
    assert send_thin(url, heavy("rotten", rotten)).status == 500
    assert url.request("GET", f"/v1/blobs/{digest_of(rotten)}").status == 500
    (url.data / "storage" / key).unlink()


def test_a_digest_is_no_way_into_a_private_registry(url):
    with running_registry(url.data, private=True) as private:
        assert private.request("POST", "/v1/lacking", {"digests": [DIGEST]}).status == 401
        assert send_thin(private, heavy("claimed")).status == 401
    assert send_thin(url, heavy("claimed")).status == 200


def test_a_copy_from_an_upstream_takes_only_the_lacking_file(url, tmp_path, requests):
    client(url, tmp_path / "home").publish(again := heavy("again"))
    with closing(open_log(tmp_path / "private")) as log:
        for name, pack, asked in (("a", heavy("first"), 2), ("b", again, 1)):
            requests.clear()
            user = SHOP.block(f"user/acme/{name}", *pack.entities.values())
            commit_pack(
                SHOP.pack(user, name=f"acme/{name}"), log, None, Upstreams([url], log.storage)
            )
            assert len(requests) == asked and log.view().read(DIGEST) == WEIGHTS


def test_no_operation_holds_a_large_file(team, url, tmp_path, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", url)
    size, big = 48 * MIB, team.id("big")
    author = team.workspace("big", team.block("big", files=["w.bin"]) | {"w.bin": bytes(size)})
    user, filer = team.workspace("user"), team.workspace("filer")
    steps = {
        "lock": author.lock,
        "pack": lambda: author.pack(tmp_path / "big.zip"),
        "publish": author.publish,
        "add": lambda: user.add(big),
        "sync": user.sync,
        "vendor": user.vendor,
        "fork": lambda: user.fork(big, "mine"),
        "add a file": lambda: filer.add(file=tmp_path / "big.zip"),
        "mirror": lambda: mirror(url, Data(tmp_path / "mirror"), home),
        "fsck": lambda: fsck(Data(tmp_path / "mirror")),
        "backup": lambda: back_up(Data(tmp_path / "mirror"), Data(tmp_path / "backup")),
    }
    for name, step in steps.items():
        tracemalloc.start()
        try:
            step()
            # Room for a JSON answer is set aside, though never filled.
            assert tracemalloc.get_traced_memory()[1] < JSON_BYTES + 8 * MIB < size, name
        finally:
            tracemalloc.stop()
    assert (user.root / "entities/mine/w.bin").stat().st_size == size


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_second_version_sends_its_weights_no_second_time():
    """The quick form of scripts/check-large-model."""
    script = FIXTURES.parent / "scripts/check-large-model"
    command = [sys.executable, script, "--mib", "4", "--device", "reference"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_file_outlives_its_session_from_every_source(team, url, tmp_path, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", url)
    author = team.workspace("own", team.block("big", files=["w.bin"]) | {"w.bin": WEIGHTS})
    author.lock()
    author.publish()
    stored, vendored, filed, borrowed = map(team.workspace, "svfb")
    stored.add(big := team.id("big"))
    vendored.add(big)
    vendored.vendor()
    filed.add(file=author.pack(tmp_path / "big.zip").path)
    borrowed.add(path=author.root)
    for workspace in (author, stored, vendored, filed, borrowed):
        with workspace.session() as session:
            read = target_of(session, big).closure.read
        assert read.open(DIGEST).peek(MIB, 5) == WEIGHTS[MIB : MIB + 5]
        assert read(DIGEST) == WEIGHTS
