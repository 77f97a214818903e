"""Publishes under crashes and races, with a record of what was promised to whom."""

import io
import itertools
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

from urllib3.exceptions import HTTPError

from scellis.entities.blobs import LARGE_BLOB
from scellis.packs.archive import write_pack
from scellis.registry.admin.fsck import fsck
from scellis.registry.client.credentials import publish_headers
from scellis.registry.ledger.data import Data
from scellis.registry.protocol.checkpoints import open_checkpoint

from support.packing import KEY, Workshop
from support.registries import running_registry

_quiet_registry = partial(running_registry, stderr=subprocess.DEVNULL)


def sample_pack(name, variant=0, large=False):
    """Two entities, so that half of it could be seen. Variants contest the same versions."""
    shop = Workshop()
    files = {"data.bin": os.urandom(LARGE_BLOB)} if large else {}
    leaf = shop.block(f"{name}_leaf", body=f"return x; // {name} {variant}", more_files=files)
    return shop.pack(leaf, shop.block(f"{name}_root", leaf), name=f"ada/{name}")


def digests_of(pack):
    return dict(pack.manifest.entities)


def send(registry, pack):
    """The HTTP status; None if no answer came. Unlike the client, this never retries."""
    write_pack(pack, archive := io.BytesIO())
    headers = publish_headers(pack.digest, registry, registry.key, KEY)
    try:
        return registry.request("POST", "/v1/packs", archive.getvalue(), headers=headers).status
    except HTTPError:
        return None


def resolves(registry, pack):
    answers = {pin: registry.request("GET", f"/v1/entities/{pin}") for pin in pack.entities}
    return {pin: each.json().get("digest") for pin, each in answers.items()} == digests_of(pack)


def delete_index(folder):
    for path in folder.glob("index.sqlite*"):
        path.unlink(missing_ok=True)


class Promises:
    """Every Pack that was sent to one registry, and its answer."""

    def __init__(self, location):
        self.data = Data(location)
        self.sent = []

    def publish(self, registry, pack):
        status = send(registry, pack)
        self.sent.append((pack.manifest.pin, pack.digest, digests_of(pack), status))
        return status

    def check(self):
        """Each acknowledged Pack is there, and any other is there whole or not at all."""
        outcomes = Counter()
        with closing(self.data.read_only_log()) as log:
            view = log.view()
            for pin, digest, entities, status in self.sent:
                there = view.pack_digest(pin) == digest
                found = view.entity_digests(entities).items() & entities.items()
                assert there or status != 200, f"{pin} was acknowledged, and is lost"
                assert len(found) == len(entities) * there, f"{pin} is half there"
                outcomes[f"{status or 'no answer'}, {'there' if there else 'absent'}"] += 1
        return dict(sorted(outcomes.items()))

    def audit(self):
        """The index as the servers left it must agree with one that is built afresh."""
        outcomes, found = self.check(), fsck(self.data)
        assert self.check() == outcomes
        counts = {"batches": found.batches, "unreferenced": len(found.unreferenced)}
        return {"publishes": outcomes, "events": found.events, **counts}


def kill_during_publishes(folder, rounds):
    promises, dice = Promises(folder), random.Random(0)
    for number in range(rounds):
        with _quiet_registry(folder) as registry, ThreadPoolExecutor() as pool:
            under_way = threading.Event()
            names = [f"r{number}_{each}" for each in "abc"]
            senders = [pool.submit(_until_cut, promises, registry, n, under_way) for n in names]
            try:
                assert under_way.wait(60)
                if number % 4 == 1:
                    delete_index(folder)
                time.sleep(dice.uniform(0, 0.06))
            finally:
                assert registry.stop(signal.SIGKILL) == -signal.SIGKILL
            for each in senders:
                each.result()
        if number % 20 == 0:
            promises.audit()
    return promises.audit()


def _until_cut(promises, registry, name, under_way):
    for number in itertools.count():
        pack = sample_pack(f"{name}{number}", large=random.random() < 0.02)
        status = promises.publish(registry, pack)
        under_way.set()
        if not status:
            return
        assert status in (200, 503), status  # The index can be deleted under a request.


def fill_the_disk(folder, rounds, limiting):
    """`limiting(registry, room)` leaves so many bytes for as long as its block lasts."""
    promises, dice, refused = Promises(folder), random.Random(0), []
    with _quiet_registry(folder) as registry:
        assert promises.publish(registry, first := sample_pack("first")) == 200
        for number in range(rounds):
            if number % 2:  # A new index has no spare pages, so it too runs out of room.
                delete_index(folder)
                assert resolves(registry, first)
            with limiting(registry, dice.randrange(number % 5 * 40_000 + 1)):
                for attempt in range(1000):
                    pack = sample_pack(f"r{number}_{attempt}", large=attempt % 9 == 8)
                    if (status := promises.publish(registry, pack)) != 200:
                        break
                assert status == 503, f"a full disk gave {status}"
            promises.check()
            assert promises.publish(registry, sample_pack(f"after{number}")) == 200
            refused.append(pack)
        report = promises.audit()
        assert all(send(registry, pack) == 200 and resolves(registry, pack) for pack in refused)
    return report


def race_replicas(location, key_file, homes, publishes):
    """Each version is offered twice, in different forms, to different replicas."""
    promises, winners, checked = Promises(location), defaultdict(list), []
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(
                _quiet_registry(location, key_file=key_file, env={"SCELLIS_HOME": str(home)})
            )
            for home in homes
        ]
        *survivors, victim = replicas
        killed = threading.Event()

        def offer(number):
            pack = sample_pack(f"p{number // 2}", variant=number % 2)
            if number == publishes // 2:
                killed.set()
                victim.stop(signal.SIGKILL)
            status = promises.publish(replica := replicas[number % len(replicas)], pack)
            if status is None and replica is victim:
                status = promises.publish(survivors[number % 2], pack)
            assert status in (200, 409), status
            if status == 200:
                winners[pack.manifest.pin].append(pack.digest)
                checked.extend(resolving(pack))

        def resolving(pack):
            for replica in replicas:
                try:
                    assert resolves(replica, pack), f"{replica} lacks {pack.manifest.pin}"
                    yield replica
                except HTTPError:
                    assert replica is victim and killed.is_set()

        started = time.monotonic()
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(offer, range(publishes)))
        seconds = round(time.monotonic() - started, 1)
        notes = [each.request("GET", "/v1/checkpoint").data for each in survivors]
    assert len({open_checkpoint(note, victim.key)[:2] for note in notes}) == 1
    assert [len(each) for each in winners.values()] == [1] * (publishes // 2)
    figures = {"winners": len(winners), "resolved at once": len(checked), "seconds": seconds}
    return promises.audit() | figures
