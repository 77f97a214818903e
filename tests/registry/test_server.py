"""The HTTP API and the life of the server's process."""

import socket

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.entities.limits import RUN_REQUEST_BYTES
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.server.settings import Settings
from scellis.registry.server.starting import serve

from support.packing import Workshop
from support.registries import client, refused, running_registry

SHOP = Workshop()
HUGE = 'return ctx.from([], {dtype: "f32", shape: [1 << 30, 0]});'
PACK = SHOP.pack(
    SHOP.block("same"),
    SHOP.block("timed", body="ctx.now(); return x;", effects=["clock"]),
    SHOP.block("throws", body='throw new Error("\\ud800");'),
    SHOP.block(
        "huge", body=HUGE, outputs=[{"name": "out", "dtype": ["f32"], "shape": [1 << 30, 0]}]
    ),
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("data"), run_seconds=20) as url:
        client(url, tmp_path_factory.mktemp("publisher")).publish(PACK)
        yield url


def run(url, ref, **inputs):
    return url.request("POST", "/v1/run", {"ref": ref, "inputs": inputs or {"x": [1, 2]}})


def outcome(response):
    return response.status, response.json()["errors"][0]["code"]


def test_health_and_checkpoint_carry_the_key(url):
    assert url.request("GET", "/healthz").json() == {"status": "ok", "key": url.key}
    assert open_checkpoint(url.request("GET", "/v1/checkpoint").data, url.key).size == 2


def test_entities_are_described_and_core_too(url):
    timed = url.request("GET", "/v1/entities/user/ada/timed@1").json()
    assert (timed["trust"], timed["effects"], timed["pack"]) == (
        "community",
        ["clock"],
        "ada/tools@1",
    )
    mean = url.request("GET", "/v1/entities/mean").json()
    assert (mean["id"], mean["trust"], mean["source"]) == ("core/mean", "official", "core")


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", "/v1/entities/user/ada/same@2", None, (404, "unresolved")),
        ("GET", "/v1/entities/core/absent", None, (404, "unresolved")),
        ("GET", "/v1/entities/user/%00/%ff", None, (400, "input")),
        ("GET", "/v1/packs/ada/absent@1?wait=true", None, (404, "unresolved")),
        ("GET", "/absent", None, (404, "input")),
        ("GET", "/v1/run", None, (405, "input")),
        ("POST", "/v1/run", b"\xff{", (400, "input")),
        ("POST", "/v1/run", b'{"ref": "mean", "inputs": {"x": ' + b"[" * 10**5, (400, "input")),
        ("POST", "/v1/run", {"ref": "user/ada/same", "input": {}}, (400, "input")),
        ("POST", "/v1/run", {"ref": "user/ada/same", "inputs": {"x": "text"}}, (400, "input")),
        ("POST", "/v1/closures", {"blobs": ["../registry.key"]}, (400, "input")),
        ("POST", "/v1/closures", {"since": -1}, (400, "input")),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_requests_are_refused_in_one_form(url, method, path, body, expected):
    assert outcome(url.request(method, path, body)) == expected


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["x", "dtype", "shape", "data"]), inner)
    ),
    max_leaves=8,
)


@given(JSON, st.lists(st.text()), st.integers())
def test_no_input_is_the_servers_fault(url, value, refs, since):
    assert run(url, "user/ada/same", x=value).status < 500
    assert url.request("POST", "/v1/closures", {"refs": refs, "since": since}).status < 500


def test_foreign_hosts_and_origins_are_refused(url):
    for headers in ({"Host": "pages.test"}, {"Origin": "http://pages.test"}, {"Origin": "null"}):
        assert outcome(url.request("GET", "/healthz", headers=headers)) == (403, "forbidden")
    for headers in ({"Host": "localhost:1"}, {"Origin": url}):
        assert url.request("GET", "/healthz", headers=headers).status == 200


def test_a_request_past_its_limit_is_refused_with_or_without_a_length(url):
    declared = {"Content-Length": str(RUN_REQUEST_BYTES + 1)}
    assert outcome(url.request("POST", "/v1/run", headers=declared)) == (413, "limit")
    chunks = (bytes(1 << 20) for _ in range(65))
    assert outcome(url.request("POST", "/v1/run", chunks)) == (413, "limit")


def test_a_core_op_runs(url):
    x = [[1.0, 2.0, 6.0], [0.0, -3.0, 0.0]]
    (output,) = (
        url.request("POST", "/v1/run", {"ref": "exp", "inputs": {"x": x}})
        .json()["outputs"]
        .values()
    )
    np.testing.assert_allclose(output["data"], np.exp(x), rtol=1e-5)


def test_a_run_gets_no_effects_and_its_failures_are_refusals(url):
    assert outcome(run(url, "user/ada/timed")) == (403, "consent")
    assert outcome(run(url, "user/ada/throws")) == (422, "failed")
    assert outcome(run(url, "user/ada/huge")) == (422, "limit")


def test_a_busy_port_is_refused_before_anything_is_written(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with refused("failed", f"can't listen on 127.0.0.1:{port}"):
            serve(Settings(data=str(tmp_path / "data"), port=port), print)
    assert not (tmp_path / "data").exists()
