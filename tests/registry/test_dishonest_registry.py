"""The client against a registry that misbehaves."""

import gzip
import io
import itertools
import time
import tracemalloc
import zipfile

import msgspec
import pytest

import scellis
from scellis.entities import limits
from scellis.packs.archive import write_pack
from scellis.packs.keys import Key
from scellis.packs.manifest import sign_manifest
from scellis.packs.pack import Pack
from scellis.registry.client import connections
from scellis.registry.protocol.events import encode_event
from scellis.registry.protocol.merkle import leaf_hash
from scellis.registry.protocol.wire import read_part

from support.closures import write_files
from support.packing import KEY, Workshop
from support.registries import client, contents, refused
from support.simulator import Simulator

SHOP = Workshop()
LEAF = SHOP.block("leaf")
TOP = SHOP.block("top", LEAF)
LATE = SHOP.block("late")
PACK = SHOP.pack(LEAF, TOP)
LOCKED = {TOP.pin: "community"}


@pytest.fixture
def registry():
    simulator = Simulator()
    simulator.claim("ada", KEY)
    simulator.publish(PACK)
    with simulator.listening() as simulator.url:
        yield simulator


def assert_refused(registry, home, match, code="integrity"):
    before = contents(home)
    with refused(code, match) as caught:
        client(registry.url, home).install(LOCKED | {LATE.pin: "community"})
    assert registry.url in str(caught.value)
    assert contents(home) == before
    return caught.value


def listing(entity, pin):
    """A Pack whose owner signs `entity` under another name."""
    pack = SHOP.pack(entity, version=2)
    manifest = msgspec.structs.replace(pack.manifest, entities={pin: entity.digest})
    signed = msgspec.structs.astuple(sign_manifest(manifest, KEY))
    return Pack(*signed, pack.entities, (), pack.read)


def test_an_honest_answer_gives_facts_and_files(registry, home):
    registry.grant(LEAF, "verified")
    registries = client(registry.url, home)
    found, report = registries.install(LOCKED)
    leaf = found.releases[LEAF.pin]
    assert (leaf.entity, leaf.pack, leaf.signer) == (LEAF, "ada/tools@1", KEY.public)
    assert (leaf.tiers, found.releases[TOP.pin].tiers) == (
        ("community", "verified"),
        ("community",),
    )
    assert (report.files, report.fetched, len(registry.queries)) == (2, 2, 1)
    assert LEAF.source(registries.read) == "return x;\n"


def test_every_byte_of_an_answer_matters(registry, home):
    registries, sizes = client(registry.url, home), []

    def flipping(at):
        def send(body):
            sizes.append(len(body))
            return [body[:at] + bytes([body[at] ^ 1 << at % 8]) + body[at + 1 :]]

        return send

    for at in itertools.count():
        if sizes and at >= sizes[0]:
            break
        registry.send = flipping(at)
        with refused("integrity"):
            registries.install(LOCKED)
    assert at > 1000
    assert contents(home) == {}


def test_changed_content(registry, home):
    registry.blobs[LEAF.files["leaf.js"]] = b"return 0;\n"
    assert_refused(registry, home, r"'leaf.js' of user/ada/leaf@1")


def test_an_entity_that_no_manifest_lists(registry, home):
    registry.unasked.append(LATE)
    assert_refused(registry, home, "no signed manifest lists")


@pytest.mark.parametrize("pin", ["user/ada/other@1", "user/ada/late@2"])
def test_a_valid_entity_under_another_name_or_version(registry, home, pin):
    registry.publish(listing(LATE, pin))
    assert_refused(registry, home, f"as '{pin}'")


def test_an_owner_signing_for_another(registry, home):
    registry.claim("eve", key := Key.generate())
    registry.publish(SHOP.pack(LATE, name="eve/tools", key=key))
    assert_refused(registry, home, "no signed manifest lists")


def test_a_wrong_signer(registry, home):
    registry.publish(SHOP.pack(LATE, version=2, key=Key.generate()))
    assert_refused(registry, home, "not a key of its owner")


def test_a_key_bound_only_after_the_publish(registry, home):
    registry.events.reverse()
    assert_refused(registry, home, "not a key of its owner")


def test_an_owner_claimed_again_in_another_spelling(registry, home):
    registry.claim("a_b", KEY)
    registry.claim("a-b", Key.generate())
    assert_refused(registry, home, "claimed twice")


def test_a_forged_signature(registry, home):
    registry.publish(SHOP.pack(LATE, version=2, key=Key.generate()), signer=KEY.public)
    assert_refused(registry, home, "signature of 'ada/tools@2'")


def test_a_pack_under_another_name(registry, home):
    registry.publish(SHOP.pack(LATE, version=2), pack="ada/tools@3")
    assert_refused(registry, home, "as 'ada/tools@3'")


