"""Sound inputs for each of the fuzzer's targets: from fixtures/, core and `scellis new`."""

import io
import json
import re
import shutil
from base64 import b64encode
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from scellis.engine.safetensors_format import encode_tensors
from scellis.entities.digests import digest_of
from scellis.entities.entity import source_name
from scellis.entities.errors import ScellisError
from scellis.entities.loading import load_entities
from scellis.entities.names import stem_of
from scellis.entities.roles.skeletons import skeleton_files
from scellis.entities.roles.table import TAXONOMIES
from scellis.packs.archive import write_pack
from scellis.packs.builtins import core
from scellis.packs.envelope import payload_type_of, signed_bytes
from scellis.packs.keys import Key
from scellis.packs.pack import foreign_uses
from scellis.registry.protocol.checkpoints import Checkpoint, sign_checkpoint
from scellis.registry.protocol.merkle import Tree, leaf_hash, prove_inclusion
from scellis.registry.protocol.wire import Evidence
from scellis.resolver.lockfile import format_lock
from scellis.resolver.pins import Held
from scellis.resolver.resolve import Request, resolve
from scellis.runtime.formats import convert

from support.authoring import FIXTURES
from support.packing import KEY, META, Workshop
from support.parser_inputs import as_json
from support.resolving import locked

_BLANK = re.compile(rb"\{\{(\w+) ([^{}\s]+)\}\}")
_scratch = cache(TemporaryDirectory)
OWNER = "user/ada/"
CHECKPOINT = Checkpoint(3, bytes(32), 1_700_000_000)
CONFIG = b"""[pack]
name = "ada/tools"
version = 1
summary = "Tools"
license = "MIT OR (Apache-2.0 WITH LLVM-exception)"

[registries]
default = "http://127.0.0.1:8750"
acme = { url = "https://packs.acme.test", key = "ed25519:00", mirror = true }

[requires]
"user/ada/mish" = 1

[sources]
"kim/stats" = { path = "../stats" }

[policy]
min_trust = "community"
min_age = "7d"
[policy.allow]
community = ["net=data.acme.test:443", "fs.read=data", "clock"]
"""
README = """# Title

*A* **b** ~~c~~ `d` [link](https://example.test "t") ![picture](x.png) <b> &amp; [e][f]

[f]: mailto:a@example.test

> - one
>   1. two

| a | b |
| :- | -: |
| 1 | 2 |

```js
return x;
```
"""


@cache
def workspaces():
    """Each entity of fixtures/, with those of its workspace that it names; and each of core's."""
    found = []
    for root in sorted(path.parent for path in FIXTURES.glob("*/entities")):
        authored = load_entities(root)
        for draft in authored.drafts.values():
            names = {draft.record.name, *(call.ref for call in draft.calls)}
            drafts = [authored.drafts[name] for name in sorted(names & authored.drafts.keys())]
            if not any(each.files.keys() - {source_name(each.record)} for each in drafts):
                found.append(_files(drafts, authored.files.read))
    for release in core().releases.values():
        files = _files([release.entity], core().blobs.get)
        name = release.entity.record.name.encode()
        own = b'"name":"%b"' % name.replace(b"core/", OWNER.encode())
        files["all.yaml"] = files["all.yaml"].replace(b'"name":"%b"' % name, own)
        found.append(_without_backward_block(files))
    return [*found, *_skeletons(), *_as_written()]


def _files(drafts, read):
    records = msgspec.to_builtins([each.record for each in drafts])
    sources = {name: bytes(read(digest)) for each in drafts for name, digest in each.files.items()}
    return {"all.yaml": as_json(records), **sources}


def _without_backward_block(files):
    rule = b'"gradients":{"kind":"none","reason":"A seed"}'
    return files | {"all.yaml": re.sub(rb'"gradients":\{"block"[^}]*\}', rule, files["all.yaml"])}


def _skeletons():
    return [skeleton_files(taxonomy, OWNER + "new") for taxonomy in TAXONOMIES]


