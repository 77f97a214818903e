import re
import shutil

import pytest

import scellis
from scellis.cli.main import invoke

from support.authoring import edit, refusal

CLOCK = {"body": "ctx.now(); return x;", "effects": ["clock"]}


@pytest.fixture
def app(team):
    team.publish("timer", **CLOCK)
    main = team.block("main", ["timer"], effects=["clock"])
    app = team.workspace("app", main, config='[policy.allow]\ncommunity = ["clock"]\n')
    app.sync()
    with app:
        yield app


def test_standing_consent_counts_only_as_it_was_approved(team, app, tmp_path):
    (problem,) = refusal(app.run, team.id("main"), x=1)
    assert problem.code == "consent" and "scellis approve" in problem.hint
    app.approve()
    assert app.run(team.id("main"), x=1) == 1
    with scellis.Workspace(shutil.copytree(app.root, tmp_path / "clone")) as clone:
        assert refusal(clone.run, team.id("main"), x=1)[0].code == "consent"
    edit(app.root / "scellis.toml", '"clock"', '"clock", "random"')
    assert refusal(app.run, team.id("main"), x=1)[0].code == "consent"


def test_standing_consent_needs_its_tier(team, app):
    edit(app.root / "scellis.toml", "community", "verified")
    app.approve()
    assert refusal(app.run, team.id("main"), x=1)[0].code == "consent"


def test_a_wrong_grant_is_not_approved(app):
    edit(app.root / "scellis.toml", '"clock"', '"everything"')
    assert "everything" in refusal(app.approve)[0].message


def test_a_new_policy_holds_for_old_pins(team, app):
    edit(
        app.root / "scellis.toml",
        "[policy.allow]",
        '[policy]\nmin_trust = "verified"\n[policy.allow]',
    )
    for action in (app.lock, app.sync, app.upgrade, lambda: app.load(team.id("main"))):
        assert refusal(action)[0].code == "policy"


@pytest.mark.parametrize(
    "tamper",
    [
        lambda text: re.sub(r'timer(@|"\nversion = )1', r"timer\g<1>2", text),
        lambda text: text.replace('/timer"\nversion', '/other"\nversion'),
        lambda text: re.sub(r'timer(?=@1|"\nversion)', "other", text),
        lambda text: re.sub(r'digest = .*\n(?=source = "registry")', "", text),
        lambda text: text.replace('\ntrust = "community"', '\ntrust = "verified"'),
        lambda text: text.replace('trust = "community"', 'trust = "unverified"'),
        lambda text: text.replace('min_trust = "community"', 'min_trust = "verified"'),
        lambda text: text.replace('["clock"]', "[]"),
        lambda text: text.replace('["clock"]', "[]", 1),
    ],
    ids=["version", "name", "use", "digest", "tier", "low", "min-trust", "effects", "own effects"],
)  # fmt: skip
def test_an_edited_lock_does_not_work_from_a_warm_store(team, app, tamper):
    team.publish("timer", version=2, **CLOCK)
    team.publish("other", **CLOCK)
    team.workspace("warm", team.block("all", ["timer@2", "other"], effects=["clock"])).sync()
    lock = app.root / "scellis.lock"
    lock.write_text(tamper(lock.read_text()))
    for offline in (True, False):
        with scellis.Workspace(app.root, offline=offline, allow="clock") as edited:
            codes = {refusal(edited.load, team.id("main"))[0].code}
            codes.add(refusal(edited.lock, check=True)[0].code)
        assert codes <= {"integrity", "stale-lock", "unresolved"}


def test_audit_and_info_tell_of_a_tier_that_was_lowered_since(team, app, public):
    edit(app.root / "scellis.toml", "[policy.", '[policy]\nmin_trust = "community"\n[policy.')
    pin = team.id("timer@1")
    assert invoke(["registry", "grant", pin, "unverified", "--data", str(public.data)]) == 0
    audit = app.audit()
    assert audit.lowered == {pin: "unverified"} and audit.errors[0].code == "policy"
    info = app.info(pin)
    assert (info.trust, info.present_trust) == ("community", "unverified")
