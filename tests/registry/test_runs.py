"""The registry's pool of workers, and `run --remote`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import psutil
import pytest
import safetensors.numpy

from scellis.cli.main import invoke
from scellis.registry.protocol.run_messages import SAFETENSORS

from support.authoring import block
from support.closures import write_files
from support.packing import SIGNATURE, Workshop
from support.registries import client, running_registry

SHOP = Workshop()
PLAIN = [
    {"name": "z", "type": "float"},
    {"name": "data", "type": "bytes"},
    {"name": "text", "type": "string"},
]
MARKING = """
const marks = [globalThis.mark, Object.prototype.mark, Math.mark];
globalThis.mark = Object.prototype.mark = Math.mark = 1;
return marks.filter(Boolean).length;
"""
FORGING = """
const handle = ctx.read(x);
WeakMap.prototype.has = (value) => value.forged;
WeakMap.prototype.get = () => handle;
return { forged: true };
"""
PACK = SHOP.pack(
    SHOP.block("same"),
    SHOP.block("endless", body="for (;;) {}"),
    SHOP.block(
        "greedy", body="const all = []; for (;;) all.push(new Uint8Array(1 << 24).fill(1));"
    ),
    SHOP.block("timed", body="ctx.now(); return x;", effects=["clock"]),
    SHOP.block("marking", body=MARKING),
    SHOP.block("forging", body=FORGING),
    SHOP.block("which", body="return 1;"),
    SHOP.block(
        "mixed",
        body="return {out: x, z, data, text};",
        inputs=SIGNATURE["inputs"] + PLAIN,
        outputs=PLAIN + SIGNATURE["outputs"],
    ),
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    limits = {"run_workers": 2, "run_queue": 1, "run_memory_mib": 700, "run_request_mib": 1}
    with running_registry(tmp_path_factory.mktemp("data"), **limits) as url:
        client(url, tmp_path_factory.mktemp("publisher")).publish(PACK)
        yield url


@pytest.fixture
def command(url, tmp_path, monkeypatch, capfd):
    """Runs `scellis` in a workspace, and gives its status and its output."""
    write_files(tmp_path, {"scellis.toml": ""})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCELLIS_REGISTRY", url)
    return lambda *arguments: (invoke(arguments), capfd.readouterr().out)


def run(url, name, **more):
    request = {"ref": f"user/ada/{name}", "inputs": {"x": [1, 2]}, **more}
    return url.request("POST", "/v1/run", request)


def problem(response):
    error = response.json()["errors"][0]
    return f"{response.status} {error['code']}: {error['message']}"


def busy_worker(url):
    while True:
        for worker in psutil.Process(url.process.pid).children():
            if worker.cpu_percent(0.2) > 10:
                return worker


def test_nothing_that_a_script_sets_reaches_the_next_run(url):
    answers = [run(url, "marking", inputs={"x": 0}).json() for _ in range(3)]
    assert [each["outputs"]["out"]["data"] for each in answers] == [0, 0, 0]


def test_a_forged_handle_reaches_no_tensor_of_an_earlier_run(url):
    assert run(url, "same").status == 200
    assert run(url, "forging", inputs={"x": 0}).json()["outputs"]["out"]["data"] == 0  # its own x
    assert "malformed" in problem(run(url, "forging", inputs={"x": 1}))


def test_runs_at_once_get_their_own_answers(url):
    def echoed(number):
        return run(url, "same", inputs={"x": [number]}).json()["outputs"]["out"]["data"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(echoed, range(60))) == [[number] for number in range(60)]


def test_reads_and_runs_go_on_while_a_worker_hangs_and_then_crashes(url):
    assert run(url, "same").status == 200
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(run, url, "endless")
        worker = busy_worker(url)
        assert url.request("GET", "/v1/entities/user/ada/same").status == 200
        assert run(url, "same").status == 200
        assert not endless.done()
        worker.kill()
        assert url.request("GET", "/v1/entities/user/ada/same").status == 200
        assert problem(endless.result()).startswith("422 failed: the worker crashed")
    assert run(url, "same").status == 200


def test_a_full_queue_refuses_at_once_and_reads_go_on(url):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, url, "endless", timeout=1) for _ in range(4)]
        first = next(as_completed(runs)).result()
        assert problem(first).startswith("429 limit") and int(first.headers["Retry-After"]) > 0
        while not all(each.done() for each in runs):
            assert url.request("GET", "/v1/entities/user/ada/same").status == 200
            time.sleep(0.05)
    assert sum("time limit of 1 s" in problem(each.result()) for each in runs) == 3


def test_the_operator_limits_memory_and_the_size_of_a_request(url):
    assert problem(run(url, "greedy")) == "422 limit: stopped at the memory limit of 700 MiB"
    declared = {"Content-Length": str((1 << 20) + 1)}
    too_large = url.request("POST", "/v1/run", headers=declared)
    assert problem(too_large) == "413 limit: a run request has at most 1 MiB"


def test_another_digest_is_refused(url):
    assert problem(run(url, "same", digest="sha256:" + "0" * 64)).startswith("409 conflict")


def test_tensors_travel_as_safetensors_in_either_direction(url):
    x = np.array([[1.5, np.nan], [-np.inf, -0.0]], np.float32)
    body, headers = safetensors.numpy.save({"x": x}), {"Content-Type": SAFETENSORS}
    answer = url.request("POST", "/v1/run?ref=user/ada/same", body, headers=headers)
    assert safetensors.numpy.load(answer.data)["out"].tobytes() == x.tobytes()
    as_json = headers | {"Accept": "application/json"}
    answer = url.request("POST", "/v1/run?ref=user/ada/same", body, headers=as_json)
    assert answer.json()["outputs"]["out"]["data"] == [[1.5, "NaN"], ["-Infinity", 0]]
    request = {"ref": "user/ada/same", "inputs": {"x": [3]}}
    answer = url.request("POST", "/v1/run", request, headers={"Accept": SAFETENSORS})
    assert safetensors.numpy.load(answer.data)["out"].tolist() == [3]
    for path, bad in (("/v1/run", body), ("/v1/run?ref=relu", body[:-1])):
        assert problem(url.request("POST", path, bad, headers=headers)).startswith("400 input")


def test_a_remote_run_prints_what_a_local_one_does(command, tmp_path):
    (tmp_path / "data").write_bytes(b"\0\xff")
    assert command("add", "user/ada/mixed")[0] == 0
    line = ["run", "user/ada/mixed", "-i", 'x=[0.1, "NaN"]', "-i", "z=-Infinity"]
    line += ["-i", "data=data", "-i", "text=NaN"]
    for more in ([], ["--json"]):
        status, printed = command(*line, *more)
        assert status == 0 and "Infinity" in printed
        assert command(*line, *more, "--remote") == (0, printed)


def test_a_remote_run_keeps_to_the_lock_and_without_one_takes_the_newest(
    command, url, home, tmp_path_factory, monkeypatch
):
    def which():
        printed = command("run", "user/ada/which", "-i", "x=0", "--remote", "--json")[1]
        return json.loads(printed)["outputs"]["out"]["data"]

    assert command("add", "user/ada/which")[0] == 0
    client(url, home).publish(
        SHOP.pack(SHOP.block("which", body="return 2;", version=2), version=2)
    )
    assert which() == 1
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert which() == 2


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["user/kim/own"], "unresolved", "only what is published"),
        (["user/ada/timed"], "consent", "needs clock"),
        (["relu", "--offline"], "offline", "needs the registry"),
        (["relu", "--allow", "clock"], "consent", "grants no effects"),
        (["relu", "--device", "reference"], "input", "its own device"),
    ],
)
def test_what_a_registry_cannot_run_is_refused(command, tmp_path, arguments, code, words):
    write_files(tmp_path / "entities", block("user/kim/own"))
    status, printed = command("run", *arguments, "-i", "x=1", "--remote", "--json")
    (error,) = json.loads(printed)["errors"]
    assert (status, error["code"]) == (1, code) and words in error["message"]
