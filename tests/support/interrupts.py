"""Commands that are interrupted at chosen points, and what must hold afterwards."""

import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

import scellis
from scellis.entities.blobs import LARGE_BLOB
from scellis.packs.store import Store

from support.authoring import FIXTURES, block, edit
from support.closures import write_files
from support.commands import User
from support.commands import contents as digests_in

_SIGNALLING = [sys.executable, "-P", Path(__file__).with_name("signalling.py")]
_VENDORED = re.compile("[0-9a-f]{64}")  # Only the index gives such a file a meaning.
_CONFIG = '[pack]\nname = "{}"\nversion = {}\nsummary = "A test"\nlicense = "MIT"\n'
_UNSTEADY = {"index"}  # Two runs give other bytes, of one size.
_OUTSIDE = "../../outside"


class Stage:
    """A user whose workspace, home and temporary folder can be put back as they were."""

    def __init__(self, folder, url):
        self.folder, self.live = folder, folder / "live"
        self.work, self.user = self.live / "work", User(self.live / "home", url)
        self._numbers = itertools.count()
        (self.live / "tmp").mkdir(parents=True)
        self.does("key", "new", "ada", at=self.live)
        self._publish_library(1)
        self.write("ada/app", block("user/ada/inner", ["user/ada/lib"]))
        self.write("ada/app", block("user/ada/outer", ["user/ada/inner@1"]))
        self.does("lock")
        self.does("publish")
        self._publish_library(2)
        for path in self.user.home.glob("store*"):
            shutil.rmtree(path)
        self.save("start")

    def does(self, *arguments, at=None):
        return self.user.does(at or self.work, *arguments, TMPDIR=str(self.live / "tmp"))

    def write(self, pack, entities, root=None, version=1):
        write_files(root or self.work, {"scellis.toml": _CONFIG.format(pack, version)})
        write_files((root or self.work) / "entities", entities)

    def write_unpublished(self):
        name = f"fresh{next(self._numbers)}"
        shutil.rmtree(self.work)
        self.write(f"ada/{name}", block(f"user/ada/{name}"))
        self.does("lock")

    def save(self, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        shutil.copytree(self.live, self.folder / name)

    def restore(self, name):
        shutil.rmtree(self.live)
        shutil.copytree(self.folder / name, self.live)

    def signalled(self, signal, point, arguments):
        variables = {"SCELLIS_HOME": self.user.home, "TMPDIR": self.live / "tmp"}
        variables["SCELLIS_REGISTRY"] = self.user.registry
        return subprocess.run(
            [*_SIGNALLING, signal, point, *arguments],
            cwd=self.work,
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def workers(self):
        """A worker's command line names the home that it must keep out of."""
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if str(self.user.home) in (each.info["cmdline"] or ())]

    def _publish_library(self, version):
        root, files = self.folder / "outside", {"data.bin": bytes([version]) * LARGE_BLOB}
        files |= block("user/ada/lib", version=version, files=["data.bin"])
        self.write("ada/lib", files | block("user/ada/extra"), root, version)
        for command in (["lock"], ["publish"], ["pack", "-o", "lib.zip"]):
            self.does(*command, at=root)


def _without(*names):
    return lambda stage: [(stage.work / name).unlink() for name in names]


def _appended(text):
    return lambda stage: edit(stage.work / "scellis.toml", '"MIT"\n', f'"MIT"\n{text}')


def _with_an_op(stage):
    shutil.copytree(FIXTURES / "mish/entities", stage.work / "entities/mish")


def _with_changed_code(stage):
    edit(stage.work / "entities/inner.js", "return x", "return  x")


def _with_an_old_requirement(stage):
    stage.does("add", "user/ada/lib@1")


COMMANDS = {  # each with what it needs first
    "init fresh --name ada/fresh": None,
    "new webir.op.elementwise twice": None,
    "fork user/ada/lib mine": None,
    "lock": _without("scellis.lock"),
    "add user/ada/extra": None,
    f"add {_OUTSIDE}/lib.zip": None,
    "remove user/ada/extra": lambda stage: stage.does("add", "user/ada/extra"),
    "upgrade --yes": _with_an_old_requirement,
    "bump": _with_changed_code,
    "sync": None,
    "vendor": None,
    "store prune --all": lambda stage: stage.does("sync"),
    "approve": _appended('[policy.allow]\ncommunity = ["clock"]\n'),
    "key new kim": None,
    "pack": None,
    "publish": None,
    "run user/ada/outer -i x=[1,2] -o out.npy --device reference": None,
    "prove user/acts/mish": _with_an_op,
    "train user/ada/points --device reference": lambda stage: stage.does("new", "recipe", "points"),
}


def contents(folder):
    found = digests_in(folder)
    return found | {path: path.stat().st_size for path in found if path.name in _UNSTEADY}


def drill(stage, command, others=3, last_renames=None):
    """Signal it before each of its steps, or only its last few renames; and at `others` seeded
    imports and moments. Returns how often that left the workspace `old`, and how often `new`."""
    arguments, dice, outcomes = command.split(), random.Random(command), Counter()
    _prepare(stage, command)
    old = contents(stage.work)
    counted = stage.signalled("SIGINT", f"count:{stage.folder}/count", arguments)
    assert counted.returncode == 0, counted.stderr
    new = contents(stage.work)
    steps, imports, seconds = json.loads((stage.folder / "count").read_text())
    points = [f"step:{number}" for number in range(1, len(steps) + 1)]
    if last_renames:
        points = list(itertools.compress(points, map("os.rename".__eq__, steps)))[-last_renames:]
    points += [f"import:{dice.randint(1, imports)}" for _ in range(others)]
    points += [f"after:{dice.uniform(0, seconds):.3f}" for _ in range(others)]
    for point, signal in itertools.product(points, ("SIGINT", "SIGKILL")):
        stage.restore("ready")
        if command == "publish":  # A registry can't be put back.
            stage.write_unpublished()
            old = new = contents(stage.work)
        try:
            outcomes[_interrupt(stage, signal, point, arguments, old, new)] += 1
        except AssertionError as error:
            raise AssertionError(f"`{command}`, {signal} at {point}: {error}") from None
    return outcomes


def _prepare(stage, command):
    stage.restore("start")
    if command == "publish":
        stage.write_unpublished()
    elif first := COMMANDS[command]:
        first(stage)
    stage.save("ready")


def _interrupt(stage, signal, point, arguments, old, new):
    done = stage.signalled(signal, point, arguments)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode in (0, 130, -2, -9), f"exit status {done.returncode}: {done.stderr}"
    assert not psutil.wait_procs(stage.workers(), 5)[1], "a worker is left"
    found = contents(stage.work)
    for path in (old.keys() | new.keys()) & found.keys():
        assert found[path] in (old.get(path), new.get(path)), f"{path} is neither old nor new"
    if signal == "SIGINT":
        assert found.keys() <= old.keys() | new.keys(), "a temporary file is left"
    else:
        _open_workspace(stage)
        found = contents(stage.work)
    outcome = _outcome(found, old, new, outputs=arguments[0] == "train")
    with closing(Store(stage.user.home)) as store:
        store.check()
    _finish(stage, arguments, outcome)
    found, left = contents(stage.work), list((stage.live / "tmp").glob("scellis*"))
    assert found == new, f"in the end, {_differing(found, new)} differ"
    assert not left, f"{left} is left"
    return outcome


def _open_workspace(stage):
    """What any command does first."""
    before, os.environ["SCELLIS_HOME"] = os.environ["SCELLIS_HOME"], str(stage.user.home)
    try:
        with scellis.Workspace(stage.work).session():
            pass
    finally:
        os.environ["SCELLIS_HOME"] = before


def _outcome(found, old, new, outputs):
    """Separate `outputs` needn't appear together."""

    def is_state(state):
        unnamed = {path for path in found.keys() - state.keys() if _means_nothing(path)}
        return not set(_differing(found, state)) - unnamed

    if is_state(old) or outputs:
        return "old"
    assert is_state(new), f"half done: {_differing(found, new)} are not new"
    return "new"


def _means_nothing(path):
    """The draft of a file that was killed between its last two system calls; the next write of
    that file removes it."""
    return _VENDORED.fullmatch(path.name) or path.name.endswith(".scellis.tmp")


def _differing(one, other):
    return sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))


def _finish(stage, arguments, outcome):
    """The command succeeds now, unless its work is done and it is one that never overwrites."""
    if arguments[:2] == ["key", "new"]:
        with suppress(AssertionError):
            stage.does(*arguments)
        assert "kim" in str(stage.does("key", "list")), "the key is lost or damaged"
    elif outcome == "old" or arguments[0] not in ("init", "new", "fork", "remove"):
        stage.does(*arguments)
