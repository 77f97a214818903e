"""Each kind of input that scripts/fuzz-parsers has found a fault with."""

import difflib
import json

import msgspec
import pytest
import rtoml

from scellis.cli.values import read_inputs
from scellis.engine.consent import parse_grant
from scellis.entities.call_sites import find_calls
from scellis.entities.checks.records import parse_record, record_faults
from scellis.entities.checks.references import vjp_faults
from scellis.entities.digests import canonical
from scellis.entities.draft import Written
from scellis.entities.entity import decode_record
from scellis.entities.loading import load_entities
from scellis.entities.roles.table import schema_of
from scellis.entities.yaml.values import parse_yaml
from scellis.project.config import editable_config, parse_config
from scellis.registry.protocol.routes import normal_url
from scellis.resolver.lockfile import format_lock, parse_lock
from scellis.runtime.formats import convert

from support import parser_seeds
from support.authoring import TENSOR, block_record, refusal
from support.core_ops import core_ops
from support.ops import make_op, on_oracle
from support.parser_targets import Target
from support.parser_trials import finding
from support.resolving import Shelf, draft, locked

COMPOSITE = "webir.block.composite"


def without_hanging(action, *arguments):
    """Each input here took over 10 s while its parser was quadratic, and a hang is a finding."""
    results = []
    found = finding(Target(lambda _: results.append(action(*arguments)), list), {})
    assert not found, found.report
    return results[0]


def test_any_one_broken_field_is_a_fault():
    seeds = (each for each in parser_seeds.workspaces() if "all.yaml" in each)
    records = [record for each in seeds for record in json.loads(each["all.yaml"])]
    for record in {each["taxonomy"]: each for each in records}.values():
        for field in msgspec.structs.fields(schema_of(record["taxonomy"])):
            _, faults = parse_record(record | {field.encode_name: [[{}]]})
            assert field.encode_name in {fault.path[0] for fault in faults if fault.path}


@pytest.mark.parametrize("field", ["inputs", "outputs", "attrs", "where"])
def test_a_signature_has_at_most_256_of_each_part(field):
    def faults(count):
        fields = {"type": "int"} if field == "attrs" else TENSOR
        items = ["1" if field == "where" else {"name": f"n{n}", **fields} for n in range(count)]
        return parse_record(block_record("user/ada/wide", **{field: items}))[1]

    assert not faults(256)
    assert [fault.path for fault in faults(257)] == [(field,)]


@pytest.mark.parametrize("attr", [{"type": "float", "range": [-0.0, 1]}, {"default": -0.0}])
def test_a_negative_zero_that_sealing_would_spoil_is_a_fault(attr):
    attrs = [{"name": "k", "type": "int", **attr}]
    [fault] = parse_record(block_record("user/ada/a", attrs=attrs))[1]
    assert fault.hint == "write 0 for -0.0"


def test_a_sample_with_a_negative_zero_is_sound_once_sealed():
    op = make_op({"x": ["..."]}, samples=[{"name": "zeros", "inputs": {"x": [-0.0, 0]}}])
    assert not list(record_faults(decode_record(canonical(op))))


def test_a_long_key_is_not_repeated_for_each_fault_below_it():
    graph = [{"id": "out", "call": "relu", "attrs": {"k" * 10_000: ["$no"] * 100}}]
    _, faults = parse_record(block_record("user/ada/a", taxonomy=COMPOSITE, graph=graph))
    assert len(faults) == 100 and len(Written().problem(faults[0]).message) < 500


def test_only_the_first_misspelt_words_of_a_workspace_are_looked_for(tmp_path):
    records = [block_record(f"user/ada/b{n}", sumary="x") for n in range(400)]
    (tmp_path / "entities").mkdir()
    (tmp_path / "entities/all.yaml").write_text(json.dumps(records, indent=1))
    for _ in range(2):
        problems = refusal(load_entities, tmp_path)
        assert len(problems) == 400 and sum("did you mean" in each.hint for each in problems) == 256


