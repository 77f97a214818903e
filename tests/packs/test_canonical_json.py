import json

import pytest

from scellis.entities.digests import canonical


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_the_rfc_8785_vectors(shared, name):
    vectors = shared / "vectors/jcs"
    value = json.loads((vectors / "input" / f"{name}.json").read_bytes())
    assert canonical(value) == (vectors / "output" / f"{name}.json").read_bytes()
