"""The verifier by itself, on logs that a registry signs and no honest one would hold."""

import io

import msgspec
import pytest
from msgspec.structs import astuple, replace

from scellis.entities.digests import digest_of
from scellis.entities.entity import open_entity
from scellis.packs.envelope import signed_bytes
from scellis.packs.keys import Key
from scellis.packs.manifest import MANIFEST_TYPE
from scellis.packs.store import Store
from scellis.packs.store_rows import Stored
from scellis.registry.client import transport
from scellis.registry.client.known import Head
from scellis.registry.client.replaying import read_log, standings
from scellis.registry.client.weighing import Answered, weigh
from scellis.registry.protocol import wire
from scellis.registry.protocol.checkpoints import Checkpoint
from scellis.registry.protocol.continuity import Shown, keeps_yanks
from scellis.registry.protocol.events import (
    EntitiesCopied,
    KeysChanged,
    OwnerClaimed,
    OwnerRecovered,
    Repository,
    TierGranted,
    decode_event,
    encode_event,
)
from scellis.registry.protocol.merkle import Tree, leaf_hash
from scellis.registry.protocol.ownership import SIGNERS, Binding, KeyChange
from scellis.registry.protocol.signing import Request, Signed, open_request, sign_request
from scellis.registry.protocol.verifier import check_growth, decode_part, verify_evidence
from scellis.registry.protocol.yanks import Yank, is_pack, owner_of_target

from support.packing import KEY, Workshop
from support.registries import client, refused
from support.simulator import Simulator

SHOP = Workshop()
LEAF, LATE = SHOP.block("leaf"), SHOP.block("late")
OTHER = Key(bytes(range(32)))
CI = Repository("https://issuer.test", "acme/kernels")


@pytest.fixture
def log():
    log = Simulator()
    log.claim("ada", KEY)
    log.publish(SHOP.pack(LEAF))
    return log


def evidence_of(log):
    return decode_part(log.answer(wire.Query())[wire.LENGTH_BYTES :], wire.Answer).evidence


def proven(log, *entities):
    return verify_evidence(evidence_of(log), [entity.document for entity in entities])


def change(log, previous=0, **fields):
    signed = sign_request(KeyChange(log.key.public, "ada", previous, **fields), KEY)
    log.events.append(KeysChanged(2, "ada", *astuple(signed)))


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"add": ("ed25519:00",)}, "not a public key"),
        ({"add": (KEY.public,)}, "added only once"),
        ({"revoke": (OTHER.public,)}, "not a key of ada"),
        ({"revoke": (KEY.public,)}, "the last key"),
        ({"distrust": CI}, "doesn't trust"),
        ({"trust": Binding(replace(CI, issuer=""))}, "not an issuer's URL"),
        ({"trust": Binding(replace(CI, issuer="https://a#b"))}, "not an issuer's URL"),
        ({"trust": Binding(replace(CI, name="a\nb"))}, "not an issuer's URL"),
    ],
)
def test_a_change_that_breaks_the_rules_of_ownership(log, fields, fault):
    change(log, **fields)
    with refused("integrity", fault):
        proven(log)


def test_a_revoked_key_never_comes_back(log):
    change(log, add=(OTHER.public,), revoke=(OTHER.public,))
    change(log, 2, add=(OTHER.public,))
    with refused("integrity", "added only once"):
        proven(log)


def test_an_owner_has_few_signers(log):
    keys = [KEY.public, *(Key.generate().public for _ in range(SIGNERS - 1))]
    log.events[0] = OwnerClaimed(1, "ada", tuple(keys))
    assert proven(log, LEAF).releases
    change(log, trust=Binding(CI))
    with refused("integrity", f"at most {SIGNERS}"):
        proven(log)


@pytest.mark.parametrize(
    ("event", "fault"),
    [
        (OwnerRecovered(2, "kim", 0, OTHER.public, "lost"), "before it is claimed"),
        (OwnerRecovered(2, "ada", 1, OTHER.public, "lost"), "doesn't follow"),
        (OwnerRecovered(2, "ada", 0, OTHER.public, ""), "a reason is one line"),
    ],
)
def test_a_wrong_recovery(log, event, fault):
    log.events.append(event)
    with refused("integrity", fault):
        proven(log)


