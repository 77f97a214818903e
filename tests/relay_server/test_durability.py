"""Webhooks, restarts, replicas and backups."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from scellis.packs.keys import Key
from scellis.registry.admin.backups import back_up, restore
from scellis.registry.admin.fsck import fsck
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.protocol.relay import JobQuery, Notice
from scellis.registry.protocol.signing import open_request
from scellis.registry.protocol.wire import Query
from scellis.registry.relay import journal
from scellis.registry.relay.operating import Operator, operating
from scellis.registry.relay.relay import Relay
from scellis.registry.server.answers import answer
from scellis.registry.server.publishing import commit_pack

from support.owners import small_pack
from support.registries import refused, running_registry
from support.relays import FAILED, Scene, eventually, webhook_receiver


def notified(scene, receiver):
    signed = receiver.next()
    assert signed.signer == scene.url.key
    return open_request(Notice, signed, scene.url.key).job


def delivery(scene, job):
    with scene.operator() as operator, operator.relay.journal.state() as state:
        return state.undelivered.get(job.id)


def test_a_slow_subscriber_delays_neither_others_nor_the_publish(scene):
    with webhook_receiver() as slow, webhook_receiver() as quick:
        slow.open.clear()
        names = [scene.subscribe(1, webhook=each.url) for each in (slow, quick)]
        packs = {scene.publish(scene.pack(f"p{number}")).digest for number in range(6)}
        jobs = [notified(scene, quick) for _ in packs]
        assert {job.vouched.subject.digest for job in jobs} == packs
        assert {job.vouched.subscriber for job in jobs} == {names[1]}
        eventually(lambda: slow.requests.qsize() == 4)
        slow.open.set()
        assert {notified(scene, slow).vouched.subject.digest for _ in packs} == packs
        eventually(lambda: not any(delivery(scene, job) for job in scene.jobs(subscriber=names[0])))
        assert quick.requests.empty()


def test_a_redirect_is_a_failure_and_is_not_followed(scene):
    with webhook_receiver() as moved, webhook_receiver() as target:
        moved.status, moved.location = 307, target.url
        name = scene.subscribe(2, webhook=moved.url)
        scene.publish()
        assert notified(scene, moved) == notified(scene, moved) == scene.job(name)
        assert target.requests.empty()
        assert moved.url.encode() not in scene.url.request("GET", "/v1/relay/jobs").data
        with scene.operator() as operator:
            operator.subscribe(name, webhook="")
        assert delivery(scene, scene.job(name)) is None


def test_retries_and_unmade_jobs_survive_a_kill(tmp_path):
    with webhook_receiver() as receiver:
        receiver.status = 503
        with running_registry(tmp_path) as url:
            scene = Scene(url, tmp_path)
            name = scene.subscribe(4, webhook=receiver.url)
            scene.publish()
            job = notified(scene, receiver)
            eventually(lambda: delivery(scene, job).due < time.time() + 10)  # not its lease
            url.stop(signal.SIGKILL)
        # As if the server had died between a publish's commit and its jobs.
        with closing(open_log(tmp_path)) as log:
            commit_pack(last := scene.pack("last"), log)
        receiver.status = 200
        while not receiver.requests.empty():
            receiver.next()
        with running_registry(tmp_path) as scene.url:
            told = {notified(scene, receiver) for _ in range(2)}
            assert told == set(scene.jobs(subscriber=name)) and job in told
            assert last.digest in {each.vouched.subject.digest for each in told}
            eventually(lambda: not any(delivery(scene, each) for each in told))
    assert receiver.requests.empty()


def test_replicas_make_each_job_once_and_hold_from_the_commit(tmp_path):
    logs = [open_log(tmp_path) for _ in range(4)]
    relays = [Relay(log) for log in logs]
    assert [relay.holds() for relay in relays] == [{}] * 4
    Operator(relays[0]).subscribe("lab", identity=Key.generate().public, owners=["ada"], level=4)
    key = Key.generate()
    packs = [small_pack("ada", f"p{number}", key) for number in range(5)]
    for pack in packs:
        commit_pack(pack, logs[0])
    with ThreadPoolExecutor(4) as pool:
        for holds in pool.map(Relay.holds, relays):
            assert holds.keys() == {pack.manifest.pin for pack in packs}
    first, *others = (relay.jobs(JobQuery()) for relay in relays)
    assert len(first) == len(packs) and others == [first] * 3
    for log in logs:
        log.close()


def test_without_a_hold_an_answer_reads_nothing_of_the_relay(tmp_path, monkeypatch):
    with closing(open_log(tmp_path)) as log:
        relay = log.holds = Relay(log)
        Operator(relay).subscribe("lab", identity=Key.generate().public, owners=["ada"], level=3)
        commit_pack(small_pack("ada"), log)
        first = list(answer(log, Query(["user/ada/leaf"])))
        monkeypatch.delattr(type(relay.journal), "state")
        assert list(answer(log, Query(["user/ada/leaf"]))) == first
        assert log.settled_size() == log.view().size


def test_a_process_starts_from_segments_and_outlives_a_damaged_one(tmp_path, monkeypatch):
    def restarted():
        asked = []
        with closing(open_log(tmp_path)) as log, monkeypatch.context() as patch:
            get = log.storage.get
            patch.setattr(log.storage, "get", lambda key: asked.append(key) or get(key))
            return Operator(Relay(log)).subscriptions(), len(asked)

    monkeypatch.setattr(journal, "SEGMENT_ENTRIES", 10)
    with closing(open_log(tmp_path)) as log:
        operator = Operator(Relay(log))
        for number in range(32):
            operator.subscribe(f"lab{number}", identity=Key.generate().public, owners=["ada"])
        everyone = operator.subscriptions()
    requests = 3 * 2 + 2 + 2  # two for a segment; the rest, with a look for its segment and the end
    assert restarted() == (everyone, requests)
    first, second, _ = sorted((tmp_path / "storage/relay/segments").iterdir())
    first.unlink()
    second.write_bytes(second.read_bytes()[:-9] + b"x" * 9)
    assert restarted() == (everyone, requests + 2 * 9)
    assert restarted() == (everyone, requests + 9)


def test_a_backup_has_the_relay_and_fsck_checks_it(scene, tmp_path):
    name = scene.subscribe(4)
    pin = scene.publish().manifest.pin
    scene.finish(scene.job(name), FAILED)
    assert scene.candidate(scene.pack("trial")).status == 200
    jobs, backup, restored = scene.jobs(), Data(tmp_path / "backup"), Data(tmp_path / "restored")
    back_up(scene.data, backup)
    with refused("conflict", "a copy"), operating(backup):
        pass
    restore(backup, restored)
    assert fsck(restored).unreferenced == []
    with operating(restored) as operator:
        assert operator.relay.jobs(JobQuery(owner=scene.owner)) == jobs
        assert "failed" in operator.relay.holds()[pin]

    folder = tmp_path / "restored/storage/relay"
    (folder / "journal/1").unlink()
    (blob := next((folder / "blobs").iterdir())).unlink()
    blob.write_bytes(b"other")
    with refused("integrity") as caught:
        fsck(restored)
    assert [each.message for each in caught.value.problems] == [
        "relay/journal/1 is missing",
        f"relay/blobs/{blob.name} is damaged",
    ]
