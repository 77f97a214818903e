"""For each stated limit, a workspace of any size in that respect. Its `it` adds 1 to an input."""

import json
import os
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from scellis.entities.limits import MIB

from support.authoring import FIXTURES, block, block_record
from support.closures import write_files

IT = "user/ada/it"
_MOST_BODIES = 101_000  # A workspace with more must be refused before they are missed.
_BODY = "return ctx.tensor.add(x, 1);\n"
_KERNEL = (FIXTURES / "activations/entities/softsign_f32.wgsl").read_text()
_OP = {
    "taxonomy": "webir.op.elementwise",
    "tolerance": {"class": "tight"},
    "determinism": {"prod": "deterministic"},
    "gradients": {"kind": "none", "reason": "A test"},
}


def _filled(size, head, unit, tail, comment):
    """Exactly `size` bytes: as many of `unit(number)` as fit, which are all of one length."""
    count = (size - len(head + tail + comment) - 1) // len(unit(0))
    text = head + "".join(map(unit, range(count))) + tail + comment
    return text.ljust(size - 1, "-") + "\n", count


def _op(reference, expression=None, more=lambda kernel: kernel):
    record = block_record(IT, **_OP)
    del record["effects"]
    files = {"it.ref": reference}
    if expression:
        record["kernels"] = {"forward": [{"id": f"{IT}_f32"}]}
        files["it_f32.wgsl"] = more(_KERNEL.replace("x[id.x] / (1.0 + abs(x[id.x]))", expression))
    return files | {"it.yaml": json.dumps(record)}


def _with_default(value):
    attrs = [{"name": "extra", "type": "json", "default": "VALUE"}]
    files = block(IT, body=_BODY, attrs=attrs)
    return files | {"it.yaml": files["it.yaml"].replace('"VALUE"', value)}


def _listed(name):
    return f"- {json.dumps(block_record(name))}\n"


def record_bytes(size):
    text, count = _filled(size, _listed(IT), lambda n: _listed(f"user/ada/e{n:06}"), "", "#")
    bodies = {f"e{n:06}.js": "return x;\n" for n in range(count if size <= 4 * MIB else 0)}
    return {"it.yaml": text, "it.js": _BODY, **bodies}


def record_levels(levels):
    inner = levels - 3  # the record, `attrs` and the attr
    return _with_default("[" * inner + "]" * inner)