def test_a_yank_before_any_claim():
    log = Simulator()
    log.yank(LEAF.pin, KEY)
    with refused("integrity", "not a key of its owner"):
        proven(log)


def test_a_request_with_another_signature_or_form():
    signed = sign_request(Yank(OTHER.public, 0, LEAF.pin, False, ""), KEY)
    assert open_request(Yank, signed, OTHER.public).target == LEAF.pin
    for form, wrong in [
        (Yank, replace(signed, signer=OTHER.public)),
        (Yank, Signed(signed.request.replace(b"leaf", b"late"), KEY.public, signed.signature)),
        (KeyChange, signed),
    ]:
        with refused("integrity", "signature .* doesn't hold"):
            open_request(form, wrong, OTHER.public)

    class Bare(Request, frozen=True):
        kind = "yank"

    with refused("integrity", "can't be read"):
        open_request(Yank, sign_request(Bare(OTHER.public), KEY), OTHER.public)


def test_a_manifest_that_is_withheld_or_unreadable(log):
    later = log.manifests.pop().replace(b'"format":1', b'"format":2')
    with refused("integrity", "not the one in the log"):
        proven(log)
    signature = KEY.sign(signed_bytes(MANIFEST_TYPE, later))
    log.events[1] = replace(log.events[1], manifest=digest_of(later), signature=signature)
    log.manifests.append(later)
    with refused("integrity", "can't read the manifest"):
        proven(log)


@pytest.mark.parametrize(
    "summary", [b'"Seen","summary":"Used"', b'"\\u0041"', '"\uffff"'.encode(), b' "Spaced"']
)
def test_a_signed_document_that_is_not_canonical_i_json(log, summary):
    document = LATE.document.replace(b'"A test"', summary)
    log.publish(SHOP.pack(entity := open_entity(document, digest_of(document)), version=2))
    with refused("integrity", "late@1 is not canonical"):
        proven(log, entity)
    manifest = log.manifests[0] = log.manifests[0].replace(b'"Tools"', summary)
    signature = KEY.sign(signed_bytes(MANIFEST_TYPE, manifest))
    log.events[1] = replace(log.events[1], manifest=digest_of(manifest), signature=signature)
    with refused("integrity", "manifest of 'ada/tools@1' is not canonical"):
        proven(log)


def test_a_tier_counts_only_under_the_digests_own_pin(log):
    log.events.append(TierGranted(3, "verified", {LATE.pin: LEAF.digest}, "a test"))
    assert proven(log, LEAF).releases[LEAF.pin].tiers == ("community",)


@pytest.mark.parametrize("lie", ["swapped", "short"])
def test_events_come_in_the_logs_order(log, lie):
    def edit(evidence):
        if lie == "short":
            evidence.positions.pop()
        else:
            evidence.positions.reverse()
            evidence.events.reverse()

    log.edit_evidence = edit
    with refused("integrity", "not in the log's order"):
        proven(log)


def test_an_event_that_the_checkpoint_does_not_include(log):
    def add(evidence):
        evidence.events[2] = encode_event(TierGranted(3, "verified", {LEAF.pin: LEAF.digest}, ""))

    log.claim("kim", OTHER)
    log.edit_evidence = add
    with refused("integrity", "not in the log that the checkpoint signs"):
        proven(log, LEAF)


def test_an_event_of_a_later_version():
    with refused("integrity", "newer Scellis"):
        decode_event(encode_event(OwnerClaimed(1, "ada", ())).replace(b"owner/1", b"owner/2"))


def test_a_first_answer_has_no_consistency_proof():
    with refused("integrity", "forked"):
        check_growth(0, b"", Checkpoint(1, bytes(32), 0), [bytes(32)])


def copier_of(*upstreams, **lies):
    copier = Simulator()
    for at, upstream in enumerate(upstreams):
        evidence, pins = (
            evidence_of(upstream),
            {each.pin: each.digest for each in upstream.entities},
        )
        event = EntitiesCopied(
            1, f"https://{at}.test", upstream.key.public, digest_of(evidence), pins
        )
        copier.events.append(replace(event, **lies))
        copier.copies.append(evidence)
    return copier


