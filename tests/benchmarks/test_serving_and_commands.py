import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def quick(module):
    command = [sys.executable, "-m", f"benchmarks.{module}", "--quick"]
    done = subprocess.run(
        command + ["--seed", "1"] * (module == "sweep"),
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"benchmarks.{name}")


def test_the_quick_form_of_serving_checks_its_answers(adapter):
    assert "| `POST /v1/run`, warm |" in quick("serving")


def test_a_peer_is_set_against_the_scellis_that_logs_alike(load):
    serving = load("serving")
    rates = {"scellis": [90], "scellis" + serving.LOGGED: [40, 60, 80]}
    rates |= {"peer": [30], "peer" + serving.LOGGED: [10, 10, 20]}
    *_, plain, logged = serving.table({(name, "metadata"): rates[name] for name in rates})
    assert plain.endswith("| 3.00 (3.00 to 3.00) |")
    assert logged.endswith("| 6.00 (2.00 to 8.00) |")


def test_the_quick_form_of_the_sweep_checks_every_command_and_endpoint(adapter):
    table = quick("sweep")
    assert "| `registry token revoke` |" in table
    assert "| `POST /v1/keys` |" in table


def test_the_sweep_names_what_has_no_row(load):
    missing = load("sweep.__main__").without_row(["info, an op", "GET /healthz"])
    assert {"registry token new", "GET /v1/blobs/{digest}"} <= missing
    assert not {"info", "GET /healthz", "registry"} & missing
