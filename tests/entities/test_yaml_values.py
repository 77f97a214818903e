import contextlib
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.entities.errors import ScellisError
from scellis.entities.yaml.values import parse_yaml

from support.authoring import refusal


def value_of(text):
    return parse_yaml(text, "a.yaml").documents[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-5", 1e-5),
        ("1.0E-05", 1e-5),
        (".00001", 1e-5),
        ("3.0", 3),
        ("+3", 3),
        ("010", 10),
        ("0x1F", 31),
        ("1e20", 1e20),
        ("-.inf", -math.inf),
        ("no", "no"),
        ("'3'", "3"),
        ("2027-01-02", "2027-01-02"),
        ("True", True),
        ("~", None),
    ],
)
def test_scalars_follow_the_core_schema(text, value):
    found = value_of(f"key: {text}")["key"]
    assert (found, type(found)) == (value, type(value))


def test_negative_zero_keeps_its_sign():
    assert math.copysign(1, value_of("- -0.0")[0]) == -1


def test_aliases_and_merges_expand():
    text = "- &base {a: 1, b: [2]}\n- {<<: *base, a: 3}\n- *base"
    assert value_of(text) == [{"a": 1, "b": [2]}, {"a": 3, "b": [2]}, {"a": 1, "b": [2]}]


def test_a_missing_field_has_the_line_of_what_holds_it():
    file = parse_yaml("a: 1\nb:\n  - c: 2\n    d: 3\n", "a.yaml")
    assert [file.line((0, "b", 0, key)) for key in ("c", "d", "absent")] == [3, 4, 3]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a: 1\nb: 2\na: 3", 3, "already on line 1"),
        ("a: 1\nb: [1, 2\nc: 3", 3, "not valid YAML"),
        ("a: !!python/object x", 1, "tag"),
        ("a: &a [*a]", 1, "anchor"),
        ("\na: 9007199254740993", 2, "largest exact integer"),
        ("a: " + "9" * 5000, 1, "largest exact integer"),
    ],
)
def test_faults_name_their_line(text, line, cause):
    (problem,) = refusal(value_of, text)
    assert (problem.code, problem.file, problem.line) == ("record", "a.yaml", line)
    assert cause in problem.message


def test_depth_is_limited():
    assert value_of("[" * 64 + "]" * 64)
    for depth in (65, 1_000_000):
        assert refusal(value_of, "[" * depth + "]" * depth)[0].code == "limit"


def test_aliases_cannot_expand_past_the_limit():
    lines = ["- &n0 text"] + [f"- &n{n + 1} [{f'*n{n}, ' * 9}]" for n in range(30)]
    assert refusal(value_of, "\n".join(lines))[0].code == "limit"


TEXT = st.text(st.characters(categories=["L", "N", "P", "Zs"]), max_size=8)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53) + 1, 2**53 - 1)
    | st.floats(-1e30, 1e30)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(JSON)
def test_json_reads_as_itself(value):
    assert value_of(json.dumps([value], ensure_ascii=False)) == [value]


@given(st.text("ab1.e:-,[]{}&*!<?|>'\"#%\\ \n\t\0é", max_size=30))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(ScellisError):
        assert isinstance(parse_yaml(text, "a.yaml").documents, list)