def _as_written():
    """With the comments, anchors and block style that canonical records lack."""
    for name in ("activations", "classifier", "mish", "numerics", "vectors"):
        paths = sorted((FIXTURES / name / "entities").iterdir())
        yield {path.name: path.read_bytes() for path in paths}


def with_file(suffix):
    return lambda: [each for each in workspaces() if any(name.endswith(suffix) for name in each)]


def names():
    texts = ["softmax", "core/add@2", "user/ada/mish@1", "ada/tools@3", "a-b_c", KEY.public]
    texts += ["http://127.0.0.1:8750/a/", "https://[::1]:443", "net=[::1]:80", "net=example.test"]
    return [{"name": text.encode()} for text in (*texts, "fs.read=~/data/../x", "clock")]


def locks():
    drafts = load_entities(FIXTURES / "vectors").drafts.values()
    lock = format_lock(locked(drafts, core())).encode()
    merge = b"<<<<<<< ours\n%b||||||| base\n=======\n%b>>>>>>> theirs\n"
    return [
        {"scellis.lock": lock},
        {"scellis.lock": merge % (lock, lock.replace(b"official", b"verified"))},
        {"scellis.toml": CONFIG},
    ]


def packs():
    """An archive as it is; and the members of Packs, whose digests the target fills in."""
    shop = Workshop()
    write_pack(shop.pack(shop.block("same"), extras={"README.md": b"Hi"}), archive := io.BytesIO())
    members = filter(None, map(_unsealed_pack, [*workspaces()[::3], *_skeletons()]))
    return [{"pack.zip": archive.getvalue()}, *members]


def _unsealed_pack(workspace):
    try:
        entities, _ = sealed(workspace)
    except ScellisError:
        return None
    files = {name: data for name, data in workspace.items() if not name.endswith(".yaml")}
    own = {each.pin: f"{{{{digest {stem_of(each.pin)}.json}}}}" for each in entities}
    for entity in entities:
        document = entity.document
        blanks = {digest: f"{{{{digest {name}}}}}" for name, digest in entity.files.items()}
        for digest, blank in (blanks | {each.digest: own[each.pin] for each in entities}).items():
            document = document.replace(digest.encode(), blank.encode())
        files[f"{stem_of(entity.pin)}.json"] = document
    needs = foreign_uses({each.pin: each for each in entities})
    name = next(iter(own)).split("/")[1] + "/tools"
    manifest = META | {"name": name, "format": 1, "entities": own, "needs": needs}
    manifest["extras"] = {"README.md": "{{digest README.md}}"}
    return files | {"README.md": b"Hi", "manifest.json": as_json(manifest), "receipts.json": b"[]"}


def filled_in(files):
    """`{{digest NAME}}`, `{{base64 NAME}}` and `{{KIND NAME}}`, a signature, of an earlier file.

    So a mutation gets past the digests and signatures, as one by the signer would.
    """
    filled = {}

    def fill(blank):
        kind, data = blank[1].decode(), filled.get(blank[2].decode(errors="replace"), b"")
        if kind == "digest":
            return digest_of(data).encode()
        signed = signed_bytes(payload_type_of(kind, 1), data)
        return b64encode(data if kind == "base64" else KEY.sign(signed))

    for name, data in files.items():
        filled[name] = _BLANK.sub(fill, data)
    return filled


def written(files):
    """A folder that holds these files alone, until the next call."""
    shutil.rmtree(folder := Path(_scratch().name, "entities"), ignore_errors=True)
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
        (folder / name).chmod(0o600)  # It may be a key.
    return folder


def sealed(files):
    """The entities that `lock` makes of these files, each after those it uses; and their blobs."""
    authored = load_entities(written(files).parent)
    nodes = resolve(Request(authored.drafts, {}, Held.by(), list(authored.drafts)), core()).nodes
    own = [node.entity for node in nodes.values() if node.origin == "workspace"]
    return own, authored.files.read


