"""The `scellis` command, run as a user runs it."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import rtoml

SCELLIS = Path(sys.executable).with_name("scellis")


@dataclass
class User:
    """Someone with a home of their own, and a registry."""

    home: Path
    registry: str

    def call(self, folder, *arguments, **variables):
        environment = {"SCELLIS_HOME": str(self.home), "SCELLIS_REGISTRY": self.registry}
        return subprocess.run(
            [SCELLIS, *map(str, arguments)],
            cwd=folder,
            env=os.environ | environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def does(self, folder, *arguments, **variables):
        done = self.call(folder, *arguments, "--json", **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def is_refused(self, folder, *arguments, **variables):
        """The errors of a command that must fail and leave the workspace as it was."""
        before = contents(folder)
        done = self.call(folder, *arguments, "--json", **variables)
        assert done.returncode == 1 and "Traceback" not in done.stderr, done.stdout + done.stderr
        assert contents(folder) == before
        return json.loads(done.stdout)["errors"]

    def releases(self, folder):
        owner = rtoml.load(folder / "scellis.toml")["pack"]["name"].partition("/")[0]
        self.call(folder, "key", "new", owner)
        self.does(folder, "lock")
        return self.does(folder, "publish")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def lock_of(folder):
    return {entry["id"]: entry for entry in rtoml.load(folder / "scellis.lock")["entity"]}
