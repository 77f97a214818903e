"""The quick form of the kernel benchmark."""

from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


def test_the_quick_form_gives_both_tables(adapter, monkeypatch, capsys):
    from benchmarks.kernels.__main__ import main

    monkeypatch.setattr("sys.argv", ["kernels", "--quick"])
    main()
    printed = capsys.readouterr().out
    assert printed.count("| one small op") == 2 and ", wgpu | 0.5: " in printed
    assert "can't run" not in printed


@pytest.mark.parametrize("got", [[1, 2.001], [1, np.nan], [[1, 2]]])
def test_a_wrong_result_has_no_time(got):
    from benchmarks.kernels.contest import check
    from benchmarks.processes import BenchmarkError

    with pytest.raises(BenchmarkError):
        check(np.array(got), np.array([1.0, 2.0]))
