"""What each level does, candidates, and the operator's changes."""

import io
import os
import re

import pytest

import scellis
from scellis.packs.archive import read_pack
from scellis.packs.keys import Key
from scellis.registry.protocol import relay

from support.authoring import block
from support.owners import post_pack, said, signed_for
from support.packing import Workshop
from support.registries import contents, refused
from support.relays import FAILED, PASSED, Scene
from support.teams import Team


@pytest.fixture
def public(served):
    return served[0]


@pytest.fixture
def team(team, served):
    team.scene = Scene(*served, team.owner)
    return team


def newly_locked(team, name, ref="lib"):
    workspace = team.workspace(name, team.block("main", [ref]))
    workspace.lock()
    return workspace


def described(team):
    return team.scene.url.request("GET", f"/v1/entities/{team.id('lib')}").json()["version"]


def test_each_level_adds_to_the_one_below(scene):
    names = {level: scene.subscribe(level) for level in (1, 2, 3, 4)}
    elsewhere = scene.subscribe(4, owners=["nobody"])
    pin = scene.publish().manifest.pin
    late = scene.subscribe(4)
    assert scene.jobs(subscriber=elsewhere) == scene.jobs(subscriber=late) == []
    assert said(scene.report(scene.job(names[1]), "in_progress")).startswith("403 the job")
    for level in (2, 3, 4):
        scene.finish(scene.job(names[level]), FAILED)
    assert sorted(job.vouched.level for job in scene.jobs()) == [2, 3, 4]
    with scene.operator() as operator:
        assert sorted(job.vouched.level for job in operator.relay.checks(pin)) == [3, 4]
        assert operator.relay.holds()[pin] == f"the L4 check `{names[4]}` of {pin} failed"


def test_l4_keeps_a_release_from_new_locks_until_it_passes(team):
    scene = team.scene
    team.publish("lib")
    old, name = newly_locked(team, "old"), scene.subscribe(4)
    assert described(team) == described(team) == 1
    team.publish("lib", version=2)
    check = f"lib@2 is held back: the L4 check `{name}` of {team.owner}/p2@1"

    assert team.pins(newly_locked(team, "new")) == {"main@1", "lib@1"}
    assert described(team) == described(team) == 1
    with refused("policy", f"{check} has not started"):
        newly_locked(team, "exact", "lib@2")
    scene.finish(scene.job(name), FAILED)
    with refused("policy", f"{check} failed"):
        team.workspace("adding").add(team.id("lib@2"))
    with refused("policy", check):
        old.upgrade(team.id("lib@2"))
    report = old.upgrade()
    assert not report.changed and check in str(report.held[0]) and old.outdated() == report.held

    with scene.operator() as operator:
        again = operator.rerun(scene.job(name).id)
    assert again.vouched.attempt == 2 and described(team) == 1
    scene.finish(again, PASSED)
    assert described(team) == 2
    assert old.upgrade().held == [] and team.pins(old) == {"main@1", "lib@2"}
    with scene.operator() as operator:
        assert operator.rerun(again.id).vouched.level == 3
    assert team.pins(newly_locked(team, "after")) == {"main@1", "lib@2"}


