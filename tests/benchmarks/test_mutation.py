"""The quick form of the mutation score."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


def test_no_mutant_of_the_quick_form_escapes(adapter, monkeypatch, capsys):
    from benchmarks.mutation.__main__ import main

    monkeypatch.setattr("sys.argv", ["mutation", "--subjects", "laplacian", "--each", "1"])
    assert main() == 0
    assert "| all | 7 |" in capsys.readouterr().out


def test_mutants_of_a_generated_kernel_meet_its_own_cases(adapter, tmp_path):
    from benchmarks.mutation.__main__ import BY_PROOF, Trial

    trial = Trial("sub", tmp_path, None, adapter)
    assert [each.fate for each in trial.verdicts("lower precision", 1)] == [BY_PROOF]


def test_a_mutant_escapes_a_prover_that_admits_anything(adapter, tmp_path, monkeypatch):
    from benchmarks.mutation.__main__ import ESCAPED, Trial
    from scellis.proofs.receipts import Receipt
    from scellis.runtime.host import Admission

    class Credulous:
        def discharge(self, closure, due):
            return [Receipt(obligation=due[0], device=adapter, runner="", outcome="passed")]

    monkeypatch.setattr("scellis.proofs.admission.Admitter.admit", lambda *_: Admission(None))
    (verdict,) = Trial("softsign", tmp_path, Credulous(), adapter).verdicts("wrong constant", 1)
    assert verdict.fate == ESCAPED


def test_the_quick_form_of_the_honest_kernels_passes(adapter, monkeypatch, capsys):
    from benchmarks.mutation.honest import main

    monkeypatch.setattr("sys.argv", ["honest", "--subjects", "softsign", "--seeds", "1"])
    assert main() == 0
    assert "| 0 | 0." in capsys.readouterr().out
