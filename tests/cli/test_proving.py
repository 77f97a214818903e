"""`scellis prove`: selections, reports, golden outputs, compiling and slots."""

import json
import shlex
import shutil
from xml.etree import ElementTree

import pytest

from scellis.cli.main import invoke
from scellis.proofs import compiling
from scellis.proofs.slots import device_slot

from support.authoring import FIXTURES

KERNEL, REFERENCE = "entities/softsign_f32.wgsl", "entities/softsign.ref"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "activations", tmp_path / "work"))
    return tmp_path / "work"


@pytest.fixture
def prove(folder, capsys):
    def call(*arguments, status=0):
        found = invoke(["prove", *arguments])
        printed = capsys.readouterr()
        assert found == status, printed
        return json.loads(printed.out) if "--json" in arguments else printed.out + printed.err

    return call


@pytest.fixture
def known_device(adapter, monkeypatch):
    """Saves each command a worker that only names the adapters."""
    monkeypatch.setattr("scellis.authoring.proving.choose_device", lambda _: adapter)
    return adapter


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_shards_are_disjoint_and_cover_everything(prove, known_device):
    every = prove("--list").splitlines()
    shards = [prove("--list", "--shard", f"{index}/3").splitlines() for index in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard) == sorted(set(every))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    assert set(prove("--list", "--slow").splitlines()) > set(every)


def test_filters(prove, known_device, monkeypatch):
    name = f"user/acts/softsign::forward[{known_device.backend}-f32-257-wide]"
    assert prove("--list", "-k", name) == prove("--list", "-k", "forward wide not 2053 not 1021")
    assert len(prove("--list", "-k", "257-wide or 257-tiny").splitlines()) == 2
    monkeypatch.setenv("SCELLIS_TEST_DTYPE", "f16")
    assert prove("--json", status=1)["errors"][0]["code"] == "input"
    assert "gradient" not in prove("--list", "--dtype", "f16,f32")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("-k nothing", 1),
        ("-k 257-wide --shard 2/2", 1),
        ("--shard 0/2", 2),
        ("--shard 3/2", 2),
        ("--dtype f64", 2),
        ("--accept --shard 1/2", 2),
        ("--compile-only -k wide", 2),
    ],
)
def test_bad_selections(prove, known_device, arguments, status):
    assert prove(*arguments.split(), "--json", status=status)["errors"][0]["code"] == "input"


def test_the_device_comes_from_the_environment(prove, monkeypatch, home):
    monkeypatch.setenv("SCELLIS_TEST_DEVICE", "reference")
    printed = prove("-k", "gradient")
    assert printed.startswith("On reference") and "necessary, not a formal proof" in printed
    assert not list(home.rglob("*.receipt"))


def test_a_failure_is_grouped_drawn_and_reproduced(prove, folder, known_device):
    edit(folder / KERNEL, "= x[id.x] /", "= min(x[id.x], 50.0) /")
    printed = prove("--junit", "out/junit.xml", "--plot", "out", status=1)
    assert printed.startswith(f"On {known_device.name}: ") and "\nmismatch (" in printed
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [case.get("name") for case in suite.iter("testcase")] == prove("--list").splitlines()
    failures = list(suite.iter("failure"))
    assert int(suite.get("failures")) == len(failures) > 1

    worst, command, plot = failures[0].text.splitlines()
    assert "but the reference gives" in worst and worst in printed
    dots = ElementTree.parse(plot.removeprefix("plot: ")).findall("{*}circle")
    assert len({dot.get("fill") for dot in dots}) == 3  # within the bound, over it, and the ring
    (again,) = prove(*shlex.split(command)[3:], "--json", status=1)["errors"]
    (stored,) = prove("--json", status=1)["errors"]
    for error in (again, stored):
        assert error["code"] == "conformance" and worst in error["message"]
        assert command in error["hint"]


def test_a_whole_proof_tells_its_finding_once(folder, capsys, known_device):
    edit(folder / KERNEL, "= x[id.x] /", "= min(x[id.x], 50.0) /")
    assert invoke(["prove"]) == 1
    out, err = capsys.readouterr()
    assert "failed: kernel" in out and "the reference gives" not in out
    assert "the reference gives" in err and "reproduce: scellis prove" in err


def test_golden_outputs_see_a_change_to_both_kernel_and_reference(prove, folder, known_device):
    some, file = ("-k", "257-wide"), folder / "golden/user/acts/softsign.json"
    assert "no output has been accepted" in prove(*some, "--golden", status=1)
    prove(*some, "--accept")
    accepted = file.read_bytes()
    edit(folder / KERNEL, "1.0 +", "2.0 +")
    prove(*some, "--accept", status=1)
    assert file.read_bytes() == accepted
    edit(folder / REFERENCE, "1 +", "2 +")
    assert "if that is meant, add --accept" in prove(*some, "--golden", status=1)
    prove(*some, "--accept")
    prove(*some, "--golden")


def test_compiling_needs_no_device(prove, folder, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(folder / "none.json"))
    monkeypatch.setattr("scellis.authoring.proving.choose_device", pytest.fail)
    edit(folder / KERNEL, "@compute", "/* größer → ∞ */ @compute")
    assert "compiled: kernel user/acts/softsign_f32@1" in prove("--compile-only")

    edit(folder / KERNEL, "@binding(2)", "@binding(3)")
    assert "nothing is bound to" in str(prove("--compile-only", "--json", status=1)["errors"])
    edit(folder / KERNEL, "@binding(3)", "@binding(2)")
    edit(folder / KERNEL, "abs(", "absolute(")
    (error,) = prove("--compile-only", "--json", status=1)["errors"]
    assert (error["file"], error["line"]) == (KERNEL, 8) and "absolute" in error["message"]

    monkeypatch.setattr(compiling, "find_spec", lambda _: None)
    assert "`compile` extra" in prove("--compile-only", "--json", status=1)["errors"][0]["hint"]


def test_a_core_op_needs_no_workspace(prove, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "compiled: the generated kernel" in prove("softmax", "--compile-only")
    assert prove("softmax", "--accept", "--json", status=1)["errors"][0]["code"] == "input"


def test_a_job_waits_for_a_slot(prove, known_device, home):
    with device_slot(home, known_device, 1):
        (error,) = prove("--slots", "1", "--timeout", "0.1", "--json", status=1)["errors"]
        assert error["code"] == "limit" and "slot" in error["message"]
        with device_slot(home, known_device, 2, seconds=0):
            assert len(list(home.glob("slots/*"))) == 2
    with device_slot(home, known_device, 1, seconds=0):
        pass