def test_a_hold_behind_another_owners_pack_stops_only_that_upgrade(
    team, tmp_path, home, monkeypatch
):
    other = Team(tmp_path / "other", home)

    def publish_wrapper(version):
        files = block(other.id("wrap"), [team.id(f"lib@{version}")], version=version)
        workspace = other.workspace(f"wrap{version}", files)
        with monkeypatch.context() as patch:  # as from a lock that is older than the hold
            patch.setattr("scellis.dependencies.locking.new_pin_problems", lambda *_: ())
            workspace.lock()
        workspace.publish()

    team.publish("lib")
    publish_wrapper(1)
    other.publish("tool")
    app = other.workspace("app", other.block("main", ["wrap", "tool"]))
    app.lock()
    name = team.scene.subscribe(4)
    team.publish("lib", version=2)
    publish_wrapper(2)
    other.publish("tool", version=2)

    skipped = {each.id: each.skipped for each in app.upgrade().held}
    assert other.pins(app) == {"main@1", "wrap@1", "tool@2"}
    assert f"`{name}`" in skipped[other.id("wrap")][other.id("wrap@2")]

    first = other.workspace("first", other.block("main", ["wrap"]))
    with pytest.raises(scellis.ScellisError, match=r"wrap@2 needs it") as refusal:
        first.lock()
    first.add(re.search("`scellis add (.+?)`", refusal.value.problems[0].hint)[1])
    assert other.pins(first) == {"main@1", "wrap@1"}

    team.scene.finish(team.scene.job(name), PASSED)
    app.upgrade()
    assert other.pins(app) == {"main@1", "wrap@2", "tool@2"}


def test_info_search_and_audit_name_a_hold(team):
    team.publish("lib")
    app, name = newly_locked(team, "app"), team.scene.subscribe(4)
    for version in (2, 3):
        team.publish("lib", version=version)
    app.yank(team.id("lib@3"))  # So the held version is neither the chosen nor the highest.
    audit, held = app.audit(), team.id("lib@2")
    assert f"`{name}`" in audit.holds[held] and not audit.errors
    assert app.info(team.id("lib")).holds[held] == audit.holds[held]
    assert team.scene.url.request("GET", f"/v1/entities/{held}").json()["held"] == audit.holds[held]
    team.publish("fresh")
    hits = {hit.id: hit.held for hit in app.search(team.owner).results}
    assert f"`{name}`" in hits[team.id("fresh")] and hits[team.id("lib")] is None


def test_a_lock_that_has_a_held_release_goes_on_working(team, tmp_path, monkeypatch):
    scene = team.scene
    name = scene.subscribe(4)
    library = team.workspace("library", team.block("lib"))
    library.lock()
    library.publish()
    with refused("policy", f"`{name}`"):
        newly_locked(team, "early")

    # No client would write this lock now, so the hold is out of its sight for a moment.
    with monkeypatch.context() as patch:
        patch.setattr("scellis.dependencies.locking.new_pin_problems", lambda *_: ())
        app = newly_locked(team, "app")
    monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "cold"))
    cold = scellis.Workspace(app.root, device="reference")
    cold.sync()
    assert not cold.lock().changed and team.pins(cold) == {"main@1", "lib@1"}


@pytest.mark.parametrize("change", [{"level": 3}, {"owners": ["other"]}, None])
def test_the_operator_can_end_a_hold_for_good(scene, change):
    name = scene.subscribe(4)
    pin = scene.publish().manifest.pin
    with scene.operator() as operator:
        assert pin in operator.relay.holds()
        operator.subscribe(name, **change) if change else operator.unsubscribe(name)
        assert pin not in operator.relay.holds()
        operator.subscribe(name, identity=scene.key.public, owners=[scene.owner], level=4)
        assert pin not in operator.relay.holds()


def test_a_hold_spares_what_a_free_pack_has_too(scene):
    shop = Workshop()
    kept, new = (shop.block(f"user/{scene.owner}/{name}") for name in ("kept", "new"))
    scene.publish(shop.pack(kept, name=f"{scene.owner}/p", key=scene.key))
    scene.subscribe(4)
    scene.publish(shop.pack(kept, new, name=f"{scene.owner}/p", version=2, key=scene.key))
    with scene.operator() as operator:
        log = operator.relay.log
        log.holds = operator.relay
        assert log.view().held([kept.pin, new.pin]).keys() == {new.pin}


