"""schemathesis against a registry of its own, which holds one Pack."""

import os
import subprocess
import sys
from pathlib import Path

from support.packing import Workshop
from support.registries import client, running_registry

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
_HOOKS = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing_hooks.py"))}


def fuzz(folder, examples, seed, phases):
    """The exit status of schemathesis, which prints its own report."""
    shop = Workshop()
    with running_registry(folder / "data", stderr=subprocess.DEVNULL) as url:
        client(url, folder / "home").publish(shop.pack(shop.block("same")))
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
        command += ["--checks", CHECKS, "--phases", phases, "--max-examples", str(examples)]
        command += ["--generation-database", "none", "--request-timeout", "60", "--no-color"]
        command += ["--suppress-health-check", "all", *(["--seed", str(seed)] if seed else [])]
        return subprocess.run(command, cwd=folder, env=os.environ | _HOOKS).returncode
