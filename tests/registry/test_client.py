"""The client and its store, against a real registry."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from scellis.entities.blobs import LARGE_BLOB
from scellis.entities.errors import ScellisError
from scellis.packs.builtins import core
from scellis.packs.store import Store
from scellis.registry.protocol.routes import normal_url
from scellis.registry.protocol.verifier import verify_evidence

from support.packing import Workshop
from support.registries import client, contents, refused, running_registry

SHOP = Workshop()
WEIGHTS = os.urandom(LARGE_BLOB + 1)
LEAF = SHOP.block("leaf", body="return x; // the leaf's body")
HEAVY = SHOP.block("heavy", more_files={"weights.bin": WEIGHTS})
TOP = SHOP.block("top", LEAF, HEAVY)
NEWER = SHOP.block("leaf", version=2)
LOCKED = dict.fromkeys([LEAF.pin, HEAVY.pin, TOP.pin], "community")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("data")) as url:
        publisher = client(url, tmp_path_factory.mktemp("publisher"))
        publisher.publish(SHOP.pack(LEAF, HEAVY, TOP))
        publisher.publish(SHOP.pack(LEAF, NEWER, version=2))
        yield url


@pytest.fixture
def database(url, home):
    """The file of a store that holds all of LOCKED."""
    with closing(client(url, home)) as registries:
        registries.install(LOCKED)
    return home / "store/v1/store.sqlite"


def use_offline(url, home):
    with closing(client(url, home, offline=True)) as registries:
        releases = registries.closures(LOCKED, []).releases
        files = [digest for each in releases.values() for digest in each.entity.files.values()]
        return releases, {digest: registries.read(digest) for digest in files}


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def test_new_pins_get_the_newest_version_and_the_first_pack(url, home):
    found = client(url, home).closures({}, ["user/ada/top", "user/ada/leaf", "user/ada/absent"])
    assert found.newest == {"user/ada/top": TOP.pin, "user/ada/leaf": NEWER.pin}
    packs = {pin: release.pack for pin, release in found.releases.items()}
    assert packs == dict.fromkeys(LOCKED, "ada/tools@1") | {NEWER.pin: "ada/tools@2"}


def test_a_sync_after_a_lock_fetches_only_files_and_only_once(url, home):
    registries = client(url, home)
    entities = [each.entity for each in registries.closures({}, [TOP.pin]).releases.values()]
    with refused("unresolved", "scellis sync"):
        registries.read(HEAVY.files["weights.bin"])
    assert registries.fetch_missing(entities).fetched == 4
    assert registries.read(HEAVY.files["weights.bin"]) == WEIGHTS
    before = contents(home)
    assert registries.install(LOCKED)[1].fetched == registries.fetch_missing(entities).fetched == 0
    assert contents(home) == before


def test_a_warm_lookup_opens_no_socket_and_loads_nothing_heavy(url, home, database):
    script = f"""
