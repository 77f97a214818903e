"""Entities that `lock` would never have sealed, as a Pack from elsewhere can hold them."""

import pytest
from msgspec.structs import replace

from scellis.entities import limits
from scellis.entities.blobs import Blobs, in_memory
from scellis.entities.checks.authoring import check_sealed
from scellis.entities.digests import digest_of
from scellis.entities.entity import Use, open_entity, seal
from scellis.packs.archive import write_pack
from scellis.packs.gates import file_problems, gate_problems
from scellis.packs.gates_lockfile import seal_problems
from scellis.project.pack_files import open_pack_file
from scellis.proofs.obligations import unmet
from scellis.proofs.receipts import Obligation, Receipt

from support.packing import Workshop
from support.registries import refused

SHOP = Workshop()
PLAIN = SHOP.block("plain")
CALLER = SHOP.block("top", body='return ctx.call("user/ada/plain", x);')
PEM = "-----BEGIN PRIVATE KEY-----"


def rewritten(entity, old, new):
    document = entity.document.replace(old, new)
    return open_entity(document, digest_of(document))


def with_default(digits):
    block = SHOP.block("top", attrs=[{"name": "k", "type": "json", "default": [12345]}])
    return rewritten(block, b"[12345]", b"[%d]" % digits)


def scripted(source):
    record = replace(SHOP.op("top").record, reference="javascript")
    SHOP.blobs[digest := digest_of(source.encode())] = source.encode()
    return seal(record, {"top.ref.js": digest}, {})


def using(pin):
    return seal(CALLER.record, CALLER.files, {"user/ada/plain": Use(pin, PLAIN.digest)})


UNSEALABLE = {
    "`summary`": SHOP.block("top", summary=""),
    "but its record names": seal(
        PLAIN.record, PLAIN.files | {"more": digest_of(b"return x;\n")}, {}
    ),
    "carriage returns": SHOP.block("top", body="return x;\r\n"),
    "top.wgsl": SHOP.entity("top", "(" * 201, {}, taxonomy="webir.kernel"),
    "top.ref:1": SHOP.op("top", reference="out = nowhere"),
    "top.ref.js": scripted("return (;"),
    "can be loose": SHOP.op(
        "top",
        tolerance={"class": "loose"},
        reference="out[n] = x[N - 1 - n]",
        inputs=[{"name": "x", "dtype": ["f32"], "shape": ["N"]}],
        outputs=[{"name": "out", "dtype": ["f32"], "shape": ["N"]}],
    ),
    "nowhere": SHOP.op("top", gradients={"kind": "elementwise", "vjp_rule": "nowhere"}),
    "to 'user/ada/plain'": using("user/ada/plain"),
    "to 'user/ada/other@1'": using("user/ada/other@1"),
    "canonical form": with_default(2**53 + 1),
    "not in canonical": with_default(10**400),
    "`description`: has U+1FFFF": SHOP.block("top", description="a\U0001ffff"),
}


def messages(pack):
    return "\n".join(problem.message for problem in file_problems(pack))


@pytest.mark.parametrize("cause", UNSEALABLE)
def test_the_lockfile_gate_checks_each_entity_again(cause):
    found = messages(SHOP.pack(UNSEALABLE[cause]))
    assert found.startswith("lockfile gate: ") and cause in found


def test_a_document_past_its_limit(monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", len(PLAIN.document) - 1)
    assert "its document" in messages(SHOP.pack(PLAIN))


def test_a_source_past_its_limit_is_not_read():
    pack = SHOP.pack(PLAIN)
    large = in_memory(b"", PLAIN.files["plain.js"])._replace(size=limits.SOURCE_BYTES + 1)
    read = Blobs(lambda _: large)
    (problem,) = seal_problems(replace(pack, read=read))
    assert problem.code == "limit" and "plain.js" in problem.message


def test_a_private_key_in_a_record_or_the_manifest():
    assert "the record of user/ada/top@1 holds" in messages(
        SHOP.pack(SHOP.block("top", summary=PEM))
    )
    assert "the manifest holds" in messages(SHOP.pack(PLAIN, summary=PEM))


def test_a_file_name_past_255_bytes():
    assert "safe relative path" in messages(
        SHOP.pack(SHOP.block("top", more_files={"é" * 128: b""}))
    )


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"license": " "}, "`license` field is missing"),
        ({"license": " OR ".join(["MIT"] * 40)}, "at most 256"),
        ({"name": ""}, "`name` is missing"),
    ],
)
def test_a_field_is_refused_for_its_own_fault(fields, fault):
    (problem,) = gate_problems(SHOP.pack(PLAIN, **fields), {}.get)
    assert fault in problem.message


def test_a_kernel_that_does_not_fit_its_op():
    source = "@group(0) @binding(7) var<storage, read> x: array<f32>;\n"
    source += "@compute @workgroup_size(1) fn main() { let first = x[0]; }\n"
    kernel = SHOP.entity("fast", source, {}, taxonomy="webir.kernel")
    op = SHOP.op("twice", {"user/ada/fast": kernel}, kernels={"forward": [{"id": "user/ada/fast"}]})
    found = gate_problems(SHOP.pack(op, kernel), {}.get)
    assert found[0].message.startswith("lockfile gate: user/ada/twice@1 (fast.wgsl")


def test_only_a_receipt_of_this_format_that_passed_counts_for_a_kernel():
    generated = Obligation("kernel", "user/ada/op@1", PLAIN.digest, dtype="f32")
    authored = Obligation("kernel", "user/ada/op@1", PLAIN.digest, PLAIN.pin, PLAIN.digest, "f32")

    def left(**fields):
        due = [generated, authored]
        return unmet(due, [Receipt(obligation=x, device=None, runner="1", **fields) for x in due])

    assert left(outcome="passed") == []
    assert left(outcome="skipped") == [authored]
    assert left(outcome="passed", format=2) == [generated, authored]


@pytest.mark.parametrize(
    ("pack", "cause"),
    [
        (SHOP.pack(CALLER), "lockfile gate"),
        (SHOP.pack(PLAIN, extras={".env": b""}), "metadata gate"),
    ],
)
def test_a_pack_file_meets_the_gates_that_need_no_registry(pack, cause, tmp_path, home):
    with (path := tmp_path / "a.pack").open("w+b") as stream:
        write_pack(pack, stream)
        stream.flush()
        for _ in range(2):  # A refusal is not remembered as a pass.
            with refused("gate", cause):
                open_pack_file(stream, path, path.name, home)


def test_a_pin_with_another_digest_is_blamed_on_its_user():
    other = SHOP.block("plain", summary="Another")
    (problem,) = gate_problems(SHOP.pack(SHOP.block("top", PLAIN), other), {}.get)
    assert f"user/ada/top@1: it uses {PLAIN.pin} as {PLAIN.digest}" in problem.message


def test_the_authoring_check_bounds_a_source_by_itself(monkeypatch):
    monkeypatch.setattr(limits, "SOURCE_BYTES", 5)
    with refused("limit", "plain.js"):
        check_sealed(PLAIN, SHOP.blobs.__getitem__)


def test_a_data_file_is_held_to_its_record():
    model = SHOP.block("net", taxonomy="webir.data.model", weights="net.safetensors")
    SHOP.blobs[digest := digest_of(b"no tensors")] = b"no tensors"
    found = messages(SHOP.pack(seal(model.record, model.files | {"net.safetensors": digest}, {})))
    assert found.startswith("lockfile gate: ") and "net.safetensors" in found
