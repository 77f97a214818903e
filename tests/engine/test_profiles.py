"""One kernel on two drivers: each profile earns its own verdict."""

import json
import os
import shutil
from contextlib import closing, contextmanager

import msgspec
import pytest

from scellis.engine.run import Engine
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts, problems_of
from scellis.runtime.devices import choose_device

from support.closures import closure_of
from support.drivers import driver_files
from support.proving import OP, each_output, op_closure

# exp(x) overflows above 88.72. Mesa's tanh takes what comes of that for 1, SwiftShader's for NaN.
OVERFLOWING = each_output("let soft = log(exp(a[i]) + 1.0); out[i] = tanh(soft) * a[i];")


@contextmanager
def driver(name):
    """The profile of this driver, which workers that start meanwhile see alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VK_DRIVER_FILES", driver_files(name))
        yield choose_device(f"vulkan-{name}")


def prove(profile, folder, closure, pin):
    with closing(Prover(profile, Receipts(folder))) as prover:
        return next(each for each in prover.prove(closure, [pin]) if each.device)


def run_at_100(profile, folder, closure, pin):
    with closing(Engine(profile.name, receipts=folder)) as engine:
        result = engine.run(closure, pin, {"a": [100.0]})
    assert result.outputs["out"].tolist() == [100.0]
    return result


@pytest.fixture(scope="module")
def mish(request, tmp_path_factory):
    """The example's closure and pin, or where that is absent, an op with the same fault."""
    try:
        return closure_of(request.getfixturevalue("shared") / "examples/ada"), "user/ada/mish@1"
    except pytest.skip.Exception:
        folder = tmp_path_factory.mktemp("mish")
        return op_closure(folder, "out = tanh(softplus(a)) * a", OVERFLOWING), OP


@pytest.fixture(scope="module")
def on_lavapipe(mish, tmp_path_factory):
    """The receipt that the kernel earned there, and its folder."""
    folder = tmp_path_factory.mktemp("receipts")
    with driver("llvmpipe") as profile:
        return prove(profile, folder, *mish), folder


def test_it_passes_and_runs_on_lavapipe(mish, on_lavapipe):
    receipt, folder = on_lavapipe
    assert receipt.passed, receipt.reason
    with driver("llvmpipe") as profile:
        result = run_at_100(profile, folder, *mish)
    assert (f"{result.calls[0].kernel}@1", result.notes) == (receipt.obligation.subject, [])


def test_on_swiftshader_it_fails_and_no_borrowed_receipt_helps(mish, on_lavapipe, tmp_path):
    passed, earned = on_lavapipe
    folder = shutil.copytree(earned, tmp_path / "receipts")
    with driver("swiftshader") as profile:
        failed = prove(profile, folder, *mish)
        (problem,) = problems_of([failed])
        assert failed.outcome == "failed" and "is nan" in problem.message

        (verdict,) = {each.name for each in folder.iterdir()} - set(os.listdir(earned))  # noqa: PTH208
        claim = msgspec.structs.replace(passed, device=profile)
        elsewhere = Receipts(tmp_path / "elsewhere")
        elsewhere.put(claim)
        seal = (folder / verdict).read_bytes().partition(b"\n")[0]
        forgeries = [
            receipt_of(earned, passed),  # lavapipe's, under SwiftShader's name
            seal + b"\n" + msgspec.json.encode(claim),  # edited
            (elsewhere.folder / verdict).read_bytes(),  # sealed on another machine
        ]
        for forgery in forgeries:
            (folder / verdict).write_bytes(forgery)
            assert Receipts(folder).get(passed.obligation, profile, passed.runner) is None

        result = run_at_100(profile, folder, *mish)
    (note,) = result.notes
    assert result.calls[0].kernel == "generated"
    assert passed.obligation.subject in note and "generated kernel ran instead" in note


def receipt_of(folder, receipt):
    """The stored bytes of a kernel's receipt."""
    stored = (path.read_bytes() for path in folder.glob("*.receipt"))
    subject = json.dumps(receipt.obligation.subject).encode()
    return next(each for each in stored if subject in each)
