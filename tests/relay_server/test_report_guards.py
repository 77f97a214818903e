"""The five guards on a report, against a real registry."""

import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from limits.storage import MemoryStorage

from scellis.packs.envelope import payload_type_of, signed_bytes
from scellis.packs.keys import Key
from scellis.registry.ledger.refusals import status_of
from scellis.registry.protocol import relay
from scellis.registry.protocol.permits import IDENTITY_HEADER, audience_of
from scellis.registry.protocol.signing import Signed, sign_request
from scellis.registry.server.rates import ReportRate
from scellis.registry.server.settings import Settings

from support.issuers import REPOSITORY, rsa_key
from support.owners import said
from support.registries import refused
from support.relays import FAILED, PASSED


@pytest.fixture
def job(scene):
    name = scene.subscribe(3)
    scene.publish()
    return scene.job(name)


def test_identity_a_request_is_signed_for_one_registry_job_and_moment(scene, job):
    key, good = scene.keys[job.vouched.subscriber], scene.report_of(job, "in_progress")
    forged = msgspec.structs.replace(sign_request(good, Key.generate()), signer=key.public)
    answer = scene.url.request("POST", relay.REPORTS_PATH, msgspec.json.encode(forged))
    assert said(answer) == "400 the signature of a relay-report request doesn't hold"
    download = relay.Download(good.registry, job.id, good.expires)
    assert "doesn't hold" in said(scene.send(download, key))
    for fields, why in [
        ({"registry": Key.generate().public}, "for another registry"),
        ({"expires": int(time.time()) - 5}, "has expired"),
        ({"expires": int(time.time()) + 86400}, "lasts for over"),
    ]:
        answer = scene.send(scene.report_of(job, "in_progress", **fields), key)
        assert answer.status == 403 and why in said(answer)
    assert scene.job(job.vouched.subscriber) == job

    assert [scene.send(good, key).status for _ in range(2)] == [200, 400]
    with scene.operator() as operator:
        again = operator.rerun(job.id)
    assert "was run again" in said(scene.send(good, key))
    assert scene.job(job.vouched.subscriber) == again


def test_identity_an_oidc_token_speaks_for_its_repository_and_one_key(scene):
    issuer, registry = scene.url.issuer, scene.url.key
    name = scene.subscribe(2, identity=f"oidc:{issuer.url}#{REPOSITORY}@refs/heads/main")
    pack, key, thief = scene.publish(), Key.generate(), Key.generate()
    job = scene.job(name)

    def step(token, key, state="in_progress", reported=None):
        return scene.report(job, state, reported, key, {IDENTITY_HEADER: token})

    bound, general = (audience_of(registry, relay.relay_purpose(v)) for v in (key.public, None))
    assert "allow-list" in said(scene.report(job, "in_progress", key=key))
    assert "allow-list" in said(step(issuer.token(bound, repository="eve/fork"), key))
    assert "allow-list" in said(step(issuer.token(bound, ref="refs/pull/7/merge"), key))
    assert "Signature verification failed" in said(step(issuer.token(bound, key=rsa_key()), key))
    assert "another audience" in said(step(issuer.token(bound), thief))
    assert "another audience" in said(step(issuer.token(audience_of(registry, pack.digest)), key))
    assert step(fixed := issuer.token(general), key).status == 200
    assert "used with another key" in said(step(fixed, thief, "completed", PASSED))
    done = step(issuer.token(bound), key, "completed", FAILED).json()
    assert done["vouched"]["identity"] == f"oidc:{issuer.url}#{REPOSITORY}@refs/heads/main"


def test_allow_list_admits_only_the_jobs_own_subscriber(scene, job):
    name, other = job.vouched.subscriber, scene.subscribe(3)
    stranger = scene.report(job, "in_progress", key=scene.key)
    assert stranger.status == 403 and "not on this registry's allow-list" in said(stranger)
    assert said(scene.report(job, "in_progress", key=scene.keys[other])).startswith("403 the job")
    assert scene.report(job, "in_progress").status == 200
    with scene.operator() as operator:
        operator.unsubscribe(name)
    assert scene.report(job, "completed", PASSED).status == 403
    assert scene.url.request("GET", f"{relay.JOBS_PATH}?subscriber={name}").status == 404


def test_rate_limit_counts_each_subscriber_and_refused_steps_too(scene):
    loud, quiet = scene.subscribe(2), scene.subscribe(2)
    scene.publish()
    job = scene.job(loud)
    assert {scene.report(job, "dispatched").status for _ in range(scene.url.report_rate)} == {400}
    answer = scene.report(job, "in_progress")
    assert answer.status == 429 and int(answer.headers["Retry-After"]) > 0
    assert scene.job(loud) == job
    scene.finish(scene.job(quiet), PASSED)


def test_rate_limit_fails_closed(monkeypatch):
    rate = ReportRate(Settings(data=""))
    rate.count("a key")

    def broken(*arguments, **options):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(MemoryStorage, "incr", broken)
    with refused("limit", "can't count") as caught:
        rate.count("a key")
    assert status_of(caught.value) == 429