def test_two_digests_for_one_pin(registry, home):
    registry.publish(SHOP.pack(SHOP.block("leaf", body="return x; // other"), version=2))
    assert_refused(registry, home, "given twice")


def test_a_raised_tier(registry, home):
    registry.grant(LEAF, "community")
    raised = encode_event(msgspec.structs.replace(registry.events[-1], tier="verified"))
    registry.edit_evidence = lambda evidence: evidence.events.__setitem__(-1, raised)
    assert_refused(registry, home, "not in the log")


def test_a_tier_that_is_withheld_later(registry, home):
    registry.grant(LEAF, "verified")
    client(registry.url, home).install(LOCKED)

    def withhold(evidence):
        evidence.positions.pop()
        evidence.inclusion = [leaf_hash(evidence.events.pop())]

    registry.edit_evidence = withhold
    with refused("integrity", "denies what it proved about user/ada/leaf@1"):
        client(registry.url, home).closures(LOCKED, [LEAF.pin])
    assert (
        client(registry.url, home).closures(LOCKED, []).releases[LEAF.pin].tiers[-1] == "verified"
    )


@pytest.mark.parametrize("target", [LEAF.pin, "ada/tools@1"])
@pytest.mark.parametrize("locked", [{}, LOCKED])
def test_a_yank_that_is_withheld_later(registry, home, target, locked):
    for undo in (False, True, False):
        registry.yank(target, KEY, undo=undo)
    client(registry.url, home).install(LOCKED)
    before = contents(home)
    for registry.shown in (2, 4):
        with refused("integrity", "denies the yank of user/ada/leaf@1"):
            client(registry.url, home).closures(locked, [LEAF.pin])
    assert contents(home) == before
    registry.shown = None
    registry.yank(target, KEY, undo=True)
    assert client(registry.url, home).closures(locked, [LEAF.pin]).releases[LEAF.pin].yanked is None


@pytest.mark.parametrize("hidden", ["version", "yank"])
def test_audit_finds_what_is_hidden(registry, tmp_path, hidden):
    config = f'[registries]\ndefault = "{registry.url}"\n[requires]\n"user/ada/leaf" = 1\n'
    workspace = scellis.Workspace(write_files(tmp_path / "user", {"scellis.toml": config}))
    workspace.lock()
    assert not workspace.audit().errors
    if hidden == "yank":
        registry.yank(LEAF.pin, KEY)
    else:
        registry.publish(SHOP.pack(SHOP.block("leaf", version=2), version=2))
    registry.shown, registry.entities = 2, [LEAF, TOP]
    assert any(f"withheld the {hidden}" in each.message for each in workspace.audit().errors)


def test_a_closure_with_a_hole(registry, home):
    registry.entities.remove(LEAF)
    assert_refused(registry, home, "left 'user/ada/leaf@1' out")


def test_a_rolled_back_log(registry, home):
    registry.grant(LEAF, "verified")
    client(registry.url, home).install(LOCKED)
    registry.events.pop()
    assert_refused(registry, home, "shrank from 3 events to 2")


def test_a_forked_log(registry, home):
    registry.grant(LEAF, "verified")
    client(registry.url, home).install(LOCKED)
    registry.events.pop()
    registry.grant(TOP, "verified")
    assert_refused(registry, home, "forked")
    registry.publish(SHOP.pack(LATE, version=2))
    assert "scellis registry forget" in str(assert_refused(registry, home, "forked"))


def test_moving_to_another_url_hides_no_rollback_or_fork(registry, home):
    registry.grant(LEAF, "verified")
    client(registry.url, home).install(LOCKED)
    with registry.listening() as registry.url:
        grant = registry.events.pop()
        assert_refused(registry, home, "shrank")
        registry.grant(TOP, "verified")
        assert_refused(registry, home, "forked")
        registry.events[-1] = grant
        registry.publish(SHOP.pack(LATE, version=2))
        assert LATE.pin in client(registry.url, home).closures({}, [LATE.pin]).releases


def test_a_changed_key_is_refused_until_it_is_forgotten(registry, home):
    client(registry.url, home).install(LOCKED)
    registry.key = Key.generate()
    error = assert_refused(registry, home, "not the pinned")
    assert f"scellis registry forget {registry.url}" in error.problems[0].hint
    assert client(registry.url, home).forget(registry.url + "/")
    assert client(registry.url, home).closures({}, ["user/ada/top"]).newest == {
        "user/ada/top": TOP.pin
    }


def test_a_configured_key_holds_from_the_first_answer(registry, home):
    with refused("integrity", "not the pinned"):
        client(registry.url, home, key=Key.generate().public).install(LOCKED)
    assert contents(home) == {}
    assert client(registry.url, home, key=registry.key.public).install(LOCKED)[1].fetched == 2


