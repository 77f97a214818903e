import json

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from scellis.entities.digests import canonical


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_the_rfc_8785_vectors(shared, name):
    vectors = shared / "vectors/jcs"
    value = json.loads((vectors / "input" / f"{name}.json").read_bytes())
    assert canonical(value) == (vectors / "output" / f"{name}.json").read_bytes()


def test_the_fast_path_writes_every_character_as_the_rfc_does():
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
    keys = dict.fromkeys(text[:128][::-1])  # They are sorted before they are escaped.
    assert canonical([text, keys]) == rfc8785.dumps([text, keys])


NUMBERS = st.integers(1 - 2**53, 2**53 - 1) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    st.none() | st.booleans() | st.text() | NUMBERS.filter(lambda each: repr(each) != "-0.0"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(VALUES)
def test_both_paths_agree_with_the_rfc(value):
    assert canonical(value) == rfc8785.dumps(value)


@pytest.mark.parametrize("value", ["\ud800", {"\udead": 1}, [0.5, "\udead"], 2**53 + 1, 10**400])
def test_what_is_not_i_json_is_an_error_and_never_another_values_bytes(value):
    with pytest.raises(ValueError):
        canonical(value)


@pytest.mark.parametrize("number", [2.0**53, 1e20, 1.2345678901234568e20])
def test_a_float_that_is_written_as_bare_digits_keeps_them(number):
    assert canonical(json.loads(canonical(number))) == rfc8785.dumps(number)