import pathlib, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
from scellis.registry.client.registries import Registries
from scellis.registry.protocol.routes import Route
registries = Registries({{"default": Route({url!r})}}, pathlib.Path({str(home)!r}))
print(len(registries.closures({LOCKED!r}, []).releases))
print([name for name in ("urllib3", "nacl", "numpy", "starlette") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3\n[]\n", "")


def test_offline_refuses_new_pins_and_what_is_missing(url, home, database):
    registries = client(url, home, offline=True)
    with refused("offline", "a new pin.*user/ada/top"):
        registries.closures(LOCKED, ["user/ada/top"])
    with refused("offline", NEWER.pin):
        registries.closures({NEWER.pin: "community"}, [])
    with refused("offline", "'leaf.js' of user/ada/leaf@2"):
        registries.fetch_missing([SHOP.block("leaf", version=2, body="return x; // new")])
    with refused("offline"):
        registries.publish(SHOP.pack(LEAF))


def test_core_needs_no_registry_and_writes_nothing(url, home):
    name, pin = next(iter(core().newest.items()))
    found = client(url, home, offline=True).closures({}, [name, "core/absent"])
    assert found.newest == {name: pin}
    assert found.releases[pin].tiers == ("official",)
    assert contents(home) == {}


def test_a_raised_tier_in_a_lock_is_not_granted(url, home, database):
    for offline in (True, False):
        found = client(url, home, offline=offline).closures({LEAF.pin: "verified"}, [])
        assert found.releases[LEAF.pin].tiers == ("community",)


def test_facts_follow_the_registrys_key_and_not_its_url(url, home, database):
    moved = url.replace("127.0.0.1", "localhost")
    assert set(client(moved, home, key=url.key, offline=True).closures(LOCKED, []).releases) == {
        *LOCKED
    }
    assert use_offline(moved, home) == use_offline(url, home)
    with refused("offline"):
        client(url, home, ada=moved, offline=True).closures(LOCKED, [])
    with refused("offline"):
        client(url, home, key="ed25519:" + 64 * "0", offline=True).closures(LOCKED, [])


def test_an_unreachable_registry_is_named_and_spares_synced_work(tmp_path, home):
    with running_registry(tmp_path) as url:
        client(url, home).publish(SHOP.pack(LEAF))
        client(url, home).install({LEAF.pin: "community"})
    assert client(url, home).install({LEAF.pin: "community"})[1].files == 1
    with refused("failed", f"can't reach the registry at {url}"):
        client(url, home).closures({}, [LEAF.pin])


def test_stored_evidence_proves_the_stored_facts_again(url, home, database):
    store = Store(home)
    stored = store.releases(url.key, LOCKED)
    assert len(stored) == 3
    for pin, (release, evidence) in stored.items():
        proven = verify_evidence(store.read(evidence), [release.entity.document])
        assert (proven.key, proven.releases) == (url.key, {pin: release})


@pytest.mark.parametrize(
    "place", [b"the leaf's body", b'"name":"user/ada/leaf"', b"\xa9community", b"SQLite format"]
)
def test_a_changed_byte_in_the_store_is_refused_and_sync_mends_it(url, home, database, place):
    sound = use_offline(url, home)
    flip(database, database.read_bytes().rindex(place) + 3)
    damaged = contents(home)
    with refused("integrity", "scellis sync"):
        use_offline(url, home)
    with refused("integrity"):
        client(url, home, offline=True).install(LOCKED)
    assert contents(home) == damaged
    client(url, home).install(LOCKED)
    assert use_offline(url, home) == sound


def test_a_changed_large_file_is_refused_and_mended(url, home, database):
    flip(database.with_name(HEAVY.files["weights.bin"].removeprefix("sha256:")), 1000)
    with refused("integrity"):
        use_offline(url, home)
    assert client(url, home).install(LOCKED)[1].size == len(WEIGHTS)
    assert WEIGHTS in use_offline(url, home)[1].values()


def test_sync_restores_lost_evidence(url, home, database):
    flip(database, database.read_bytes().index(b'"type":"publish/1"'))
    client(url, home).install(LOCKED)
    test_stored_evidence_proves_the_stored_facts_again(url, home, database)


def test_facts_cannot_be_moved_to_another_pin(url, home, database):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE releases SET pin = ? WHERE pin = ?", (NEWER.pin, LEAF.pin))
    with refused("integrity", NEWER.pin):
        client(url, home, offline=True).closures({NEWER.pin: "community"}, [])


def test_no_changed_byte_of_the_database_gives_a_wrong_answer(url, home, database):
    sound, original = use_offline(url, home), database.read_bytes()
    codes = set()
    places = [at for at, byte in enumerate(original) if byte or at % 4096 < 110]
    for at in places[:110:3] + places[110::47]:
        flip(database, at)
        try:
            assert use_offline(url, home) == sound
        except ScellisError as error:
            codes.add(error.code)
            client(url, home).install(LOCKED)
            assert use_offline(url, home) == sound, at
        database.write_bytes(original)
    assert codes == {"integrity"}


def test_a_damaged_record_of_the_key_is_not_a_first_use(url, home, database):
    for path in (home / "registries/v1").iterdir():
        flip(path, -5)
    with refused("integrity", "scellis registry forget"):
        client(url, home).closures({}, [TOP.pin])


def test_many_clients_can_fill_one_store_at_once(url, home):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: client(url, home).install(LOCKED), range(8)))
    assert len(use_offline(url, home)[1]) == 4


@pytest.mark.parametrize(
    "text", ["", "packs.test", "ftp://a", "http://a:x", "http://u:p@a", "http://["]
)
def test_a_malformed_url_is_refused(text):
    with refused("input"):
        normal_url(text)
