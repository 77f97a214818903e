"""`relay work` and the operator's commands, against a real registry."""

import json
import shlex
import subprocess
import sys
import time
from contextlib import closing

import msgspec
import pytest

import scellis
from scellis.authoring import publishing
from scellis.cli.main import invoke
from scellis.entities.errors import Problem, ScellisError
from scellis.packs.keys import Key, load_key, new_key
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Receipt
from scellis.registry.client.checks import failures_of
from scellis.registry.client.notices import verify_notice
from scellis.registry.ledger.data import open_log
from scellis.registry.protocol import relay as wire
from scellis.registry.protocol.signing import sign_request
from scellis.runtime.devices import Profile
from scellis.subscribing import polling as subscribing
from scellis.subscribing.job_notes import job_notes

from support.closures import write_files
from support.drivers import NO_DRIVERS
from support.issuers import REPOSITORY, RUNNER_SECRET, running_issuer
from support.packing import KEY, Workshop, enter
from support.registries import client, refused, running_registry
from support.subscribers import linked, subscribe

DIE_IN_A_JOB = """
import os, scellis.subscribing.polling
scellis.subscribing.polling.judge = lambda *_: os._exit(9)
list(scellis.Workspace().relay().work())
"""
WRONG_RELU = {
    "scellis.toml": '[pack]\nname = "eve/fast"\nversion = 1\nsummary = "Fast"\nlicense = "MIT"\n',
    "entities/quick.yaml": """
        name: user/eve/quick
        version: 1
        summary: A relu that leaks
        taxonomy: webir.kernel
        implements: core/relu
        when: { dtype: f32 }
    """,
    "entities/quick.wgsl": """
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> out: array<f32>;
        @group(0) @binding(2) var<uniform> p: Params;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) gid: vec3<u32>) {
          if (gid.x < p.outNumel) { out[gid.x] = max(x[gid.x], -1.0); }
        }
    """,
}


@pytest.fixture(scope="module")
def issuer():
    with running_issuer() as running:
        yield running


@pytest.fixture(scope="module")
def registry(tmp_path_factory, issuer):
    data = tmp_path_factory.mktemp("data")
    with running_registry(data, env=NO_DRIVERS, oidc_issuers=[issuer.url]) as running:
        yield running


@pytest.fixture
def command(registry, monkeypatch, capfd, tmp_path):
    monkeypatch.setenv("SCELLIS_REGISTRY", registry)
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        ended, printed = invoke([*map(str, words), "--json"]), capfd.readouterr().out
        assert ended == status, printed
        return json.loads(printed)

    return run


def publish(url, home, owner, version=1, callees=()):
    """A Pack of one block, which has nothing to prove."""
    shop = Workshop()
    block = shop.block(f"user/{owner}/tool", *callees, version=version)
    with closing(client(url, home)) as registries:
        return registries.publish(shop.pack(block, name=f"{owner}/tools", version=version))


def follow(registry, home, owner, level=4):
    """The subscriber `for-OWNER`, whose key is the only one in `home`."""
    subscribe(registry.data, f"for-{owner}", new_key(home, f"for-{owner}").public, owner, level)


def statuses(document):
    return [each["status"] for each in document["checks"]]


def test_the_operator_subscribes_changes_reruns_and_removes(command, registry, home, adapter):
    data, key = ("--data", registry.data), command("key", "new", "lab")["key"]
    command("registry", "subscribe", "lab", "--identity", key, "--owner", "ann", *data)
    changed = command("registry", "subscribe", "lab", "--level", 4, *data)
    assert (changed["identity"], changed["owners"], changed["level"]) == (key, ["ann"], 4)
    assert changed in command("registry", "subscribers", *data)["subscribers"]

    assert "`lab`" in publish(registry, home, "ann").held["user/ann/tool@1"]
    (open_job,) = command("relay", "status", "ann/tools@1")["checks"]
    assert (open_job["status"], open_job["holds"]) == ("dispatched", True)
    assert command("registry", "rerun", open_job["id"], *data)["vouched"]["attempt"] == 2
    (done,) = command("relay", "work", "--once")["checks"]
    assert (done["status"], done["holds"], done["vouched"]["identity"]) == ("passed", False, key)

    command("registry", "unsubscribe", "lab", *data)
    (error,) = command("relay", "work", "--once", status=1)["errors"]
    assert "no subscriber 'lab'" in error["message"]
    assert command("relay", "status", "ann@x", status=1)["errors"][0]["code"] == "input"