def logs():
    """A checkpoint as it is; and a log's events, which the target signs."""
    shop = Workshop()
    pack = shop.pack(entity := shop.block("same"))
    pins, key = {entity.pin: "{{digest same.entity.json}}"}, KEY.public
    manifest = json.loads(pack.document) | {"entities": pins}
    other = Key(bytes(range(32))).public
    repository = {"issuer": "https://ci.test", "name": "ada/tools"}
    change = {"registry": key, "owner": "ada", "previous": 0, "trust": {"repository": repository}}
    yank = {"registry": key, "seen": 4, "target": entity.pin, "undo": False, "reason": "Bad"}
    published = {"pack": "ada/tools@1", "manifest": "{{digest manifest.json}}", "receipts": ""}

    def signed(kind, name):
        return {"signer": key, "signature": f"{{{{{kind} {name}.json}}}}"}

    events = [
        {"type": "owner/1", "owner": "ada", "keys": [key]},
        {"type": "keys/1", "owner": "ada", "request": "{{base64 keys.json}}"},
        {"type": "publish/1", **published, **signed("pack", "manifest")},
        {"type": "tier/1", "tier": "verified", "entities": pins, "basis": "Proofs"},
        {"type": "yank/1", "request": "{{base64 yank.json}}", **signed("yank", "yank")},
        {"type": "recovery/1", "owner": "ada", "previous": 1, "key": other, "reason": "Lost"},
    ]
    events[1] |= signed("keys", "keys")
    copy = {"type": "copy/1", "url": "", "registry": key, "evidence": "", "entities": {}}
    values = {"manifest.json": manifest, "keys.json": change, "yank.json": yank}
    log = {"same.entity.json": entity.document} | {k: as_json(v) for k, v in values.items()}
    sound, copying = (
        log | {"events.json": as_json([each | {"time": 1} for each in listed])}
        for listed in (events, [*events, copy])
    )
    unsigned = {"same.entity.json": entity.document, "evidence": evidence_of(filled_in(sound))}
    return [sound, copying, unsigned, {"note": sign_checkpoint(CHECKPOINT, KEY)}]


def evidence_of(files):
    """What a registry sends whose log has these events."""
    try:
        leaves = [as_json(each) for each in json.loads(files.get("events.json", b"[]"))]
    except (ValueError, TypeError, RecursionError):
        leaves = [files["events.json"]]
    tree, positions = Tree(map(leaf_hash, leaves)), list(range(size := len(leaves)))
    note = sign_checkpoint(Checkpoint(size, tree.root(size), 1), KEY)
    proof, manifests = prove_inclusion(tree, positions, size), [files.get("manifest.json", b"")]
    return msgspec.msgpack.encode(
        Evidence(1, KEY.public, note, positions, leaves, proof, manifests)
    )


def values():
    array = np.arange(6, dtype=np.float32).reshape(2, 3) / 6
    request = {"ref": "relu", "inputs": {"x": {"dtype": "f32", "shape": [2], "data": [1, "NaN"]}}}
    key = {
        "scellis_private_key": 1,
        "algorithm": "ed25519",
        "seed": "00" * 32,
        "public": KEY.public,
    }
    tensors = encode_tensors({"x": array, "y": np.arange(2)}, {"scellis.run.v1": '{"ref":"relu"}'})
    files = {
        "x.safetensors": tensors,
        "x.json": as_json([[1, 2.5], ["Infinity", True]]),
        "request.json": as_json(request | {"attrs": {"axis": -1}, "timeout": 1}),
        "key.json": as_json(key),
        "id_ed25519": Ed25519PrivateKey.from_private_bytes(bytes(32)).private_bytes(
            Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()
        ),
        "README.md": README.encode(),
        **{f"x.{form}": convert("encode", form, array, {}) for form in ("npy", "png", "csv")},
    }
    return [{name: data} for name, data in files.items()]
