"""Digests and the lock depend on what the files say, and on nothing around them."""

import codecs
import os

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

import scellis
from scellis.entities.digests import LARGEST_EXACT_INTEGER, canonical
from scellis.entities.entity import open_entity

from support.authoring import FIXTURES, block, copy_of, edit, refusal
from support.closures import closure_of
from support.commands import User, contents
from support.registries import running_registry

SAVED_AS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "both": lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
    "mixed": lambda data: data.replace(b"\n", b"\r\n", 2),
}


@pytest.fixture
def locked(tmp_path):
    """A workspace with each kind of file and text outside ASCII, and its lock's bytes."""
    root = copy_of(FIXTURES / "activations", tmp_path)
    copy_of(FIXTURES / "vectors" / "entities", root / "entities")
    edit(root / "entities/softsign.yaml", "summary:", "description: |\n  Iş\u0131k\n  İ\nsummary:")
    calls = ["user/vecs/unit", "user/acts/softsign", "relu", "sin", "tanh"]
    for name, text in block("user/acts/mini", calls).items():
        (root / "entities" / name).write_text(text)
    scellis.Workspace(root, offline=True).lock()
    return root, (root / "scellis.lock").read_bytes()


def locked_afresh(root):
    (root / "scellis.lock").unlink()
    scellis.Workspace(root, offline=True).lock()
    return (root / "scellis.lock").read_bytes()


@pytest.mark.parametrize("form", SAVED_AS)
def test_line_ends_and_a_bom_change_nothing(locked, form, tmp_path, monkeypatch):
    root, lock = locked
    for path in contents(root):
        path.write_bytes(SAVED_AS[form](path.read_bytes()))
    monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "other-home"))
    before, workspace = contents(root), scellis.Workspace(root, offline=True)
    assert not workspace.lock(check=True).changed and not workspace.lock().changed
    assert contents(root) == before
    assert locked_afresh(root) == lock


def test_the_order_and_names_of_record_files_change_nothing(locked, monkeypatch):
    root, lock = locked
    blocks = root / "entities/entities/blocks.yaml"
    blocks.write_text("\n".join(reversed(blocks.read_text().split("\n\n"))) + "\n")
    (root / "entities/softsign.yaml").rename(root / "entities/0.yml")
    (root / "entities/entities").rename(root / "entities/zzz")
    listing = os.scandir
    for reverse in (False, True):

        def ordered(path, reverse=reverse):
            return sorted(listing(path), key=lambda entry: entry.name, reverse=reverse)

        with monkeypatch.context() as patch:
            patch.setattr(os, "scandir", ordered)
            assert locked_afresh(root) == lock


@pytest.mark.parametrize(
    "variables",
    [
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONHASHSEED": "1"},
        {"LC_ALL": "tr_TR.ISO-8859-9", "TZ": "XXX-14", "PYTHONHASHSEED": "2"},  # if installed
        {"PYTHONIOENCODING": "cp1252", "TZ": "XXX+12", "PYTHONHASHSEED": "3"},
    ],
)
def test_locale_time_zone_and_hash_seed_change_nothing(locked, tmp_path, variables):
    root, lock = locked
    (root / "scellis.lock").unlink()
    User(tmp_path / "other-home", "").does(root, "lock", "--offline", **variables)
    assert (root / "scellis.lock").read_bytes() == lock


def test_what_the_store_holds_changes_nothing(tmp_path):
    with running_registry(tmp_path / "registry") as url:
        author, veteran, newcomer = (User(tmp_path / name, url) for name in ("a", "v", "n"))
        vectors = copy_of(FIXTURES / "vectors", tmp_path)
        author.releases(vectors)
        (root := tmp_path / "consumer" / "entities").mkdir(parents=True)
        (root.parent / "scellis.toml").touch()
        for name, text in block("user/me/top", ["user/vecs/unit"]).items():
            (root / name).write_text(text)
        veteran.does(root.parent, "sync")
        edit(vectors / "entities/blocks.yaml", "version: 2", "version: 3")
        edit(vectors / "scellis.toml", "version = 1", "version = 2")
        author.releases(vectors)
        locks = set()
        for user in (veteran, newcomer, author):
            (lock := root.parent / "scellis.lock").unlink()
            user.does(root.parent, "lock")
            locks.add(lock.read_text())
    assert len(locks) == 1 and "user/vecs/unit@3" in locks.pop()


_EXACT = st.integers(-LARGEST_EXACT_INTEGER, LARGEST_EXACT_INTEGER)
_KEYS = st.text("az\0\x7f", max_size=2) | st.text("a\ufb33\U0001f600", max_size=2)
_JSON = st.recursive(
    st.none() | st.booleans() | _EXACT | st.text() | st.floats(1e-30, 1e30),
    lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner),
    max_leaves=6,
)


@given(_JSON)
def test_the_fast_encoder_agrees_with_rfc_8785(value):
    assert canonical(value) == rfc8785.dumps(value)


def test_it_agrees_on_every_character_and_on_the_order_of_keys():
    text = "".join(chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000)
    for value in (text, dict.fromkeys(reversed(text[:128])), {"\ufb33": 1, "\U0001f600": 2}):
        assert canonical(value) == rfc8785.dumps(value)


def test_a_sealed_draft_is_the_entity_that_a_reader_of_its_document_gets(tmp_path):
    attrs = "{name: a, type: json, default: {z: 1.0, b: [.nan, -0.0, 1e20, 2.5]}}"
    root = copy_of(FIXTURES / "vectors", tmp_path)
    edit(root / "entities/blocks.yaml", "  attrs:\n", f"  attrs:\n    - {attrs}\n")
    for node in closure_of(root).nodes.values():
        assert repr(node.entity) == repr(open_entity(node.entity.document, node.entity.digest))


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("blocks.yaml", lambda text: f"```yaml\n{text}```\n", "Markdown fence on line 1"),
        ("blocks.yaml", lambda text: text.replace("version: ", "version:\xa0"), "2 has U+00A0"),
        ("unit.js", lambda _: "", "the body is empty"),
    ],
)
def test_a_pasted_or_emptied_file_is_refused_with_its_cause(tmp_path, file, change, words):
    root = copy_of(FIXTURES / "vectors", tmp_path)
    path = root / "entities" / file
    path.write_text(change(path.read_text()), encoding="utf-8")
    [problem] = refusal(scellis.Workspace(root).check)
    assert problem.file == f"entities/{file}" and words in str(problem)
