"""Back ends that plug in: the one in fixtures/backend, as pip installs it, and broken ones."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import scellis
from scellis.cli.main import invoke
from scellis.runtime.devices import choose, list_profiles, survey

from support.authoring import FIXTURES
from support.closures import write_files

SOFTSIGN = "user/acts/softsign"
X = np.linspace(-9, 9, 1000, dtype=np.float32)
DECLARING = """
import os
from scellis.runtime.devices import Limits
from scellis.runtime.gpu import Adapter

def adapters():
    return [Adapter("one", {driver}, {dtypes}, Limits({limits}), None)]
"""


def declaring(driver="'1'", dtypes="['f32']", limits=""):
    return DECLARING.format(driver=driver, dtypes=dtypes, limits=limits)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backend")
    source = shutil.copytree(FIXTURES / "backend", folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source]
    subprocess.run(pip, check=True, capture_output=True)
    return folder / "site"


@pytest.fixture
def on_path(monkeypatch):
    def on_path(folder):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")

    return on_path


@pytest.fixture
def staged(site, on_path, adapter, tmp_path, monkeypatch):
    on_path(site)
    monkeypatch.chdir(shutil.copytree(FIXTURES / "activations", tmp_path / "activations"))


@pytest.fixture
def plug_in(on_path, tmp_path):
    def plug_in(**sources):
        for name, source in sources.items():
            files = {
                f"{name}_backend.py": source,
                f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\n",
                f"{name}-1.dist-info/entry_points.txt": (
                    f"[scellis.backends]\n{name} = {name}_backend:adapters\n"
                ),
            }
            on_path(write_files(tmp_path / name, files))

    return plug_in


def listed(capsys):
    assert invoke(["devices", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    return {each["adapter"]: each for each in document["devices"]}, document["notes"]


def test_a_plug_in_is_proven_and_runs_within_what_it_declares(staged, capsys):
    large = np.resize(X, 300_000)  # Past its limits for one binding and one dispatch.
    with scellis.Workspace(device="staged-sound") as workspace:
        outcomes = {each.obligation.dtype: each.outcome for each in workspace.prove("relu")}
        split = workspace.load(SOFTSIGN).execute({"x": large}, {})
        undeclared = workspace.load("relu").execute({"x": np.int32([-1, 2])}, {})
    assert outcomes == {"f32": "passed", "f16": "skipped", "i32": "skipped", None: "passed"}
    assert split.device.startswith("staged-sound-")
    assert [call.kernel for call in split.calls] == [f"{SOFTSIGN}_f32"]
    np.testing.assert_allclose(split.outputs["out"], large / (1 + abs(large)), rtol=1e-6)
    assert undeclared.outputs["out"].tolist() == [0, 2]
    assert undeclared.calls[0].kernel == "reference" and "no i32" in undeclared.notes[0]

    devices, notes = listed(capsys)
    sound, table = devices["sound"], devices["sound"]["capabilities"]
    assert (sound["dtypes"], sound["limits"]["workgroups"], notes) == (["bool", "f32"], 512, [])
    assert sound["plugin"].startswith("scellis-staged 1.0 ")
    assert table["core/relu@1"] == {"f32": "passed", "f16": "unsupported", "i32": "unsupported"}
    assert (table[f"{SOFTSIGN}@1"]["f32"], table["core/exp@1"]["f32"]) == ("passed", "untried")
    assert devices["hasty"]["capabilities"]["core/relu@1"]["f32"] == "untried"
    assert "scellis_staged" not in sys.modules


@pytest.mark.parametrize("fault", ["hasty", "sloppy"])
def test_a_faulty_back_end_fails_its_proofs_and_returns_nothing_wrong(staged, fault):
    with scellis.Workspace() as workspace, scellis.device(f"staged-{fault}"):
        result = workspace.load(SOFTSIGN).execute({"x": X}, {})
        with pytest.raises(scellis.ScellisError, match=f"staged-{fault}") as refusal:
            workspace.prove()
        (device,) = (each for each in workspace.devices().devices if each.adapter == fault)
    assert refusal.value.code == "conformance"
    assert [call.kernel for call in result.calls] == ["reference"]
    np.testing.assert_allclose(result.outputs["out"], X / (1 + abs(X)), rtol=1e-6)
    assert device.capabilities[f"{SOFTSIGN}@1"] == {"f32": "failed"}


def test_auto_never_takes_a_plug_in_and_a_crashed_driver_is_named(plug_in, tmp_path, capsys):
    plug_in(spare=declaring())
    write_files(tmp_path / "spare", {"wgpu.py": "import os; os.abort()"})
    devices, (note,) = listed(capsys)
    assert list(devices) == ["one", "the NumPy oracle"]
    assert "driver" in note and "crashed (Aborted)" in note and "no WebGPU adapter" not in note
    with scellis.Workspace(tmp_path) as workspace:
        result = workspace.load("neg").execute({"x": 1}, {})
        with scellis.device("spare"), pytest.raises(scellis.ScellisError, match="doesn't open"):
            workspace.run("neg", x=1)
    assert result.device == "reference" and "crashed" in result.notes[0]
    with pytest.raises(scellis.ScellisError, match="crashed"):
        choose("webgpu")


def test_broken_plug_ins_are_named_and_break_nothing_else(plug_in, adapter, tmp_path):
    broken = {
        "crashes": ("import os; os.abort()", "crashed"),
        "cramped": (declaring(limits="alignment=3"), "no kernel can run"),
        "raises": ("import no_such_driver", "no_such_driver"),
        "vulkan": (declaring(), "no built-in device's"),
        "wide": (declaring(dtypes="['f128']"), "f128"),
    }
    plug_in(**{name: source for name, (source, _) in broken.items()})
    write_files(tmp_path, {"wide/torn-1.dist-info/entry_points.txt": "[scellis.backends]\ntorn"})
    profiles, faults = survey()
    assert profiles[0] == adapter and not any(each.plugin for each in profiles)
    for fault, name in zip(faults, sorted(broken), strict=True):
        assert f"'{name}'" in fault and broken[name][1] in fault
    with pytest.raises(scellis.ScellisError, match="no_such_driver"):
        choose("raises")
    assert choose(adapter.name).profile == adapter


def test_a_plug_in_gets_its_own_settings_and_files_and_no_others(plug_in, tmp_path, monkeypatch):
    write_files(tmp_path, {"driver/version": "7.1"})
    monkeypatch.setenv("SCELLIS_BACKEND_PATHS", str(tmp_path / "driver"))
    monkeypatch.setenv("SCELLIS_BACKEND_OWN_FILE", str(tmp_path / "driver/version"))
    monkeypatch.setenv("SCELLIS_TOKEN", "secret")
    driver = "open(os.environ['SCELLIS_BACKEND_OWN_FILE']).read() + os.getenv('SCELLIS_TOKEN', '')"
    plug_in(own=declaring(driver))
    first = choose("own").profile
    assert first.driver == "7.1"

    write_files(tmp_path, {"own/own-1.dist-info/RECORD": "own_backend.py,sha256=other,1\n"})
    assert choose("own").profile.key != first.key


def test_an_edit_to_an_editable_plug_in_gives_another_profile(plug_in, tmp_path):
    plug_in(own=declaring())
    first = choose("own").profile
    write_files(tmp_path, {"own/own_backend.py": declaring() + "\nEDITED = True\n"})
    assert choose("own").profile.key != first.key


def test_the_count_never_raises(adapter, monkeypatch, tmp_path):
    assert scellis.device_count() >= len(list_profiles()) > 0
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    assert scellis.device_count() == 0


def test_the_table_shows_receipts_and_proves_nothing(adapter, tmp_path, monkeypatch, capsys, home):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "activations", tmp_path, dirs_exist_ok=True))
    kernel = tmp_path / "entities/softsign_f32.wgsl"
    kernel.write_text(kernel.read_text().replace("1.0", "2.0"))
    with scellis.Workspace(device="webgpu") as workspace:
        workspace.run("relu", x=X)
        with pytest.warns(UserWarning, match="the generated kernel ran instead"):
            workspace.run(SOFTSIGN, x=X)
        kept = sorted((home / "receipts").iterdir())
        assert workspace.devices().devices[0].capabilities[f"{SOFTSIGN}@1"] == {"f32": "partly"}
    write_files(tmp_path, {"entities/broken.yaml": "name: ["})
    assert invoke(["devices"]) == 0
    printed = capsys.readouterr()
    rows = [line.split() for line in printed.out.splitlines() if line.startswith("  core/")]
    assert [(row[0], row[2:]) for row in rows] == [("core/relu@1", ["passed", "untried"])]
    assert f"workgroups {adapter.limits.workgroups:,}" in printed.out
    assert "the workspace's ops are left out" in printed.err
    assert sorted((home / "receipts").iterdir()) == kept