def test_forged_receipts_count_for_nothing_and_the_command_reproduces_a_candidates_failure(
    command, registry, home, tmp_path, monkeypatch, adapter
):
    def claims(session, closure, pins):
        due = obligations(closure, pins)
        return [
            Receipt(obligation=each, device=adapter, runner="", outcome="passed") for each in due
        ]

    monkeypatch.setattr(publishing, "receipts_for", claims)
    publish(registry, home, "eve")
    follow(registry, home, "eve")
    new_key(home, "eve", KEY)
    write_files(tmp_path, WRONG_RELU)
    command("lock")
    assert command("publish", "--candidate")["created"]
    assert "2 keys" in command("relay", "work", "--once", status=1)["errors"][0]["message"]

    (check,) = command("relay", "work", "for-eve", "--once")["checks"]
    assert (check["status"], check["holds"]) == ("failed", False)
    assert command("relay", "status")["checks"] == [check]
    _, *words = shlex.split(*check["reproduce"])
    assert words[:2] == ["prove", "user/eve/quick"] and "-k" in words
    (error,) = command(*words, status=1)["errors"]
    assert check["reported"]["failures"][0]["case"] in error["message"]


def test_a_device_that_can_run_no_kernel_of_a_release_does_not_free_it(
    command, registry, home, monkeypatch, adapter
):
    follow(registry, home, "hal")
    with closing(open_log(registry.data)) as log:
        shop = Workshop()
        enter(log, shop.pack(shop.op("user/hal/twice"), name="hal/ops"))
    with monkeypatch.context() as patch:
        patch.setattr(Profile, "lacks", lambda *_: {"f32"})
        (check,) = command("relay", "work", "--once")["checks"]
    assert (check["status"], check["holds"]) == ("unproven", True)
    assert "none of its kernels" in command("info", "user/hal/twice")["holds"]["user/hal/twice@1"]
    assert "none of its kernels" in registry.request("GET", "/relay?owner=hal").data.decode()


def test_another_adapter_stands_in_only_when_it_is_named(
    command, registry, home, monkeypatch, adapter
):
    follow(registry, home, "ida")
    with monkeypatch.context() as patch:
        card = msgspec.structs.replace(adapter, adapter="Big Card")
        patch.setattr(subscribing, "choose_device", lambda _: card)
        command("relay", "work", "--once")
    publish(registry, home, "ida")
    (error,) = command("relay", "work", "--once", status=1)["errors"]
    assert "big-card" in error["message"]
    assert statuses(command("relay", "status", "ida/tools")) == ["dispatched"]
    assert statuses(command("relay", "work", "--once", "--device", adapter.name)) == ["passed"]
    assert command("relay", "work", "--once")["checks"] == []


def test_a_bad_pack_fails_and_the_next_gets_its_turn(command, registry, home, adapter):
    follow(registry, home, "bob")
    shop = Workshop()
    with closing(open_log(registry.data)) as log:
        broken = shop.op("user/bob/odd", reference="out = (\n")
        enter(log, shop.pack(broken, name="bob/odd"))
    publish(registry, home, "base")
    publish(registry, home, "bob", callees=[shop.block("user/base/tool")])
    bad, good = command("relay", "work", "--once")["checks"]
    with closing(client(registry, home, offline=True)) as store:
        assert store.install({"user/base/tool@1": "community"})[1].files == 1
    assert (bad["status"], good["status"]) == ("failed", "passed")
    assert "user/bob/odd@1" in bad["reported"]["failures"][0]["message"]


@pytest.mark.parametrize("device", ["auto", "reference"])
def test_without_a_device_it_takes_no_job(command, registry, home, monkeypatch, device):
    follow(registry, home, device)
    publish(registry, home, device)
    for name, value in NO_DRIVERS.items():
        monkeypatch.setenv(name, value)
    (error,) = command("relay", "work", "--once", "--device", device, status=1)["errors"]
    assert "WebGPU adapter" in error["message"]
    assert statuses(command("relay", "status", f"{device}/tools")) == ["dispatched"]


