"""A registry in a bucket: on SeaweedFS, and behind a gateway that makes it misbehave."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler

import pytest
import urllib3

from scellis.entities.blobs import in_memory
from scellis.entities.digests import digest_of
from scellis.entities.limits import MIB
from scellis.registry.admin.backups import back_up, restore
from scellis.registry.admin.fsck import fsck
from scellis.registry.ledger import bucket
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.ledger.objects import Objects
from scellis.registry.relay.operating import Operator
from scellis.registry.relay.relay import Relay
from scellis.registry.server.publishing import commit_pack

from support.buckets import BUCKET, NO_SEAWEEDFS, WEED, shared_seaweedfs, use_endpoint
from support.drills import race_replicas, resolves, sample_pack, send
from support.loopback import serving
from support.missing import give_up
from support.owners import small_pack
from support.registries import refused, running_registry


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory, worker_id):
    if not WEED:
        give_up(NO_SEAWEEDFS)
    base = tmp_path_factory.getbasetemp()
    with shared_seaweedfs(base if worker_id == "master" else base.parent) as url:
        yield url


@pytest.fixture
def place(endpoint, monkeypatch):
    use_endpoint(monkeypatch, endpoint)
    return f"s3://{BUCKET}/{os.urandom(6).hex()}"


@contextmanager
def unreliable(endpoint, monkeypatch, meddle):
    """`meddle(method, forward)` gives the answer to each request, or None to give none."""

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = {"body": body or None, "headers": dict(self.headers), "retries": False}
            answer = meddle(
                self.command, lambda: urllib3.request(self.command, endpoint + self.path, **request)
            )
            if answer:
                self.send_response_only(answer.status)
                for name, value in answer.headers.items():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.data)

        def do_GET(self):
            self.do_PUT()

        def do_HEAD(self):
            self.do_PUT()

    with serving(Handler) as server:
        use_endpoint(monkeypatch, server.url)
        yield


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_both_kinds_of_storage_agree(kind, request, tmp_path):
    storage = Data(tmp_path if kind == "folder" else request.getfixturevalue("place")).storage
    assert storage.get("a/b") is storage.size("a/b") is storage.get_range("a/b", 0, 1) is None
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda _: storage.create("a/b", b"01234"), range(3))) == 1
    assert storage.create("ab", b"") and storage.get("ab") == b""
    assert (storage.size("a/b"), storage.get_range("a/b", 3, 9)) == (5, b"34")
    assert (list(storage.keys("a")), sorted(storage.keys())) == (["a/b"], ["a/b", "ab"])


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_a_blob_of_several_parts_is_stored_only_if_it_verifies(kind, request, tmp_path):
    storage = Data(tmp_path if kind == "folder" else request.getfixturevalue("place")).storage
    data, objects = os.urandom(bucket.PART_BYTES + 3 * MIB), Objects(storage)
    with refused("integrity"):
        objects.put_blobs([in_memory(data[::-1], digest := digest_of(data))])
    assert objects.open(digest) is None
    objects.put_blobs([in_memory(data, digest)])
    assert storage.create("copy", objects.open(digest))  # as a backup reads while it writes
    assert storage.get("copy") == data and not storage.create("copy", objects.open(digest))
    assert objects.open(digest).peek(len(data) - 2, 9) == data[-2:]


def test_three_replicas_make_one_log(place, tmp_path):
    report = race_replicas(place, tmp_path / "key", [tmp_path / name for name in "abc"], 24)
    assert (report["winners"], report["events"]) == (12, 13)


def test_a_write_whose_answer_is_lost_learns_who_won(place, endpoint, monkeypatch):
    def swallow(method, forward):
        answer = forward()
        return None if method == "PUT" else answer

    with unreliable(endpoint, monkeypatch, swallow):
        storage = Data(place).storage
        assert [storage.create("key", b"same") for _ in range(2)] == [True, False]


def test_a_store_that_ignores_conditions_is_refused(place, endpoint, monkeypatch, tmp_path):
    def accept(method, forward):
        answer = forward()
        if answer.status == 412:
            answer.status, answer.headers["ETag"] = 200, '"1"'
        return answer

    with unreliable(endpoint, monkeypatch, accept), refused("failed", "ignores conditional"):
        open_log(place, tmp_path / "key")


def test_a_silent_store_times_out_and_then_fails_at_once(place, endpoint, monkeypatch):
    monkeypatch.setattr(bucket, "SILENCE_SECONDS", 0.1)
    monkeypatch.setattr(bucket, "PAUSE_SECONDS", 600)
    with unreliable(endpoint, monkeypatch, lambda *_: time.sleep(600)):
        storage = Data(place).storage
        for message in ("doesn't answer", "a moment ago"):
            with pytest.raises(OSError, match=message):
                storage.get("key")


def test_an_outage_gives_503_and_passes(place, endpoint, monkeypatch, tmp_path):
    down, pack = threading.Event(), sample_pack("one")
    with (
        unreliable(endpoint, monkeypatch, lambda _, forward: None if down.is_set() else forward()),
        running_registry(place, key_file=tmp_path / "key") as registry,
    ):
        down.set()
        answer = registry.request("GET", "/v1/checkpoint")
        assert answer.status == send(registry, pack) == 503 and b"127.0.0.1" not in answer.data
        down.clear()
        time.sleep(bucket.PAUSE_SECONDS)
        assert send(registry, pack) == 200 and resolves(registry, pack)


def test_a_registry_moves_between_folders_and_buckets_without_its_key(place, tmp_path):
    with closing(open_log(tmp_path / "first")) as log:
        commit_pack(sample_pack("one", large=True), log)
    first, secret = Data(tmp_path / "first"), (tmp_path / "first/registry.key").read_bytes()
    with refused("input", "--backup-key-file"):
        back_up(first, Data(f"{place}/backup"))
    back_up(first, remote := Data(f"{place}/backup", tmp_path / "backup.key"))
    restore(remote, second := Data(f"{place}/second", tmp_path / "second.key"))
    back_up(second, local := Data(tmp_path / "backup"))
    restore(local, third := Data(tmp_path / "third"))
    assert fsck(first) == fsck(second) == fsck(third)
    assert third.key_file.read_bytes() == secret
    everything = Data(place).storage
    assert not any(secret in everything.get(key) for key in everything.keys(""))


def test_a_missing_bucket_is_named(place, tmp_path):
    absent = Data("s3://absent/registry", tmp_path / "registry.key")
    for attempt in (absent.public_key, lambda: open_log(absent.location, absent.key_file)):
        with refused("input", "bucket .* doesn't exist"):
            attempt()


def test_a_replica_needs_the_registrys_own_key(place, tmp_path):
    with refused("input", "--key-file"):
        open_log(place)
    open_log(place, tmp_path / "key").close()
    with refused("integrity", "is missing"):
        open_log(place, tmp_path / "absent")
    open_log(tmp_path / "other").close()
    with refused("integrity", "another key"):
        open_log(place, tmp_path / "other/registry.key")


def test_bad_settings_are_refused_before_any_client_exists(monkeypatch):
    monkeypatch.setattr(bucket, "S3Store", lambda *_, **__: pytest.fail("a client was made"))
    use_endpoint(monkeypatch, "127.0.0.1:1")
    for location in ("s3://", "s3:/b", "s3://b/../c", "gs://b", "s3://b"):
        with refused("input"):
            Data(location)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with refused("input", "no credentials"):
        Data("s3://b/c")


def test_replicas_in_a_bucket_agree_on_the_relay(place, tmp_path):
    logs = [open_log(place, tmp_path / "key") for _ in range(2)]
    relays, pack = [Relay(log) for log in logs], small_pack("ada")
    Operator(relays[0]).subscribe("lab", identity=pack.signer, owners=["ada"], level=4)
    commit_pack(pack, logs[0])
    with ThreadPoolExecutor(2) as pool:
        assert [[*holds] for holds in pool.map(Relay.holds, relays)] == [["ada/leaf@1"]] * 2
    assert relays[0].checks("ada/leaf@1") == relays[1].checks("ada/leaf@1")
    Operator(relays[1]).subscribe("lab", level=3)
    assert relays[0].holds() == {}
    back_up(Data(place, tmp_path / "key"), Data(tmp_path / "backup"))
    assert len(list((tmp_path / "backup/storage/relay/journal").iterdir())) == 3
    for log in logs:
        log.close()