def test_a_candidate_takes_no_version_and_only_its_parties_fetch_it(scene):
    name, other = scene.subscribe(4), scene.subscribe(4, owners=["nobody"])
    shop, large = Workshop(), {"weights.bin": os.urandom(2**20)}

    def version(number, body):
        fields = {"version": number, "more_files": large, "body": body}
        block = shop.block(f"user/{scene.owner}/leaf", **fields)
        return shop.pack(block, name=f"{scene.owner}/p", version=number, key=scene.key)

    first = scene.publish(version(1, "return x;\n"))
    release, trial = scene.job(name), version(2, "// a trial\nreturn x;\n")
    scene.finish(release, PASSED)
    answer = scene.candidate(trial, without=trial.large_files).json()
    job = scene.job(name)
    assert answer["created"] and [each["id"] for each in answer["jobs"]] == [job.id]
    assert job.vouched.subject == relay.Subject(trial.manifest.pin, trial.digest, True)
    assert not scene.candidate(trial).json()["created"] and scene.job(name) == job
    assert not scene.candidate(first).json()["created"]
    (pin,) = trial.entities
    for path in (f"entities/{pin}", f"blobs/{trial.digest}", f"packs/{trial.manifest.pin}"):
        assert scene.url.request("GET", f"/v1/{path}").status == 404

    for wanted, pack, key in [(job, trial, scene.keys[name]), (release, first, scene.key)]:
        fetched = read_pack(io.BytesIO(scene.download(wanted, key).data))
        assert (fetched.digest, fetched.signer) == (pack.digest, scene.key.public)
    assert scene.download(job, scene.keys[other]).status == 403
    assert scene.download(job, Key.generate()).status == 403

    scene.finish(job, FAILED)
    with scene.operator() as operator:
        assert trial.manifest.pin not in operator.relay.holds()
    mended = scene.publish(version(2, "// mended\nreturn x;\n"))
    with scene.operator() as operator:
        assert [v.status for v in operator.relay.checks(mended.manifest.pin)] == ["dispatched"]
        newest, before = operator.relay.rounds(scene.owner, limit=2)
        (oldest,) = operator.relay.rounds(scene.owner, before.number)
    assert [v.subject.digest for v in (newest, before, oldest)] == [
        v.digest for v in (mended, trial, first)
    ]


def test_a_candidate_needs_the_owner_and_the_gates_and_is_no_request_to_publish(scene):
    scene.subscribe(2)
    scene.publish()
    pack, thief, shop = scene.pack("next"), Key.generate(), Workshop()
    broken = shop.block(f"user/{scene.owner}/broken", body="return (;\n")
    assert len(scene.jobs()) == 1
    before = contents(scene.data.cache / "storage")
    assert scene.candidate(pack, scene.candidate_headers(pack, thief)).status == 403
    assert scene.candidate(Scene(scene.url, "", scene.owner).pack("next")).status == 403
    assert scene.candidate(scene.pack(summary="Another")).status == 409
    assert scene.candidate(shop.pack(broken, name=f"{scene.owner}/b", key=scene.key)).status == 422
    assert "doesn't hold" in said(scene.candidate(pack, signed_for(scene.url, pack)))
    assert "doesn't hold" in said(post_pack(scene.url, pack, scene.candidate_headers(pack)))
    assert contents(scene.data.cache / "storage") == before


@pytest.mark.parametrize(
    "fault",
    [
        {"name": "../x"},
        {"identity": None},
        {"identity": "ed25519:short"},
        {"identity": "ed25519:" + "0" * 64},
        {"identity": "oidc:http://ci.example#ada/tools@refs/heads/main"},
        {"identity": "oidc:https://ci.example#ada/tools"},
        {"owners": []},
        {"owners": ["a/b"]},
        {"level": 5},
        {"webhook": "file:///etc/passwd"},
        {"webhook": "https://ada:secret@lab.example/"},
    ],
)
def test_a_faulty_subscription_is_refused(scene, fault):
    fields = {"name": "faulty", "identity": scene.key.public, "owners": ["ada"]} | fault
    with scene.operator() as operator:
        before = operator.subscriptions()
        with refused("input"):
            operator.subscribe(**fields)
        assert operator.subscriptions() == before
