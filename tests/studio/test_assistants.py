"""`scellis mcp`, driven by the SDK's own client."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import anyio
from mcp import Client, StdioServerParameters

from scellis.authoring.scaffolding import init
from scellis.cli.main import invoke

from support.commands import SCELLIS

WGSL = """\
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let i = id.x + id.y * groups.x * 64u;
  if (i < arrayLength(&out)) { out[i] = FORMULA; }
}
"""


async def draft_check_and_prove(client):
    async def use(tool, /, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    record = (await use("skeleton", taxonomy="elementwise", name="half"))["record"]
    record["kernels"] = {"forward": [{"id": "user/me/half_f32", "when": {"dtype": "f32"}}]}
    tolerance = record.pop("tolerance")
    files = {"half.ref": "out = x / 2\n", "half_f32.wgsl": WGSL.replace("FORMULA", "x[i] * 0.4")}
    (problem,) = (await use("check", record=record, files=files))["problems"]
    assert problem["field"] == ["tolerance"] and "missing" in problem["message"]

    record["tolerance"] = tolerance
    assert (await use("check", record=record, files=files))["problems"] == []
    saved = await use("write", record=record, files=files)
    proof = await use("prove", ref="user/me/half")
    assert not proof["passed"] and proof["problems"][0]["code"] == "conformance"

    mended = {"half_f32.wgsl": WGSL.replace("FORMULA", "x[i] * 0.5")}
    await use("write", record=record, files=mended, id=saved["id"], revision=saved["revision"])
    assert len((await use("lock"))["entities"]) == 2
    proof = await use("prove")
    assert proof["passed"] and {each["outcome"] for each in proof["results"]} == {"passed"}
    ran = await use("run", ref="user/me/half", inputs={"x": [1, -4]})
    assert ran["outputs"]["out"]["data"] == [0.5, -2]
    assert ran["calls"][0]["kernel"].startswith("user/me/half_f32")
    assert (await use("search", q="half"))["results"][0]["id"] == "user/me/half"


async def try_what_only_the_user_may(client):
    assert {tool.name for tool in (await client.list_tools()).tools} == {
        *("workspace", "schema", "search", "read", "skeleton", "new", "fork"),
        *("check", "write", "lock", "prove", "run", "gates"),
    }
    for tool, arguments in [
        *((name, {}) for name in ("publish", "prepare", "edit_pack", "approve")),
        ("run", {"ref": "user/me/half", "allow": ["clock"]}),
        ("write", {"record": {"name": "user/me/x"}, "files": {"../scellis.toml": "[policy]"}}),
    ]:
        result = await client.call_tool(tool, arguments)
        assert result.is_error and result.structured_content["errors"][0]["code"] == "input"


def test_a_real_client_drafts_checks_mends_and_proves_an_op(tmp_path, adapter):
    init(tmp_path, "me/tools")
    settings = (tmp_path / "scellis.toml").read_bytes()
    command = StdioServerParameters(
        command=str(SCELLIS), args=["mcp", "--offline"], cwd=tmp_path, env=dict(os.environ)
    )

    async def talk():
        async with Client(command) as client:
            await draft_check_and_prove(client)
            await try_what_only_the_user_may(client)

    with ThreadPoolExecutor(1) as apart:  # from any event loop that another test left running
        apart.submit(anyio.run, talk).result()
    assert (tmp_path / "scellis.toml").read_bytes() == settings


def test_without_the_sdk_it_says_how_to_get_it(monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert invoke(["mcp"]) == 1
    assert ".[mcp]" in capfd.readouterr().err
