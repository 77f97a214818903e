"""What the fuzzer does with each input. Any exception but a refusal is a finding."""

import io
import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import contextmanager, suppress
from typing import NamedTuple
from zipfile import ZipFile

import msgspec

from scellis.cli.values import read_inputs
from scellis.engine.consent import parse_grant
from scellis.entities.checks.authoring import check_sealed
from scellis.entities.derived.ops import RuleCall, rule_op
from scellis.entities.digests import digest_of, spell_floats
from scellis.entities.entity import open_entity
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.derivative import rules_of
from scellis.entities.grammar.reference import Reference
from scellis.entities.names import parse_ref
from scellis.entities.schema.records import Op, Reducer
from scellis.entities.tensor_headers import read_header
from scellis.entities.text import decode_text
from scellis.entities.yaml.editing import with_value
from scellis.entities.yaml.values import parse_yaml
from scellis.entities.yaml.writing import record_text
from scellis.packs.archive import read_pack
from scellis.packs.builtins import core
from scellis.packs.envelope import sign
from scellis.packs.gates import file_problems, gate_problems, meta_problems
from scellis.packs.keys import Key
from scellis.packs.manifest import MANIFEST_TYPE
from scellis.packs.openssh import read_openssh
from scellis.project.config import editable_config, parse_config
from scellis.proofs.cases.calls import Calls
from scellis.proofs.cases.settings import kernel_dtypes, usual_setting
from scellis.registry.pages.readme import markdown
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.routes import Router, normal_url
from scellis.registry.protocol.run_messages import RunRequest, request_from_tensors
from scellis.registry.protocol.verifier import verify_evidence
from scellis.registry.protocol.wire import decode_request
from scellis.registry.protocol.yanks import owner_of_target
from scellis.resolver.lockfile import format_lock, parse_lock
from scellis.resolver.merging import sides_of
from scellis.resolver.pins import Held
from scellis.runtime.formats import convert
from scellis.runtime.values import typed_attrs, typed_inputs
from scellis.runtime.wgsl.generator import generate

from support import parser_seeds as seeds
from support.packing import KEY


@contextmanager
def _taken(otherwise):
    """Here a refusal is a finding too."""
    try:
        yield
    except ScellisError as error:
        raise AssertionError(otherwise) from error


def names(files):
    for data in files.values():
        text = os.fsdecode(data)  # as an argument arrives
        with suppress(ScellisError):
            assert parse_ref(str(ref := parse_ref(text))) == ref, "a reference prints as another"
        with suppress(ScellisError):
            assert normal_url(url := normal_url(text)) == url, "a normal URL changes"
        with suppress(ScellisError):
            owner_of_target(text)
        parse_grant(text)


def records(files):
    for name in filter(lambda name: name.endswith(".yaml"), files):
        with suppress(ScellisError):  # as the Studio edits a file
            if parse_yaml(text := decode_text(files[name], name), name).documents:
                with_value(text, name, (0,), {"name": "x", "version": 2, "inputs": [{"a": [1]}]})
    entities, read = seeds.sealed(files)
    for entity in entities:
        with _taken("a Pack's check refuses what `lock` sealed"):
            check_sealed(open_entity(entity.document, entity.digest), read)
        written = spell_floats(msgspec.to_builtins(entity.record))
        (again,) = spell_floats(parse_yaml(record_text(written), "fork.yaml").documents)
        assert again == json.loads(json.dumps(written)), "a record prints as another"


def sources(files):
    entities, _ = seeds.sealed(files)
    if not any(b"\r" in data or data.startswith(BOM_UTF8) for data in files.values()):
        texts = {k: v for k, v in files.items() if not k.endswith(".safetensors")}
        windows = files | {k: BOM_UTF8 + v.replace(b"\n", b"\r\n") for k, v in texts.items()}
        assert seeds.sealed(windows)[0] == entities, "line ends or a BOM change a digest"


def grammars(files):
    """What passes the check goes on to one small call: bound, evaluated, and turned into WGSL."""
    entities, read = seeds.sealed(files)
    for entity in entities:
        if isinstance(entity.record, Op | Reducer) and (op := entity.as_op).in_grammar:
            for dtype in kernel_dtypes(op)[:1]:
                calls = Calls(op, usual_setting(op, dtype))
                if binding := calls.near((2,), dict.fromkeys(calls.symbols, 3)):
                    _call(op, entity.source(read), binding)