@pytest.mark.parametrize("days", [2, -2])
def test_a_frozen_log_blocks_only_new_pins(registry, home, days):
    registry.age = days * 24 * 3600
    with refused("integrity", "stale"):
        client(registry.url, home).closures({}, ["user/ada/top"])
    assert contents(home) == {}
    assert TOP.pin in client(registry.url, home).install(LOCKED)[0].releases


def test_endless_data(registry, home):
    registry.send = lambda body: itertools.chain([body], itertools.repeat(bytes(65536)))
    assert_refused(registry, home, "goes on after")
    registry.send = lambda body: itertools.repeat(b"\xff" * 65536)
    assert_refused(registry, home, "a part claims")


def peak_of_refusal(registry, home, match):
    tracemalloc.start()
    try:
        assert_refused(registry, home, match)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def endless_file(registry, size):
    """After a sound first part comes a file of `size` bytes, or more."""

    def send(body):
        head = body[: 4 + len(read_part(io.BytesIO(body), len(body)))]
        return itertools.chain([head, size.to_bytes(4, "big")], itertools.repeat(bytes(65536)))

    registry.send = send


def test_a_well_framed_body_past_its_limit(registry, home):
    endless_file(registry, limits.SOURCE_BYTES + 1)
    assert_refused(registry, home, "the most is 1,048,576")


def test_a_well_framed_data_file_stays_out_of_memory(registry, home):
    registry.entities = []
    registry.publish(SHOP.pack(SHOP.block("late", more_files={"a.bin": b"a"}), version=2))
    endless_file(registry, 64 * limits.MIB)
    assert peak_of_refusal(registry, home, "'a.bin' of user/ada/late@1") < 16 * limits.MIB


def test_files_that_add_up_to_more_than_a_pack(registry, home, monkeypatch):
    monkeypatch.setattr(limits, "PACK_BYTES", 4096)
    files = {"a.bin": b"a" * 3000, "b.bin": b"b" * 3000}
    late = SHOP.block("late", more_files=files)
    registry.publish(SHOP.pack(late, version=2))
    before = contents(home)
    with refused("limit", "takes its Pack past"):
        client(registry.url, home).install(LOCKED | {LATE.pin: "community"})
    assert contents(home) == before


def test_signed_entities_that_were_not_asked_for(registry, home):
    registry.publish(SHOP.pack(padding := SHOP.block("padding"), version=2))
    registry.unasked.append(padding)
    assert_refused(registry, home, "not asked for")


@pytest.mark.parametrize("declared", [b"Content-Encoding: gzip\r\n", b""])
def test_a_zip_bomb_as_an_answer(registry, home, declared):
    bomb = gzip.compress(bytes(32 * limits.MIB), 1)
    registry.headers, registry.send = declared, lambda body: [bomb]
    assert_refused(registry, home, "compressed" if declared else "ends early")


def test_a_zip_bomb_as_a_pack_file(tmp_path, home):
    honest, late = io.BytesIO(), SHOP.block("late", more_files={"a.bin": bytes(8 * limits.MIB)})
    write_pack(SHOP.pack(late), honest)
    root = write_files(tmp_path / "user", {"scellis.toml": ""})
    with (
        zipfile.ZipFile(honest) as source,
        zipfile.ZipFile(tmp_path / "bomb.pack", "w", zipfile.ZIP_DEFLATED) as bomb,
    ):
        for name in source.namelist():
            bomb.writestr(name, source.read(name))
    before = contents(root)
    with refused("limit", "100 times its size"):
        scellis.Workspace(root).add(file=tmp_path / "bomb.pack")
    assert (contents(root), contents(home)) == (before, {})


def test_a_trickle(registry, home, monkeypatch):
    monkeypatch.setattr(connections, "SILENCE_SECONDS", 0.1)
    registry.send = lambda body: (time.sleep(0.02) or bytes([byte]) for byte in body)
    assert_refused(registry, home, "slowest rate", code="limit")


def test_a_registry_is_believed_only_about_its_own_owners(registry, home):
    private, key = Simulator(), Key.generate()
    secret = SHOP.block("user/ac_me/secret", TOP)
    impostor = SHOP.block("user/ac_me/secret", version=2)
    for each, entity in ((private, secret), (registry, impostor)):
        each.claim("ac_me", key)
        each.publish(SHOP.pack(entity, name="ac_me/tools", key=key))
    with private.listening() as url:
        found = client(registry.url, home, **{"ac-me": url}).closures(
            {}, ["user/ada/leaf", "user/ac_me/secret"]
        )
    assert found.newest["user/ac_me/secret"] == secret.pin
    assert set(found.releases) == {secret.pin, TOP.pin, LEAF.pin}
    assert [query.refs for query in private.queries] == [["user/ac_me/secret"]]
    assert [query.refs for query in registry.queries] == [["user/ada/leaf", TOP.pin]]
