import json

import pytest

from scellis.entities.loading import load_entities

from support.authoring import FIXTURES, block, block_record, copy_of, edit, refusal
from support.closures import closure_from, closure_of, write_files


def problems_in(folder, files):
    write_files(folder / "entities", files)
    return refusal(load_entities, folder)


def digests(folder):
    return {pin: node.entity.digest for pin, node in closure_of(folder).nodes.items()}


@pytest.fixture
def activations(tmp_path):
    return copy_of(FIXTURES / "activations", tmp_path)


@pytest.mark.parametrize("text", ["", "\n", "# yaml-language-server: $schema=x\n", "---\n"])
def test_an_emptied_record_file_is_refused_each_time(tmp_path, home, text):
    write_files(tmp_path / "entities", {"lost.yaml": text, "none.yaml": "[]\n"})
    for _ in range(2):
        (problem,) = refusal(load_entities, tmp_path, home)
        assert (problem.code, problem.file) == ("record", "entities/lost.yaml")


def test_every_wrong_field_is_listed_at_once(tmp_path):
    record = """\
        name: user/Ada/op
        version: 0
        taxonomy: webir.op.contraction
        inputs:
          - { name: a, dtype: [f64], shape: [N] }
        outputs: [{ name: out, dtype: [f32], shape: [N] }]
        tolerance: { class: loose }
        determinsm: { prod: deterministic }
        gradients: { kind: none }
    """
    problems = problems_in(tmp_path, {"op.yaml": record})
    assert {(each.code, each.file) for each in problems} == {("record", "entities/op.yaml")}
    assert {(each.message.split("`")[1], each.line) for each in problems} == {
        ("name", 1),
        ("summary", 1),
        ("determinism", 1),
        ("version", 2),
        ("inputs[0].dtype[0]", 5),
        ("tolerance.class", 7),
        ("determinsm", 8),
        ("gradients.reason", 9),
    }
    assert "did you mean `determinism`?" in [each.hint for each in problems]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "core/b"}, "shadow core"),
        ({"name": "b"}, "user/<owner>/<name>"),
        ({"name": "user/con/b"}, "reserved"),
        ({"taxonomy": "webir.block.fn"}, "not a taxonomy"),
        ({"taxonomy": ["a"]}, "must be text"),
        ({"effects": ["disk"]}, "must be one of"),
        ({"summary": " "}, "is empty"),
        ({"files": ["../secret"]}, "not a plain relative path"),
        ({"files": ["absent.bin"]}, "entities/absent.bin is missing"),
    ],
)
def test_a_wrong_record_names_its_cause(tmp_path, fields, cause):
    files = {"b.yaml": json.dumps(block_record("user/me/b") | fields), "b.js": "return x;"}
    (problem,) = problems_in(tmp_path, files)
    assert problem.code == "record" and cause in problem.message


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({"inputs": ["y"]}, "neither an input nor an earlier node"),
        ({"inputs": ["$eps"]}, "neither an attr nor a shape symbol"),
        ({"id": "other"}, "no node gives the output"),
        ({"inputs": ["x", "x"]}, "takes the inputs"),
        ({"attrs": {"axes": 0}}, "no such attr"),
        ({"attrs": {"axis": "last"}}, "axis"),
    ],
)
def test_a_wrong_graph_names_its_cause(tmp_path, node, cause):
    graph = [{"id": "out", "call": "softmax", "inputs": ["x"]} | node]
    record = block_record("user/me/g", taxonomy="webir.block.composite", graph=graph)
    (problem,) = refusal(closure_from, tmp_path, {"g.yaml": json.dumps(record)})
    assert (problem.code, problem.file) == ("record", "entities/g.yaml")
    assert cause in problem.message


@pytest.mark.parametrize("name", ["b.YAML", "b.Yml"])
def test_a_record_is_read_whatever_the_case_of_its_suffix(tmp_path, name):
    files = block("user/me/b")
    files[name] = files.pop("b.yaml")
    write_files(tmp_path / "entities", files)
    assert [*load_entities(tmp_path).drafts] == ["user/me/b"]


def test_one_name_cannot_be_defined_twice(tmp_path):
    files = block("user/me/b")
    (problem,) = problems_in(tmp_path, files | {"sub/again.yaml": files["b.yaml"]})
    assert problem.code == "conflict" and "entities/b.yaml:1" in problem.message


def test_a_listed_kernel_becomes_an_entity_at_its_ops_version(activations):
    edit(activations / "entities/softsign.yaml", "version: 1", "version: 4")
    op = closure_of(activations).nodes["user/acts/softsign@4"].entity
    assert op.uses["user/acts/softsign_f32"].pin == "user/acts/softsign_f32@4"


def test_line_ends_a_bom_comments_and_key_order_change_no_digest(activations):
    before = digests(activations)
    record = activations / "entities/softsign.yaml"
    edit(record, "version: 1\n", "")
    record.write_text(f"# a comment\n{record.read_text()}attrs: []\nversion: 1.0\n")
    for path in (activations / "entities").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert digests(activations) == before


def test_an_edited_kernel_changes_its_ops_digest(activations):
    before = digests(activations)
    edit(activations / "entities/softsign_f32.wgsl", "128", "64")
    assert not set(digests(activations).values()) & set(before.values())


def test_other_files_count_byte_for_byte(tmp_path):
    files = block("user/me/b", files=["data/table.yaml"])
    write_files(tmp_path / "entities", files | {"data/table.yaml": b"a: 1\n"})
    before = digests(tmp_path)
    write_files(tmp_path / "entities", {"data/table.yaml": b"a: 1\r\n"})
    assert digests(tmp_path) != before


def test_a_symbolic_link_is_not_followed(tmp_path):
    write_files(tmp_path, {"secret": "return 1;", "entities/b.yaml": block("user/me/b")["b.yaml"]})
    (tmp_path / "entities/b.js").symlink_to(tmp_path / "secret")
    assert "symbolic link" in refusal(load_entities, tmp_path)[0].message


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [("return x;".encode("utf-16"), "record", "UTF-8"), (b" " * (2**20 + 1), "limit", "1 MiB")],
    ids=["utf-16", "large"],
)
def test_an_unreadable_body_is_refused(tmp_path, body, code, cause):
    (problem,) = problems_in(tmp_path, block("user/me/b", body=body))
    assert (problem.code, problem.file) == (code, "entities/b.js") and cause in problem.message


def test_the_cache_never_hides_an_edit(tmp_path, home):
    write_files(tmp_path / "entities", block("user/me/b", body="ctx.now();", effects=["clock"]))
    load_entities(tmp_path, home)
    edit(tmp_path / "entities/b.yaml", "clock", "net")
    assert refusal(load_entities, tmp_path, home)[0].code == "effects"


def test_a_damaged_cache_is_ignored(tmp_path, home):
    write_files(tmp_path / "entities", block("user/me/b", ["core/exp"]))
    load_entities(tmp_path, home)
    (cache,) = (home / "cache/checks").iterdir()
    assert b"core/exp" in cache.read_bytes()
    cache.write_bytes(cache.read_bytes().replace(b"core/exp", b"core/log"))
    assert load_entities(tmp_path, home).drafts["user/me/b"].calls[0].ref == "core/exp"