def test_state_machine_refuses_a_skipped_repeated_or_backward_step(scene, job):
    steps = {"dispatched": None, "in_progress": None, "completed": FAILED}
    for right in ("in_progress", "completed", None):
        before = scene.job(job.vouched.subscriber)
        for wrong in steps.keys() - {right}:
            answer = scene.report(job, wrong, steps[wrong])
            assert answer.status == 400 and f"can't become {wrong}" in said(answer)
        if right:
            assert scene.report(job, right, None if steps[right] else PASSED).status == 400
        assert scene.job(job.vouched.subscriber) == before
        if right:
            assert scene.report(job, right, steps[right]).json()["vouched"]["state"] == right
    assert scene.report(job, "completed", PASSED).status == 400


def test_state_machine_gives_a_step_to_one_of_racing_workers(scene, job):
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda _: scene.report(job, "in_progress").status, range(6))
    assert sorted(answers) == [200, *[400] * 5]


def test_state_machine_times_a_job_out_after_six_hours(scene, monkeypatch):
    name = scene.subscribe(4)
    pack = scene.publish()
    first = scene.job(name)

    def dispatched_ago(job, seconds):
        with scene.operator() as operator, monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: first.vouched.dispatched - seconds)
            return operator.rerun(job.id)

    in_time = dispatched_ago(first, 6 * 3600 - 120)
    assert scene.jobs(subscriber=name, state="dispatched") == [in_time]
    assert scene.report(in_time, "in_progress").status == 200
    late = dispatched_ago(in_time, 6 * 3600)
    assert scene.job(name).status == "timed_out"
    assert scene.jobs(subscriber=name, state="dispatched") == []
    assert said(scene.report(late, "in_progress")).startswith(f"400 the job {late.id} timed out")
    with scene.operator() as operator:
        assert operator.relay.holds()[pack.manifest.pin].endswith("timed out")
        scene.finish(operator.rerun(late.id), PASSED)
        assert pack.manifest.pin not in operator.relay.holds()


def test_vouched_fields_cannot_be_reported_and_reported_ones_are_bounded(scene, job):
    key, start = scene.keys[job.vouched.subscriber], time.time()
    assert scene.report(job, "in_progress").status == 200
    good = msgspec.to_builtins(scene.report_of(job, "completed", FAILED))
    failure = good["reported"]["failures"][0]

    def send(outer=(), **inner):
        document = msgspec.json.encode(good | {"reported": good["reported"] | inner, **dict(outer)})
        signature = key.sign(signed_bytes(payload_type_of("relay-report", 1), document))
        body = msgspec.json.encode(Signed(document, key.public, signature))
        return scene.url.request("POST", relay.REPORTS_PATH, body)

    for claim in ({"level": 4}, {"subscriber": "x"}, {"completed": 0}, {"digest": "sha256:0"}):
        assert "unknown field" in said(send(claim)) and "unknown field" in said(send(**claim))
    assert send(device="d" * (relay.LINE_LENGTH + 1)).status == 400
    assert send(failures=[failure] * (relay.FAILURES + 1)).status == 400
    assert send(failures=[failure | {"message": "m" * (relay.MESSAGE_LENGTH + 1)}]).status == 400
    assert send(device="d" * relay.REPORT_BYTES).status == 413
    assert "has no failures unless" in said(send(outcome="passed"))

    done = msgspec.json.decode(send().data, type=relay.Job)
    vouched = done.vouched
    assert done.reported == FAILED and start <= vouched.started <= vouched.completed <= time.time()
    assert (vouched.identity, vouched.level, vouched.subject) == (
        key.public,
        3,
        job.vouched.subject,
    )


def test_the_largest_report_fits_in_a_request(scene, job):
    line = "\0" * relay.LINE_LENGTH  # JSON spends six bytes on each.
    failure = relay.Failure(line, line, "\0" * relay.MESSAGE_LENGTH, line)
    scene.finish(job, relay.Reported("failed", line, failures=(failure,) * relay.FAILURES))


def test_a_report_adds_nothing_to_the_log(scene, job):
    def standing():
        size = scene.url.request("GET", "/v1/checkpoint").data.splitlines()[1]
        return size, scene.url.request("GET", f"/v1/entities/user/{scene.owner}/leaf").json()

    before = standing()
    scene.finish(job, PASSED)
    assert standing() == before


def test_identity_a_repository_whose_name_has_passed_on_reports_nothing(scene):
    issuer, key, repository = scene.url.issuer, Key.generate(), "acme/passed-on"
    audience = audience_of(scene.url.key, relay.relay_purpose(key.public))
    name = scene.subscribe(
        2, identity=(identity := f"oidc:{issuer.url}#{repository}@refs/heads/main")
    )
    scene.publish()
    job = scene.job(name)

    def step(id, state, reported=None):
        token = issuer.token(audience, repository=repository, repository_id=id)
        return scene.report(job, state, reported, key, {IDENTITY_HEADER: token})

    assert step("1", "in_progress").status == 200
    with scene.operator() as operator:
        operator.subscribe(name, level=3)
        assert "another repository id" in said(step("2", "completed", PASSED))
        operator.unsubscribe(name)
        operator.subscribe(name, identity=identity, owners=[scene.owner], level=2)
    scene.publish(scene.pack("later"))
    job = next(each for each in scene.jobs(subscriber=name) if each.id != job.id)
    assert step("2", "in_progress").status == 200
    assert "another repository id" in said(step("1", "completed", PASSED))