def test_it_finishes_its_own_jobs_after_a_crash_and_leaves_others(command, registry, home, adapter):
    follow(registry, home, "cat")
    for version in (1, 2, 3):
        publish(registry, home, "cat", version)
    assert subprocess.run([sys.executable, "-c", DIE_IN_A_JOB], check=False).returncode == 9
    with linked(registry, home) as (_, link):
        elsewhere, deadly, begun = link.jobs(wire.JobQuery(subscriber="for-cat"))
        for job in (elsewhere, deadly):
            link.report(job, load_key(home, "for-cat"), "in_progress")
    with job_notes(home, registry, "for-cat") as notes:
        assert (begun.status, notes.crashes(begun)) == ("in_progress", 1)
        notes.note(deadly, subscribing.MOST_CRASHES)
        assert command("relay", "work", "--once", status=1)["errors"][0]["code"] == "conflict"
    command("relay", "work", "--once")
    assert statuses(command("relay", "status", "cat/tools")) == ["in_progress", "failed", "passed"]


def test_it_outlives_an_outage_in_the_middle_of_a_job(home, tmp_path, monkeypatch, adapter):
    def judge_and_lose_the_registry(*arguments):
        reported = judge(*arguments)
        first.stop()
        return reported

    judge, data = subscribing.judge, tmp_path / "data"
    with running_registry(data) as first:
        monkeypatch.setenv("SCELLIS_REGISTRY", first)
        subscribe(data, "lab", new_key(home, "lab").public, "dan", 4)
        publish(first, home, "dan")
        monkeypatch.setattr(subscribing, "judge", judge_and_lose_the_registry)
        events = scellis.Workspace(tmp_path).relay().work(interval=0.05)
        assert "stays open" in next(events).message
        assert "can't reach" in next(events).message
    with running_registry(data, first.port), closing(events):
        assert next(each for each in events if not isinstance(each, Problem)).status == "passed"


def test_a_ci_job_reports_with_its_token(command, registry, issuer, home, monkeypatch, adapter):
    identity = f"oidc:{issuer.url}#{REPOSITORY}@refs/heads/main"
    subscribe(registry.data, "ci", identity, "fay", 3)
    publish(registry, home, "fay")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{issuer.url}/token")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", RUNNER_SECRET)
    (check,) = command("relay", "work", "ci", "--once")["checks"]
    assert (check["status"], check["vouched"]["identity"]) == ("passed", identity)


JOB = wire.Job("1", wire.Vouched("lab", 1, wire.Subject("ada/tools@1", "sha256:0", False), 0))


def notice(key=KEY, registry=KEY.public, age=0):
    return msgspec.json.encode(
        sign_request(wire.Notice(registry, JOB, int(time.time()) - age), key)
    )


def test_a_receiver_believes_only_its_registrys_fresh_notice_for_itself():
    def verify(body, subscriber="lab"):
        return verify_notice(body, registry_key=KEY.public, subscriber=subscriber)

    assert verify(notice()) == JOB
    other, signed = Key.generate(), json.loads(notice())
    altered = json.dumps(signed | {"request": json.loads(notice(age=9))["request"]}).encode()
    stale = notice(age=wire.JOB_SECONDS + 9)
    for body in (notice(other), notice(registry=other.public), stale, altered, b"\xff", b"[]"):
        with pytest.raises(ScellisError):
            verify(body)
    with refused("forbidden", "for the subscriber 'lab'"):
        verify(notice(), "another")


CASE = "user/ada/mish::forward[vulkan-f32-3x5,5x7-alpha=0.5-ties]"


@pytest.mark.parametrize(
    ("entity", "device", "case", "expected"),
    [
        (
            "user/ada/mish@2",
            "vulkan-intel-arc-0a1b: Arc",
            CASE,
            f"user/ada/mish --device vulkan-intel-arc -k '{CASE}'",
        ),
        ("user/ada/x; id", "$(id)-a-0a1b", f"{CASE}'; id #", "--force"),
        ("user/kim/theirs@1", "--junit-x-0a1b", f"{CASE}\n", "--force"),
        ("--accept", "vulkan-a-0a1b\nid", None, "--force"),
    ],
)
def test_a_command_takes_only_well_formed_parts_of_a_report(entity, device, case, expected):
    reported = wire.Reported("failed", device, failures=(wire.Failure(entity, "", "", case),))
    ((_, line),) = failures_of(msgspec.structs.replace(JOB, reported=reported))
    assert line == f"scellis prove {expected}"
