"""Entities and closures for tests that run them."""

import json
from dataclasses import replace

from msgspec import structs

from support.authoring import TENSOR, block_record

MODES = {"debug": "deterministic", "prod": "deterministic"}
JSON_OUT = [{"name": "out", "type": "json"}]

KERNEL = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  let i = id.x;
  BODY
}
"""


def kernel(body):
    """WGSL with one input, in which `body` is line 8."""
    return KERNEL.replace("BODY", body)


def elementwise_kernel(value):
    return kernel(f"if (i < p.outNumel) {{ out[i] = {value}; }}")


def op(stem, reference, **fields):
    record = {
        "name": f"user/t/{stem}",
        "version": 1,
        "summary": "An op",
        "taxonomy": "webir.op.elementwise",
        "inputs": [{"name": "x", **TENSOR}],
        "outputs": [{"name": "out", **TENSOR}],
        "tolerance": {"class": "tight"},
        "determinism": MODES,
        "gradients": {"kind": "none", "reason": "only for show"},
        **fields,
    }
    return {f"{stem}.yaml": json.dumps(record), f"{stem}.ref": reference}


def script(stem, body, **fields):
    """A function block, by default from no inputs to any JSON."""
    record = block_record(f"user/t/{stem}", **{"inputs": [], "outputs": JSON_OUT, **fields})
    return {f"{stem}.yaml": json.dumps(record), f"{stem}.js": body}


def composite(stem, graph, **fields):
    record = block_record(f"user/t/{stem}", taxonomy="webir.block.composite", graph=graph, **fields)
    return {f"{stem}.yaml": json.dumps(record)}


def pin(stem):
    return f"user/t/{stem}@1"


def with_tiers(closure, **tiers):
    """As if these entities had been installed at these tiers."""
    nodes = dict(closure.nodes)
    for stem, tier in tiers.items():
        nodes[pin(stem)] = structs.replace(nodes[pin(stem)], trust=tier, origin="registry")
    return replace(closure, nodes=nodes)