def _call(op, text, binding):
    generate(op, text, binding)
    for name in rules_of(op).keys() & binding.inputs.keys():
        derived, printed = rule_op(RuleCall.of(op.pin, name, op, binding), op, text)
        lengths = {name: len(items) for name, items in binding.lists.items()}
        dtypes = {port.name: min(port.dtypes) for port in (*derived.inputs, *derived.outputs)}
        with _taken("a printed gradient rule can't be read"):
            Reference(derived, printed, dtypes, None, lengths)


def lock(files):
    if "scellis.toml" in files:
        config, _ = parse_config(text := decode_text(files["scellis.toml"], "scellis.toml"))
        assert parse_config(editable_config(text).as_string())[0] == config, "an edit changes more"
        meta_problems(config.pack), Router(config.routes()), config.policy.latest(0)
        return
    sides = sides_of(decode_text(files.get("scellis.lock", b""), "scellis.lock"))
    Held.by(*(locks := [parse_lock(side) for side in sides]))
    for each in locks:
        assert parse_lock(format_lock(each)) == each, "a lock prints as another"


def packs(files):
    pack = read_pack(io.BytesIO(files.get("pack.zip") or _zipped(seeds.filled_in(files))))
    refusal = ScellisError(*file_problems(pack), *gate_problems(pack, core().releases.get))
    if refusal.problems:
        raise refusal


def _zipped(files):
    envelope = sign(MANIFEST_TYPE, files.pop("manifest.json", b""), KEY)
    with ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("envelope.json", msgspec.json.encode(envelope))
        archive.writestr("receipts.json", files.pop("receipts.json", b""))
        for data in set(files.values()):
            archive.writestr(digest_of(data).replace("sha256:", "blobs/"), data)
    return stream.getvalue()


def checkpoints(files):
    if "note" in files:
        checkpoint = open_checkpoint(files["note"], KEY.public)
        assert checkpoint == seeds.CHECKPOINT, "a checkpoint that nobody signed is believed"
    else:
        files = seeds.filled_in(files)
        evidence = files.get("evidence") or seeds.evidence_of(files)
        verify_evidence(evidence, [files.get("same.entity.json", b"")])


def values(files):
    for path in seeds.written(files).iterdir():
        for pattern, read in _READERS:
            with suppress(ScellisError):
                if path.match(pattern):
                    read(path, files[path.name])


def _header(_, data):
    with suppress(ValueError):  # its refusal
        read_header(lambda at, size: data[at : at + size], len(data))


def _request(_, data):
    request = decode_request(data, RunRequest)
    _typed(request.inputs, request.attrs or {})


def _readme(_, data):
    html = markdown(data.decode(errors="replace"))
    assert not re.search(r'<(script|img|iframe|style)|href="javascript', html, re.I), "live HTML"


def _any_tensor():
    return core().releases[core().newest["core/cast"]].entity.record


def _typed(inputs, attrs):
    typed_inputs(_any_tensor(), inputs), typed_attrs(_any_tensor(), attrs)


_READERS = [
    ("x.*", lambda path, _: _typed(read_inputs({"x": str(path)}, _any_tensor()), {})),
    ("x.*", lambda path, data: convert("decode", path.suffix[1:], data, {})),
    ("x.safetensors", lambda _, data: request_from_tensors(data, "relu")),
    ("x.safetensors", _header),
    ("request.json", _request),
    ("key.json", lambda path, _: Key.load(path)),
    ("id_ed25519", lambda path, _: read_openssh(path)),
    ("README.md", _readme),
]


class Target(NamedTuple):
    run: Callable[[dict[str, bytes]], None]
    seeds: Callable[[], list[dict[str, bytes]]]
    focus: str = ""  # a pattern for the names of the files to mutate


TARGETS = {
    "names": Target(names, seeds.names),
    "records": Target(records, seeds.workspaces, r"\.yaml$|\.safetensors$"),
    "grammars": Target(grammars, seeds.with_file(".ref"), r"\.ref$|\.yaml$"),
    "call-sites": Target(sources, seeds.with_file(".js"), r"\.js$"),
    "wgsl": Target(sources, seeds.with_file(".wgsl"), r"\.wgsl$|\.yaml$"),
    "lock": Target(lock, seeds.locks),
    "packs": Target(packs, seeds.packs, r"\.json$|\.zip$"),
    "checkpoints": Target(checkpoints, seeds.logs),
    "values": Target(values, seeds.values),
}