def expanded_bytes(size):
    """To within a few hundred bytes."""
    return _with_default(f'[&a "{"a" * 999}"' + ", *a" * (size // 1000 - 1) + "]")


def body_bytes(size):
    tail = "return ctx.tensor.add(x, Math.sign(n));\n"
    return block(IT, body=_filled(size, "let n = 0;\n", lambda _: "n += 1;\n", tail, "//")[0])


def reference_bytes(size):
    def step(n):
        return f"let a{n + 1:07} = max(a{n:07}, x)\n"

    tail = "out = a#######  + 1\n"
    text, count = _filled(size, "let a0000000 = x\n", step, tail, "#")
    return _op(text.replace("a#######", f"a{count:07}"))


def kernel_bytes(size):
    def helper(n):
        return f"fn helper{n:07}(a: f32) -> f32 {{ return a * a + 1.0; }}\n"

    return _op("out = x + 1\n", "x[id.x] + 1.0", lambda k: _filled(size, k, helper, "", "//")[0])


def body_levels(levels):
    return block(IT, body=f"return ctx.tensor.add(x, {_nested('Math.abs(', '1', levels - 1)});\n")


def reference_levels(levels):
    return _op(f"out = {_nested('max(x, ', 'x', levels)} + 1\n")


def kernel_levels(levels):
    """`main`, its `if` and an index are three levels."""
    return _op("out = x + 1\n", f"{_nested('(', 'x[id.x]', levels - 3)} + 1.0")


def _nested(opening, inner, levels):
    return opening * levels + inner + ")" * levels


def pack_bytes(size):
    """Two sparse files, each with a first byte of its own."""
    return block(IT, body=_BODY, files=["a.bin", "b.bin"]) | {
        "a.bin": size // 2,
        "b.bin": size // 2,
    }


def pack_files(count):
    """An entity's document and its body are two of them."""
    files = {}
    for first in range(0, count - 2, 1000):
        names = [f"{n}.txt" for n in range(first, min(first + 1000, count - 2))][2:]
        files |= block(f"user/ada/e{first}", body=f"return x; // {first}\n", files=names)
        files |= {name: name for name in names}
    return files | block(IT, body=_BODY)


def closure_entities(count):
    """A chain, of which a run calls nothing. With `core/add` it has `count` entities."""
    names = [f"user/ada/e{n}" for n in range(count - 2)]
    files = {"it.yaml": _listed(IT), "it.js": _calling(names[0]) + _BODY}
    for first in range(0, len(names), 1000):
        files[f"{first}.yaml"] = "".join(map(_listed, names[first : first + 1000]))
    bodies = [*(_calling(name) + "return x;\n" for name in names[1:_MOST_BODIES]), "return x;\n"]
    return files | {f"e{n}.js": body for n, body in enumerate(bodies)}


def _calling(name):
    return f'if (x.shape.length > 9) ctx.call("{name}", x);\n'


def nested_calls(count):
    """`core/add` is the last of them."""
    names = [IT, *(f"user/ada/e{n}" for n in range(count - 1))]
    files = block(names[-1], body=_BODY)
    for name, callee in pairwise(names):
        files |= block(name, [callee])
    return files


class Case(NamedTuple):
    build: Callable[[int], dict]
    limit: int
    named: str  # in the refusal
    refused_by: str = "lock"
    margin: int = 0  # where `build` can't be exact
    device: str = "reference"

    @property
    def sizes(self):
        under, over = self.limit - self.margin, self.limit + max(self.margin, 1)
        return {"under": under, "over": over, "ten times": 10 * self.limit}

    def write(self, root, size):
        files = self.build(size)
        sparse = {name: files.pop(name) for name in list(files) if isinstance(files[name], int)}
        write_files(root / "entities", {name: text.encode() for name, text in files.items()})
        for name, length in sparse.items():
            (root / "entities" / name).write_text(name)
            os.truncate(root / "entities" / name, length)
        config = '[pack]\nname = "ada/it"\nversion = 1\nsummary = "A test"\nlicense = "MIT"\n'
        return write_files(root, {"scellis.toml": config})


CASES = {
    case.build.__name__: case
    for case in (
        Case(record_bytes, 4 * MIB, "4 MiB"),
        Case(record_levels, 64, "64 levels"),
        Case(expanded_bytes, 4 * MIB, "4 MiB", margin=2000),
        Case(body_bytes, MIB, "1 MiB"),
        Case(reference_bytes, MIB, "1 MiB"),
        Case(kernel_bytes, MIB, "1 MiB", device="webgpu"),
        Case(body_levels, 200, "200 levels"),
        Case(reference_levels, 200, "200 levels", device="webgpu"),
        Case(kernel_levels, 200, "200 levels", device="webgpu"),
        Case(pack_bytes, 2048 * MIB, "2,048 MiB", "publish", margin=4096),
        Case(pack_files, 50_000, "50,000 files", "publish"),
        Case(closure_entities, 100_000, "100,000 entities"),
        Case(nested_calls, 200, "200 deep", "run"),
    )
}
RAISED = {"SCELLIS_PACK_MIB": "2100"}
CASES["raised_pack"] = Case(pack_bytes, 2100 * MIB, "2,100 MiB", "publish", margin=4096)
RUN_REQUEST = {"under": 64 * MIB, "over": 64 * MIB + 1, "ten times": 640 * MIB}


def try_run_request(registry, size):
    """A JSON request of exactly `size` bytes must be run or refused. Returns the seconds."""
    head, number, tail = b'{"ref": "mean", "inputs": {"x": [2', b",1.5,2.5", b"]}}"
    count, spare = divmod(size - len(head + tail), len(number))
    block_of_them, (blocks, rest) = number * 2**17, divmod(count, 2**17)
    body = [head, *[block_of_them] * blocks, number * rest, b" " * spare, tail]
    started = time.monotonic()
    answer = registry.request("POST", "/v1/run", iter(body), headers={"Content-Length": str(size)})
    if size <= RUN_REQUEST["under"]:
        assert answer.status == 200, answer.data
        assert abs(answer.json()["outputs"]["out"]["data"] - 2) < 1e-3, answer.data
    else:
        (error,) = answer.json()["errors"]
        assert (answer.status, error["code"]) == (413, "limit") and "64 MiB" in error["message"]
    return time.monotonic() - started
