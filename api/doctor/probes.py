"""What `doctor` learns about this machine: its Python, its worker and its device.

The worker and the device are tried with real runs, in a temporary workspace with its own home.
"""

import os
import platform
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.project.session import Options, Session
from scellis.project.snapshot import Snapshot

REINSTALL = "install Scellis again, from its clone or git URL"
EXTRAS = {"compile": "`prove --compile-only`", "mcp": "`scellis mcp`", "torch": "`scellis.torch`"}

_PORT = '[{name: %s, dtype: [f32], shape: ["..."]}]'
_WORKSPACE = {
    "scellis.toml": "",
    "entities/probe.js": "return ctx.tensor.neg(x);",
    "entities/probe.yaml": "{name: user/doctor/probe, version: 1, summary: Negate, effects: [],"
    f" taxonomy: webir.block.function, inputs: {_PORT % 'x'}, outputs: {_PORT % 'out'}}}",
}


def python() -> str:
    hint = f"{REINSTALL}, which brings them"
    refuse_if_any(Problem("failed", each, hint=hint) for each in _unmet(""))
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.executescript("SELECT json('1'); CREATE VIRTUAL TABLE t USING fts5(x)")
        except sqlite3.OperationalError as error:
            hint = "use a Python whose SQLite has JSON and FTS5, such as python.org's"
            raise ScellisError.of("failed", f"SQLite says: {error}", hint) from None
    system = f"{platform.system()} {platform.machine()}"
    return f"{platform.python_version()} on {system}, with Scellis {metadata.version('scellis')}"


def extra(name: str) -> str:
    if unmet := ", ".join(_unmet(name)):
        hint = f"in a clone of Scellis, run `pip install '.[{name}]'`"
        raise ScellisError.of("failed", f"no {EXTRAS[name]}: {unmet}", hint)
    return f"{EXTRAS[name]} has what it needs"


def _unmet(extra: str) -> Iterator[str]:
    """The declared requirements, of Scellis itself or of one extra, that aren't installed."""
    from packaging.requirements import Requirement

    for wanted in map(Requirement, metadata.requires("scellis") or ()):
        marker = wanted.marker
        if ("extra" in str(marker)) != bool(extra):
            continue
        if marker is None or marker.evaluate({"extra": extra}):
            try:
                found = metadata.version(wanted.name)
            except metadata.PackageNotFoundError:
                yield f"{wanted.name} is not installed"
            else:
                if not wanted.specifier.contains(found, prereleases=True):
                    yield f"{wanted.name} is {found}, not {wanted.specifier}"


def worker(options: Options) -> str:
    _negate(replace(options, device="reference"))
    return "a script ran in its sandbox"


def landlock() -> str:
    open_to = "so only the sandbox keeps a script from your files"
    if sys.platform != "linux":
        raise ScellisError.of("failed", f"only Linux has it, {open_to}")
    from landlock import LandlockError, landlock_abi_version

    try:
        return f"version {landlock_abi_version()} confines the worker's file access"
    except LandlockError as error:
        reason = os.strerror(getattr(error, "errno", 0))
        hint = "use Linux 5.13 or later with `landlock` in its `lsm=`; a container must allow it"
        raise ScellisError.of("failed", f"unavailable ({reason}), {open_to}", hint) from None


def device(options: Options) -> str:
    from scellis.runtime.devices import choose_device

    named = "webgpu" if options.device == "auto" else options.device
    if (profile := choose_device(named)) is None:
        raise ScellisError.of("input", "the NumPy reference runs no kernel", "name an adapter")
    if fallback := _negate(replace(options, device=profile.name)):
        raise ScellisError.of("conformance", fallback, "update the driver, or use another device")
    return f"a kernel was proven and ran on {profile.name} ({profile.adapter}; {profile.driver})"


def _negate(options: Options) -> str | None:
    """Run a script that calls an op. If no kernel served that call, return the reason."""
    from scellis.running.loaded import load
    from scellis.running.selection import Engines

    with ExitStack() as cleanup:
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="scellis-doctor-")))
        (root / "entities").mkdir()
        for name, text in _WORKSPACE.items():
            (root / name).write_bytes(text.encode())
        options = replace(options, home=root / "home", offline=True, locked=False)
        engines = cleanup.enter_context(closing(Engines(options.device, options.receipts)))
        session = Session(Snapshot(root, options.home), options, cleanup)
        result = load(session, "user/doctor/probe", engines, "prod").execute({"x": [1, -2]}, {})
    if (got := result.outputs["out"].tolist()) != [-1, 2]:
        raise ScellisError.of("failed", f"[1, -2] was negated to {got}", REINSTALL)
    if any(call.kernel == "reference" for call in result.calls):
        return "; ".join(result.notes) or "the NumPy reference ran instead of a kernel"
    return None