def test_a_misspelt_input_in_a_long_graph_is_looked_for_nearby(monkeypatch):
    tried, search = [], difflib.get_close_matches
    monkeypatch.setattr(
        "difflib.get_close_matches", lambda *a, **k: tried.append(len(a[1])) or search(*a, **k)
    )
    graph = [{"id": f"node{n}", "call": "relu", "inputs": [f"nde{n - 1}"]} for n in range(200)]
    _, faults = parse_record(block_record("user/ada/long", taxonomy=COMPOSITE, graph=graph))
    assert faults[199].hint == "did you mean `node198`?" and max(tried) < 40


@pytest.mark.parametrize("use", ["+ sum[k < n](k)", "+ len(range(n - 100))"])
def test_checking_a_range_counts_towards_the_steps_of_a_reference(monkeypatch, use):
    monkeypatch.setattr("scellis.entities.grammar.formula.MAX_STEPS", 5000)
    text = f"let n = {'1 + ' * 100} 1\nout = x {use * 100}"
    [problem] = refusal(on_oracle, make_op({"x": ["..."]}), text)
    assert problem.code == "limit"


def test_a_rule_takes_each_derivative_once():
    rule = {"kind": "elementwise", "vjp_rule": "grad_out" + " + f'(x)" * 2000}
    op, text = make_op({"x": ["..."]}, gradients=rule), "out = x" + " + sin(x) * x" * 2000
    assert without_hanging(list, vjp_faults(op, text)) == []


def test_many_merged_mappings_are_copied_once():
    text = "k0: own\n<<: [" + "".join(f"{{k{n}: a, k{n + 1}: b}}," for n in range(25_000)) + "]"
    [merged] = without_hanging(parse_yaml, text, "a.yaml").documents
    assert (len(merged), merged["k0"], merged["k1"]) == (25_001, "own", "b")


def test_tag_directives_are_refused_before_the_parser_sees_them():
    [problem] = refusal(parse_yaml, "# 100%TAG \n%TAG !a! x\n---\na: 1", "a.yaml")
    assert problem.line == 2 and "%TAG" in problem.message


def test_only_the_first_of_many_unresolved_calls_get_a_search():
    drafts = [draft(f"user/ada/block{n}", [f"user/ada/blok{n}"]) for n in range(100)]
    problems = refusal(locked, drafts, Shelf())
    assert len(problems) == 100 and sum("did you mean" in each.hint for each in problems) == 16


def test_the_head_of_a_long_lock_is_parsed_once(monkeypatch):
    lock = locked([draft(f"user/ada/block{n}") for n in range(1200)], Shelf())
    text, parsed, loads = "# head\n" + format_lock(lock), [], rtoml.loads
    monkeypatch.setattr("rtoml.loads", lambda piece: parsed.append(piece) or loads(piece))
    assert parse_lock(text) == lock
    assert ["# head" in piece for piece in parsed] == [True, False, False]


@pytest.mark.parametrize("opener", ["a/*", "x=/["])
def test_a_body_that_keeps_opening_a_comment_or_pattern_is_refused(monkeypatch, opener):
    monkeypatch.setattr("scellis.entities.grammar.javascript._QUICK_BYTES", float("inf"))
    body = "let a;\n" + opener * 100_000
    [problem] = without_hanging(refusal, find_calls, body, "f.js", ())
    assert (problem.code, problem.line) == ("limit", 2)


@pytest.mark.parametrize("error", ["!-1", ",---", ";!", ";      !"])
def test_a_body_with_one_syntax_error_after_another_is_refused_at_the_first(error):
    body = "let a;\nreturn a" + error * 100_000
    [problem] = without_hanging(refusal, find_calls, body, "f.js", ())
    assert (problem.code, problem.line) == ("record", 2)


@pytest.mark.parametrize("count", [600, 3500, 4500, 100_000])
def test_a_body_that_ends_with_many_errors_still_open_is_refused(count):
    body = "let a;\nreturn a" + "*a=" * count + "a)\n"
    [problem] = without_hanging(refusal, find_calls, body, "f.js", ())
    assert (problem.code, problem.line) == ("record", 2)


