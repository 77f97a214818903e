"""The pytest plugin, in pytest runs of its own."""

import shutil
from functools import partial

import numpy as np
import pytest

import scellis
from scellis.runtime.devices import Profile
from scellis.testing import make_tensor

from support.authoring import FIXTURES

OWN_TESTS = """
import numpy as np, pytest, scellis

@pytest.mark.device_generic
@pytest.mark.dtypes("f32", "i32")
def test_everywhere(device, dtype, make_tensor):
    assert scellis.current_device() == device
    assert make_tensor((2, 3)).dtype == {"f32": np.float32, "i32": np.int32}[dtype]

@pytest.mark.device_specific("reference")
def test_on_the_oracle(device):
    assert device == "reference"

@pytest.mark.device_specific("no-such")
def test_elsewhere():
    assert False

@pytest.mark.generic
@pytest.mark.parametrize("dtype", ["its own"])
def test_anywhere(dtype):
    assert dtype == "its own"

def test_unmarked():
    pass
"""
ON_THE_ORACLE = ("--scellis-device", "reference")


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # The other plugins take seconds.
    return partial(pytester.runpytest_subprocess, "-p", "scellis")


def test_it_does_nothing_unless_asked(pytester, run):
    shutil.copytree(FIXTURES / "activations", pytester.path, dirs_exist_ok=True)
    pytester.makepyfile("""
        import sys

        def test_little_is_loaded(request):
            plugin = "scellis.pytest_plugin"
            assert {m for m in sys.modules if "scellis." in m} == {plugin, f"{plugin}.options"}
            assert "numpy" not in sys.modules

        def test_no_fixture(device):
            pass
    """)
    run().assert_outcomes(passed=1, errors=1)


def test_a_workspace_gives_the_cases_of_prove(pytester, run, adapter):
    shutil.copytree(FIXTURES / "activations", pytester.path, dirs_exist_ok=True)
    names = [c.name for cases in scellis.Workspace().suite().picked().values() for c in cases]
    listed = run("--scellis", "--collect-only", "-q").outlines
    assert [line for line in listed if "::" in line] == [f"scellis.toml::{n}" for n in names]

    kernel = pytester.path / "entities/softsign_f32.wgsl"
    kernel.write_text(kernel.read_text().replace("= x[id.x] /", "= min(x[id.x], 50.0) /"))
    two = [f"scellis.toml::{n}" for n in names if n.endswith(("-257-wide]", "-257-tiny]"))]
    result = run("--scellis", *two)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines([f"scellis: {adapter.name}: *", "reproduce: scellis prove *wide*"])


def test_own_tests_are_parametrised_and_selected(pytester, run, adapter, monkeypatch):
    pytester.makepyfile(OWN_TESTS)
    result = run(*ON_THE_ORACLE, "--scellis-device", adapter.name, "-v", "--strict-markers")
    result.assert_outcomes(passed=7, skipped=1)
    assert f"test_everywhere[{adapter.name}-i32] PASSED" in result.stdout.str()

    monkeypatch.setenv("SCELLIS_TEST_DEVICE", "reference")
    monkeypatch.setenv("SCELLIS_TEST_DTYPE", "i32")
    run("--scellis-kind", "device-generic").assert_outcomes(passed=1, deselected=4)


def test_the_lint_refuses_what_is_unmarked_and_not_allowed(pytester, run):
    pytester.makepyfile(OWN_TESTS)
    result = run(*ON_THE_ORACLE, "--scellis-lint")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert result.stderr.str().count("::") == result.stderr.str().count("::test_unmarked") == 1
    pytester.makeini("[pytest]\nscellis_unmarked = *::test_unmarked")
    assert run(*ON_THE_ORACLE, "--scellis-lint").ret == pytest.ExitCode.OK


def test_make_tensor_respects_dtype_device_and_range():
    assert set(make_tensor(200, dtype="u32", high=2)) == {0, 1, 2}
    assert make_tensor((), dtype="f16").dtype == np.float16
    plain = Profile("vulkan", "old", "1")
    for wrong in ({"dtype": "f16", "device": plain}, {"dtype": "u32", "low": -1}, {"low": 10}):
        with pytest.raises(scellis.ScellisError):
            make_tensor(3, **wrong)
