import json

import pytest
from msgspec.structs import replace

from scellis.entities.digests import digest_of
from scellis.entities.entity import Use, open_entity, seal
from scellis.packs.gates import gate_problems
from scellis.packs.keys import key_path, new_key
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Receipt
from scellis.resolver.closure import Closure, Node
from scellis.resolver.source import Release

from support.packing import TENSOR, Workshop

SHOP = Workshop()
PLAIN = SHOP.block("plain")
FETCHER = SHOP.block("user/kim/get", body='ctx.fetch("u"); return x;', effects=["net"])
KERNEL_SOURCE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  if (id.x < params.outNumel) { out[id.x] = x[id.x] + x[id.x]; }
}
"""


def registry(*entities, origin="registry"):
    return {each.pin: Release(each, origin, "kim/all@1", ("community",)) for each in entities}.get


def failures(pack, find=None):
    problems = gate_problems(pack, find or registry())
    assert all(problem.code == "gate" for problem in problems)
    return [problem.message for problem in problems]


def assert_fails(pack, gate, *causes, find=None):
    (message,) = failures(pack, find)
    assert message.startswith(f"{gate} gate: ")
    assert all(cause in message for cause in causes), message


def receipts_for(*entities, outcome="passed"):
    closure = Closure({each.pin: Node(each) for each in entities}, SHOP.blobs.__getitem__)
    due = obligations(closure, closure.nodes)
    return [Receipt(obligation=each, device=None, runner="1", outcome=outcome) for each in due]


def op_with_kernel(source=KERNEL_SOURCE):
    kernel = SHOP.entity("twice_f32", source, {}, taxonomy="webir.kernel")
    listed = {"forward": [{"id": kernel.record.name}]}
    return SHOP.op("twice", {kernel.record.name: kernel}, kernels=listed), kernel


def test_a_sound_pack_passes():
    op, kernel = op_with_kernel()
    top = SHOP.block("top", op, FETCHER, effects=["net"])
    extras = {"README.md": b"Hello", "LICENSE": b"MIT"}
    pack = SHOP.pack(top, op, kernel, extras=extras, receipts=receipts_for(op, kernel))
    assert failures(pack, registry(FETCHER)) == []


def test_every_failure_of_every_gate_is_listed():
    entities = SHOP.block("top", FETCHER), SHOP.op("twice")
    found = failures(SHOP.pack(*entities, name="", version=0, summary=" ", license=""))
    gates = [message.partition(" gate: ")[0] for message in found]
    assert gates == ["lockfile", "receipts", "metadata", "metadata", "metadata", "licence"]


def test_a_pin_must_be_published_with_that_digest():
    pack = SHOP.pack(SHOP.block("top", FETCHER, effects=["net"]))
    assert_fails(pack, "lockfile", "user/ada/top@1", "user/kim/get@1", "not in this Pack")
    for origin in ("file", "workspace"):
        assert_fails(pack, "lockfile", "not in this Pack", find=registry(FETCHER, origin=origin))
    other = SHOP.block("user/kim/get")
    assert_fails(pack, "lockfile", FETCHER.digest, other.digest, find=registry(other))


def test_a_fault_is_reported_once_and_not_again_for_each_caller():
    middle = SHOP.block("middle", PLAIN)
    assert_fails(SHOP.pack(SHOP.block("top", middle), middle), "lockfile", "user/ada/middle@1")


def test_call_sites_must_equal_uses():
    hidden = SHOP.block("top", body=f'return ctx.call("{PLAIN.pin}", x);')
    assert_fails(SHOP.pack(hidden, PLAIN), "lockfile", "user/ada/top@1", "user/ada/plain")
    unused = SHOP.block("top", PLAIN, body="return x;")
    assert_fails(SHOP.pack(unused, PLAIN), "lockfile", "user/ada/top@1", "user/ada/plain")
    other = SHOP.block("other")
    swapped = seal(hidden.record, hidden.files, {PLAIN.pin: Use(other.pin, other.digest)})
    assert_fails(SHOP.pack(swapped, other), "lockfile", "user/ada/top@1", "user/ada/plain")


def test_the_authoring_check_runs_again():
    computed = SHOP.block("top", body="\nreturn ctx.call(attrs.name, x);")
    assert_fails(SHOP.pack(computed), "lockfile", "top.js:2")


def test_a_cycle_is_named():
    second = SHOP.block("second", SHOP.block("first"))
    found = failures(SHOP.pack(SHOP.block("first", second), second))
    assert any("first@1 -> user/ada/second@1 -> user/ada/first@1" in each for each in found)


def test_effects_must_cover_the_closure():
    middle = SHOP.block("middle", FETCHER, effects=["net"])
    pack = SHOP.pack(SHOP.block("top", middle), middle)
    assert_fails(pack, "lockfile", "user/ada/top@1", "net", find=registry(FETCHER))


def test_a_document_must_be_canonical():
    spaced = json.dumps(json.loads(PLAIN.document)).encode()
    assert_fails(SHOP.pack(open_entity(spaced, digest_of(spaced))), "lockfile", "canonical")


def test_the_manifest_must_state_its_needs():
    pack = SHOP.pack(PLAIN)
    manifest = replace(pack.manifest, needs={FETCHER.pin: FETCHER.digest})
    assert_fails(replace(pack, manifest=manifest), "lockfile", "`needs`")


def test_a_listed_kernel_must_be_present():
    op, kernel = op_with_kernel()
    assert_fails(SHOP.pack(op, receipts=receipts_for(op, kernel)), "lockfile", kernel.pin)


def test_a_backward_block_ships_with_its_op():
    op = SHOP.op("twice", gradients={"kind": "graph", "block": "user/ada/back@1"})
    back = SHOP.entity(
        "back",
        None,
        {op.pin: op},
        taxonomy="webir.block.composite",
        inputs=[{"name": name, **TENSOR} for name in ("x", "grad_out")],
        outputs=[{"name": "grad_x", **TENSOR}],
        effects=[],
        graph=[{"id": "grad_x", "call": op.pin, "inputs": ["grad_out"]}],
    )
    receipts = receipts_for(op, back)
    assert failures(SHOP.pack(op, back, receipts=receipts)) == []
    assert_fails(SHOP.pack(op, receipts=receipts), "lockfile", back.pin, find=registry(back))


def test_the_walk_stops_at_published_blocks():
    near = SHOP.block("user/kim/near", FETCHER, effects=["net"])
    asked = []

    def find(pin):
        asked.append(pin)
        return registry(near, FETCHER)(pin)

    assert failures(SHOP.pack(SHOP.block("top", near, effects=["net"])), find) == []
    assert asked == [near.pin]


def test_a_chain_deeper_than_pythons_stack_passes():
    chain = [PLAIN]
    for number in range(1100):
        chain.append(SHOP.block(f"link{number}", chain[-1]))
    assert failures(SHOP.pack(*chain)) == []


def test_receipts_must_pass_and_bind_these_digests():
    entities, edited = op_with_kernel(), op_with_kernel(KERNEL_SOURCE + "// edited\n")
    for receipts in ([], receipts_for(*entities, outcome="failed"), receipts_for(*edited)):
        assert_fails(SHOP.pack(*entities, receipts=receipts), "receipts", "user/ada/twice_f32@1")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("name", name) for name in ("", "ada", "Ada/tools", "core/tools", "ada/a/b")),
        ("version", 0),
        *(("summary", text) for text in ("", "two\nlines", "\x1b[31m", "x" * 301, "\ufdd0")),
    ],
)
def test_metadata_must_be_whole(field, value):
    assert_fails(SHOP.pack(PLAIN, **{field: value}), "metadata", f"`{field}`")


def test_a_pack_holds_its_owners_entities_and_at_least_one():
    assert_fails(SHOP.pack(), "metadata", "no entity")
    assert_fails(SHOP.pack(PLAIN, FETCHER), "metadata", FETCHER.pin, "another owner")
    assert failures(SHOP.pack(SHOP.block("user/my_lab/x"), name="my-lab/tools")) == []


@pytest.mark.parametrize(
    "name", ["../x", "/x", "a//b", "a/./b", "a\\b", "c:x", "NUL.txt", ".git/config", "x.", "a\nb"]
)
def test_a_file_name_must_be_a_safe_relative_path(name):
    found = failures(SHOP.pack(SHOP.block("top", more_files={name: b""})))
    assert f"metadata gate: {name!r} is not a safe relative path" in found


@pytest.mark.parametrize("names", [("data/A.bin", "data/a.bin"), ("\xe9.bin", "e\u0301.bin")])
def test_names_that_one_file_system_would_merge_are_refused(names):
    blocks = [SHOP.block(f"b{at}", more_files={name: b""}) for at, name in enumerate(names)]
    assert failures(SHOP.pack(blocks[0])) == []
    assert_fails(SHOP.pack(*blocks), "metadata", "differ only in case")


def test_only_a_readme_and_a_licence_stand_outside_entities():
    assert_fails(SHOP.pack(PLAIN, extras={".env": b""}), "metadata", ".env")


def test_a_private_key_is_refused_under_any_name(home):
    new_key(home, "ada")
    secret = key_path(home, "ada").read_bytes()
    block = SHOP.block("top", more_files={"notes.txt": secret})
    assert_fails(SHOP.pack(block), "metadata", "notes.txt", "private key")
    assert_fails(SHOP.pack(PLAIN, extras={"README": secret}), "metadata", "README", "private key")


@pytest.mark.parametrize(
    "text", ["mit", "GPL-2.0-only WITH Classpath-exception-2.0", "LicenseRef-a"]
)
def test_an_spdx_expression_passes(text):
    assert failures(SHOP.pack(PLAIN, license=f"Apache-2.0 OR ({text})")) == []


@pytest.mark.parametrize("text", ["", "Apache 2", "MIT OR", "()", "MIT\n", "(" * 250, "MIT" * 99])
def test_anything_else_fails_the_licence_gate(text):
    assert_fails(SHOP.pack(PLAIN, license=text), "licence", "`license`")