def test_one_syntax_error_is_told_alike_in_a_short_and_a_long_body():
    short, long = ("let a = );\n" + "a = a + 1;\n" * lines for lines in (1, 20_000))
    assert refusal(find_calls, long, "f.js", ()) == refusal(find_calls, short, "f.js", ())


@pytest.mark.parametrize("end", ["", "(a)", "({a})", "[a]", "async (a)", "let"])
def test_a_slow_parse_finds_the_same_calls_and_errors(monkeypatch, end):
    body = 'x = ctx.call("relu", (x));\n' * 50 + end
    quick = find_calls(body, "f.js", ())
    monkeypatch.setattr("scellis.entities.grammar.javascript._QUICK_BYTES", -1)
    assert find_calls(body, "f.js", ()) == quick
    [problem] = refusal(find_calls, body + "\n;\nlet a = );\n" + body, "f.js", ())
    assert (problem.code, problem.line) == ("record", 53)


def test_a_long_comment_within_an_expression_is_no_such_body():
    body = "return x\n" + f"// {'words ' * 12}\n" * 200 + "+ ctx.tensor.relu(x);"
    assert [call.line for call in find_calls(body, "f.js", ())] == [202]


def test_a_deep_tree_of_html_comments_in_strings_is_scanned_once():
    assert without_hanging(find_calls, "return " + '"-->"+' * 40_000 + "1", "f.js", ()) == []


def test_columns_count_characters_on_any_line():
    body = '"é😀"\n"é😀"; ctx.tensor.abs("é"); ctx.tensor.neg(x)'
    assert [(call.line, call.column) for call in find_calls(body, "f.js", ())] == [(2, 7), (2, 28)]


def test_a_long_url_is_refused_without_its_secret():
    [problem] = without_hanging(refusal, normal_url, "a" * 500_000 + "/user:secret@host")
    assert problem.message.endswith("a/…host' is not the URL of a registry")


def test_a_path_too_long_to_resolve_is_refused():
    assert parse_grant("fs.read=" + "/a" * 2048).folder
    assert refusal(parse_grant, "fs.read=" + "/a" * 2049)[0].code == "input"


def test_each_of_many_faults_in_the_configuration_has_its_line():
    text = "[requires]\n" + "".join(f"name{n} = 1 # name{n + 1} = 1\n" for n in range(10_000))
    problems = without_hanging(refusal, parse_config, text)
    assert sorted(problem.line for problem in problems) == list(range(2, 10_002))


def test_a_configuration_that_can_be_read_but_not_edited_is_refused():
    parse_config(text := '[sources]\n"kim/stats" = { path =\n"../stats" }\n')
    [problem] = refusal(editable_config, text)
    assert (problem.code, problem.file, problem.line) == ("record", "scellis.toml", 2)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', (",
        "{[]: 1}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1if 1 else 2,)}",
        f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**62}, {2**62})}}",
        f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**64},)}}",
        "{'descr': (), 'fortran_order': False, 'shape': ()}",
    ],
)
def test_a_damaged_npy_header_is_refused_in_silence(tmp_path, recwarn, header):
    data = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode()
    (path := tmp_path / "x.npy").write_bytes(data)
    assert refusal(read_inputs, {"x": str(path)}, core_ops()["relu"])[0].code == "input"
    assert refusal(convert, "decode", "npy", data, {})[0].code == "input"
    assert not recwarn


@pytest.mark.parametrize("shift", range(4))
def test_a_parse_that_is_ended_early_is_not_ended_within_a_character(monkeypatch, shift):
    monkeypatch.setattr("scellis.entities.grammar.javascript._QUICK_BYTES", -1)
    monkeypatch.setattr("scellis.entities.grammar.javascript._RECOVERIES", 0)
    body = "a;" * 100 + " " * shift + "\nlet a = ); '" + "😀" * 500 + "'"
    assert refusal(find_calls, body, "f.js", ())[0].line == 2
