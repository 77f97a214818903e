"""The quick forms of scripts/stress-soak and scripts/stress-interrupts."""

import subprocess
import sys
from collections import Counter

import pytest

from support.authoring import FIXTURES
from support.interrupts import Stage, drill
from support.registries import running_registry
from support.soaking import grown


def test_a_short_soak_has_no_error_and_loses_nothing(adapter):
    script = [sys.executable, FIXTURES.parent / "scripts/stress-soak", "--quick"]
    done = subprocess.run(script, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "fsck is clean" in done.stdout and "| runtime.worker | MiB |" in done.stdout


def test_a_slow_leak_is_growth_but_a_warm_up_or_a_peak_is_not():
    def sample(at):
        peak = 500 * (at % 30 == 29)
        return Counter(
            {
                ("filling", "MiB"): 100 + min(at, 100) + peak,
                ("leaking", "MiB"): 100 + at / 10,
                ("leaking", "files"): 20 + at // 30,
            }
        )

    assert grown([*map(sample, range(360))]) == [("leaking", "MiB"), ("leaking", "files")]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupts")
    with running_registry(folder / "data", env={"SCELLIS_HOME": str(folder / "operator")}) as url:
        yield Stage(folder, url)


@pytest.mark.parametrize("command", ["bump", "vendor"])
def test_an_edit_of_several_files_is_whole_after_a_signal(stage, command):
    assert drill(stage, command, others=0, last_renames=1) == {"old": 2}


def test_a_run_leaves_no_worker_no_folder_and_no_traceback(stage):
    command = "run user/ada/outer -i x=[1,2] -o out.npy --device reference"
    assert drill(stage, command, others=1, last_renames=1)["old"] >= 4
