"""The authoring check of models and datasets. Of their files it reads only the headers."""

from collections.abc import Callable, Iterator, Mapping

from scellis.entities.blobs import Blob
from scellis.entities.roles.table import Named
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.model_records import (
    DATASET_ATTRS,
    DATASET_INPUTS,
    WEIGHT_PREFIX,
    WEIGHTS,
    Dataset,
    Model,
)
from scellis.entities.schema.signature import NAME, Port
from scellis.entities.schema.struct import Fault, FieldPath
from scellis.entities.tensor_headers import ENCODINGS, Entry, read_header

Open = Callable[[str], Blob]
Header = Mapping[str, Entry]


def model_faults(model: Model) -> Iterator[Fault]:
    for index, port in enumerate(model.inputs):
        if port.name == WEIGHTS:
            yield Fault(("inputs", index, "name"), f"{WEIGHTS!r} is taken in a model", "rename it")


def dataset_faults(dataset: Dataset) -> Iterator[Fault]:
    fixed = {"inputs": DATASET_INPUTS, "attrs": DATASET_ATTRS, "let": {}, "where": ()}
    for field, value in fixed.items():
        if getattr(dataset, field) != value:
            yield Fault((field,), "a dataset can't set this field", "remove it")
    for index, port in enumerate(dataset.outputs):
        sized = port.batched and all(isinstance(dim, int) for dim in port.dims)
        if not sized or len(port.dtypes) != 1:
            message = 'a column has one dtype, and a shape of "..." and then integers'
            hint = 'write it like { name: x, dtype: [f32], shape: ["...", 28, 28] }'
            yield Fault(("outputs", index), message, hint)
    for split in dataset.splits:
        if not NAME.fullmatch(split):
            hint = "use letters, digits and _"
            yield Fault(("splits", split), f"{split!r:.70} is not a name", hint)


def weight_faults(model: Model, open_file: Open) -> Iterator[Fault]:
    headers, damaged = _headers(model.shards, open_file)
    yield from damaged
    homes: dict[str, str] = {}
    for field, file, header in headers:
        if twice := next((name for name in header if name in homes), None):
            message = f"the weight {twice!r:.80} is in both {homes[twice]} and {file}"
            yield Fault(field, message, "keep each weight in one shard")
        homes |= dict.fromkeys(header, file)
    if not damaged:
        yield from _graph_faults(model, homes)


def split_faults(dataset: Dataset, open_file: Open) -> Iterator[Fault]:
    headers, damaged = _headers(dataset.shards, open_file)
    yield from damaged
    for field, file, header in headers:
        for text in column_mismatches(dataset, header):
            yield Fault(field, f"{file} {text}", "write the file again, or change `outputs`")


def column_mismatches(dataset: Dataset, header: Header) -> list[str]:
    if wrong := [text for port in dataset.outputs if (text := _mismatch(port, header))]:
        return wrong
    rows = {port.name: header[port.name].shape[0] for port in dataset.outputs}
    return [f"has columns of different lengths: {rows}"] if len(set(rows.values())) > 1 else []


def _headers(
    files: Named, open_file: Open
) -> tuple[list[tuple[FieldPath, str, Header]], list[Fault]]:
    headers: list[tuple[FieldPath, str, Header]] = []
    faults = []
    for field, file in files:
        blob = open_file(file)
        try:
            headers.append((field, file, read_header(blob.peek, blob.size)))
        except ValueError as error:
            message = f"{file} is not a safetensors file that Scellis can read: {error}"
            hint = "download or save it again; a Git LFS pointer needs `git lfs pull`"
            faults.append(Fault(field, message, hint))
    return headers, faults


def _graph_faults(model: Model, names: Mapping[str, str]) -> Iterator[Fault]:
    for index, node in enumerate(model.graph):
        for position, value in enumerate(node.inputs):
            if isinstance(value, str) and value.partition(".")[0] == WEIGHTS:
                name = value.removeprefix(WEIGHT_PREFIX)
                if name == value or name not in names:
                    path = ("graph", index, "inputs", position)
                    yield Fault(path, f"there is no weight {name!r:.80}", nearest(name, names))


def _mismatch(port: Port, header: Header) -> str | None:
    if (entry := header.get(port.name)) is None:
        return f"has no tensor {port.name!r}, only {sorted(header)!r:.200}"
    (dtype,) = port.dtypes
    if dtype not in ENCODINGS[entry.encoding].dtypes:
        return f"holds {port.name!r} as {entry.encoding}, which can't become {dtype}"
    if not entry.shape or list(entry.shape[1:]) != port.dims:
        wanted = ", ".join(map(str, ["rows", *port.dims]))
        return f"holds {port.name!r} with the shape {list(entry.shape)}, not [{wanted}]"
    return None
