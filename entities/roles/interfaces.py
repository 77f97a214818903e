"""Where tensors meet the world: codecs, connectors and viewers."""

from collections.abc import Iterator, Mapping

from scellis.entities.names import stem_of
from scellis.entities.roles.signatures import effect_faults
from scellis.entities.roles.table import Named, Role, Skeleton, short_name
from scellis.entities.schema.records import Block, Record
from scellis.entities.schema.signature import Port
from scellis.entities.schema.struct import Fault

CODEC = "webir.data.codec"
CONNECTOR = "webir.data.connector"
VIEWER = "webir.view.viewer"

_OUTSIDE = ("net", "fs.read", "fs.write")
_PICTURES = {("svg", "string"), ("svg", "bytes"), ("png", "bytes")}


class Codec(Block, frozen=True, kw_only=True):
    """One direction. A decoder names the encoder that goes back, so both are pinned together."""

    encoder: str | None = None


def _is_bytes(ports: tuple[Port, ...]) -> bool:
    return [(port.type, port.optional) for port in ports] == [("bytes", False)]


def _are_tensors(ports: tuple[Port, ...]) -> bool:
    return bool(ports) and all(port.is_tensor for port in ports)


def _codec_faults(codec: Codec) -> Iterator[Fault]:
    yield from effect_faults(codec)
    if _is_bytes(codec.inputs):
        if not _are_tensors(codec.outputs):
            yield Fault(("outputs",), "a decoder gives only tensors")
        if codec.encoder is None:
            hint = "name the codec that turns these outputs back into bytes"
            yield Fault(("encoder",), "a decoder needs this field", hint)
    elif not _are_tensors(codec.inputs):
        message = "a codec takes one input of type `bytes`, or else only tensors"
        yield Fault(("inputs",), message, "make settings attrs")
    elif not _is_bytes(codec.outputs):
        yield Fault(("outputs",), "an encoder gives one output, of type `bytes`")
    elif codec.encoder is not None:
        yield Fault(("encoder",), "only a decoder has this field", "remove it")


def _encoder_of(codec: Codec) -> Named:
    return [] if codec.encoder is None else [(("encoder",), codec.encoder)]


def _pair_faults(codec: Codec, used: Mapping[str, Record]) -> Iterator[Fault]:
    if codec.encoder is None:
        return
    encoder = used[codec.encoder]
    if not isinstance(encoder, Codec) or _is_bytes(encoder.inputs):
        yield Fault(("encoder",), f"{encoder.pin} is not a codec from tensors to bytes")
    elif [port.name for port in encoder.inputs] != (names := [p.name for p in codec.outputs]):
        message = f"{encoder.pin} must take the inputs {', '.join(names)}, in that order"
        yield Fault(("encoder",), message)
    else:
        for given, taken in zip(codec.outputs, encoder.inputs, strict=True):
            if not _fits(given, taken):
                message = f"{encoder.pin} doesn't take every {given.name!r} that this gives"
                yield Fault(("encoder",), message, "give both the same dtypes and dimensions")


def _fits(given: Port, taken: Port) -> bool:
    """Sizes that are symbols are left to each call."""
    if not given.dtypes <= taken.dtypes:
        return False
    if taken.batched or taken.lists:
        return len(given.sizes) - len(given.lists) >= len(taken.sizes) - len(taken.lists)
    if given.batched or given.lists or len(given.dims) != len(taken.dims):
        return False
    pairs = zip(given.dims, taken.dims, strict=True)
    return all(ours == theirs for ours, theirs in pairs if isinstance(theirs, int))


def _connector_faults(connector: Block) -> Iterator[Fault]:
    if set(connector.effects).isdisjoint(_OUTSIDE):
        message = f"a connector declares what it reaches: one or more of {', '.join(_OUTSIDE)}"
        yield Fault(("effects",), message, "what reaches nothing is a block or a codec")


def _viewer_faults(viewer: Block) -> Iterator[Fault]:
    yield from effect_faults(viewer)
    required = [port for port in viewer.inputs if not port.optional]
    if len(required) != 1 or required[0] != viewer.inputs[0] or not required[0].is_tensor:
        message = "a viewer's first input is the tensor to show, and any other is optional"
        yield Fault(("inputs",), message, "make settings attrs")
    if len(viewer.outputs) > 1 or (viewer.outputs[0].name, viewer.outputs[0].type) not in _PICTURES:
        hint = "write { name: svg, type: bytes }, or `type: string`; or { name: png, type: bytes }"
        yield Fault(("outputs",), "a viewer gives one output, `svg` or `png`", hint)


_ENCODER = """\
name: {name}
version: 1
summary: Write a vector as little-endian floats
taxonomy: webir.data.codec
inputs: [{{ name: x, dtype: [f32], shape: [N] }}]
outputs: [{{ name: data, type: bytes }}]
effects: []
"""


def _encoder_files(name: str) -> dict[str, bytes]:
    stem = stem_of(encoder := f"{short_name(name)}_encoder")
    return {
        f"{stem}.js": b'return ctx.encode("raw", x);\n',
        f"{stem}.yaml": _ENCODER.format(name=encoder).encode(),
    }


_CODEC = Skeleton(
    "Read little-endian floats as a vector",
    """\
inputs: [{ name: data, type: bytes }]
# The length depends on the data, so it has an upper bound.
outputs: [{ name: x, dtype: [f32], shape: [{ name: N, max: 16777216 }] }]
effects: []
# The way back, which takes these outputs and is pinned with this entity.
encoder: ${short}_encoder
""",
    """\
// `data` is a Uint8Array. ctx.decode also reads text, rows, csv, npy and png.
return ctx.decode("raw", data, { dtype: "f32" });
""",
    _encoder_files,
)
_CONNECTOR = Skeleton(
    "Read a table of numbers from a CSV file",
    """\
inputs: [{ name: path, type: string }]
outputs: [{ name: table, dtype: [f32], shape: [{ name: R, max: 1000000 }, { name: C, max: 4096 }] }]
# Whoever runs it must consent, as with `--allow fs.read=DIR`.
effects: [fs.read]
""",
    """\
// With the effect `net`, ctx.fetch(url, { as: "bytes" }) gives { status, bytes }.
return ctx.decode("csv", ctx.readFile(path, { as: "bytes" }));
""",
)
_VIEWER = Skeleton(
    "One bar for each value, as long as its magnitude",
    """\
inputs: [{ name: x, dtype: [f32], shape: [N] }]
outputs: [{ name: svg, type: bytes }]
effects: []
""",
    """\
// An element is [tag, attributes, ...children]. Try it with `scellis run REF --view ITS_ID`.
const sizes = ctx.read(x).map(Math.abs);
const largest = sizes.reduce((a, b) => Math.max(a, b), 0) || 1;
const bars = sizes.map((size, row) =>
  ["rect", { y: 20 * row, width: (400 * size) / largest, height: 16, fill: "steelblue" }]);
return ctx.encode("svg", ["svg", { width: 400, height: 20 * sizes.length }, ...bars]);
""",
)

ROLES = {
    CODEC: Role(_CODEC, _codec_faults, Codec, references=_encoder_of, link_faults=_pair_faults),
    CONNECTOR: Role(_CONNECTOR, _connector_faults),
    VIEWER: Role(_VIEWER, _viewer_faults),
}
