"""A body can't tell 2 from 2.0, so its whole numbers become f32 only where they stay the same."""

import pytest

import scellis

from support.authoring import block, refusal
from support.closures import write_files


@pytest.fixture
def returned(tmp_path):
    def returned(expression):
        body = f"const t = ctx.from(2); return ctx.read({expression});"
        files = block("user/t/it", body=body, inputs=[], outputs=[{"name": "out", "type": "json"}])
        write_files(tmp_path / "entities", files)
        return workspace.run("user/t/it")

    (tmp_path / "scellis.toml").touch()
    with scellis.Workspace(tmp_path, device="reference", offline=True) as workspace:
        yield returned


def test_one_that_would_change_an_integer_result_is_refused(returned):
    for expression in (
        'ctx.tensor.cast(123456789, { dtype: "i32" })',
        "ctx.tensor.equal(123456790, 123456789)",
        "ctx.tensor.remainder(123456789, 10)",
        "ctx.from([5, 123456789])",
        "ctx.from(new Int32Array([123456789]))",
    ):
        (problem,) = refusal(returned, expression)
        assert "holds 1234567" in problem.message and "dtype" in problem.hint
    assert returned('ctx.tensor.remainder(ctx.from(123456789, { dtype: "i32" }), 10)') == 9


def test_one_that_is_plainly_a_float_is_rounded(returned):
    assert returned('ctx.from(123456789, { dtype: "f32" })') == 123456792
    assert returned("ctx.from([0.5, 123456789])") == [0.5, 123456792]
    assert returned("ctx.from(1e30)") == pytest.approx(1e30)
    assert returned("ctx.tensor.mul(t, 123456789)") == 2 * 123456792
    assert returned("ctx.tensor.mul(123456789, 0.5)") == 123456792 / 2
    assert returned("ctx.tensor.div(123456789, 1)") == 123456792