def test_a_copy_is_of_the_registry_and_the_name_that_the_log_says(log):
    assert proven(copier_of(log), LEAF).copies[LEAF.pin].key == log.key.public
    with refused("integrity", "from another registry"):
        proven(copier_of(log, registry=OTHER.public), LEAF)
    with refused("integrity", "under another name"):
        proven(copier_of(log, entities={LATE.pin: LEAF.digest}), LEAF)


def test_two_copies_of_one_pin(log):
    fork, twin = Simulator(), SHOP.block("leaf", summary="Another")
    fork.key, fork.events = log.key, log.events[:1]
    fork.publish(SHOP.pack(twin))
    with refused("integrity", "given twice"):
        proven(copier_of(log, fork), LEAF, twin)


def test_no_event_of_a_copiers_log_ends_a_copys_yank(log):
    log.yank(LEAF.pin, KEY)
    copier = copier_of(log)
    release, shown = proven(copier, LEAF).releases[LEAF.pin], Shown(evidence_of(copier))
    assert release.yanked and not keeps_yanks(release, shown, shown)


def replayed(log, alter=bytes):
    tree = Tree(leaf_hash(encode_event(event)) for event in log.events)
    stream = io.BytesIO(alter(b"".join(log.whole_log(wire.LogQuery(len(tree), {"ada"})))))
    return read_log(stream, log.key.public, Head(len(tree), tree.root(len(tree))), {"ada"})


def test_a_replay_is_of_the_log_that_the_checkpoint_signs(log):
    log.grant(LEAF, "verified")
    assert standings([LEAF.pin], replayed(log), {}, {}, {})[LEAF.pin].tier == "verified"
    for alter in (lambda data: data.replace(b"a test", b"a jest"), lambda data: data + b"\0"):
        with refused("integrity", "not the log that the checkpoint signs"):
            replayed(log, alter)


def test_a_replay_finds_two_digests_for_one_pin(log):
    log.publish(SHOP.pack(SHOP.block("leaf", summary="Another"), version=2))
    with refused("integrity", "two digests"):
        standings([LEAF.pin], replayed(log), {}, {}, {})


def test_evidence_of_a_later_format(log):
    fields = msgspec.msgpack.decode(evidence_of(log))
    with refused("integrity", "newer Scellis"):
        verify_evidence(msgspec.msgpack.encode([2, *fields[1:]]), [])


def test_no_log_grants_official(log):
    log.grant(LEAF, "official")
    with refused("integrity", "core's alone"):
        proven(log)


def test_a_yank_is_of_a_pack_or_an_entity_and_never_of_core():
    assert is_pack("ada/tools@1") and not is_pack(LEAF.pin)
    with refused("input", "not one published version"):
        owner_of_target("core/add@1")


def test_a_pin_keeps_the_digest_that_was_proven_for_it(log, home):
    """Here the log grows honestly, but each answer shows another of two publishes."""
    twin = SHOP.block("leaf", summary="Another")
    before = Stored(proven(log, LEAF).releases[LEAF.pin], digest_of(evidence_of(log)))
    log.publish(SHOP.pack(twin, version=2))
    answer = Answered("a registry", log.key.public, evidence_of(log), may_lag=False)
    with refused("integrity", "denies what it proved"):
        weigh(answer, proven(log, twin).releases, {LEAF.pin: before}, Store(home), bytes)


def test_only_a_copy_of_the_default_registry_stands_in_for_it(log, home, monkeypatch):
    monkeypatch.setattr(transport, "PAUSES", ())
    stranger, kims = Simulator(), SHOP.block("user/kim/leaf")
    stranger.claim("kim", OTHER)
    stranger.publish(SHOP.pack(kims, name="kim/tools", key=OTHER))
    copier = copier_of(log, stranger)
    copier.entities += [LEAF, kims]
    copier.claim("acme", KEY)
    copier.publish(SHOP.pack(top := SHOP.block("user/acme/top", LEAF, kims), name="acme/tools"))
    with log.listening() as down:
        pass
    with copier.listening() as url, refused("failed", down):
        client(down, home, key=log.key.public, acme=url).closures({}, [top.pin])
