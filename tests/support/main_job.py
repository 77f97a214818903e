"""The main job, done by an installed Scellis that has no extra. Any Python warning fails it."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial

import urllib3

# Every process of the environment runs this, so it hears the workers too, whose stderr is unseen.
_LISTENER = """
import os, warnings
log = os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
warnings.simplefilter("default")
warnings.showwarning = lambda *args: os.write(log, warnings.formatwarning(*args[:4]).encode())
"""
_IMPORT_ALL = """
import importlib, pkgutil, warnings, scellis
for module in pkgutil.walk_packages(scellis.__path__, "scellis."):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ImportError as error:
        assert (error.__cause__ or error).name in ("mcp", "pydawn", "pytest", "torch"), error
warnings.warn("planted")
"""


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert not done.returncode, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def main_job(venv, stage, fixtures):
    [packages], log = venv.glob("lib/python*/site-packages"), stage / "warnings"
    (packages / "listener.py").write_text(_LISTENER.format(log=str(log)))
    (packages / "listener.pth").write_text("import listener")
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "SCELLIS_"))}
    clean["PYTHONWARNDEFAULTENCODING"] = "1"  # On Windows that encoding isn't UTF-8.
    succeed(venv / "bin/python", "-c", _IMPORT_ALL, cwd=stage, env=clean)
    library = shutil.copytree(fixtures / "activations", stage / "library")
    author, user = (_Person(venv, clean, stage / home) for home in ("author", "user"))
    with author.serving(stage, "serve") as url:
        author.env["SCELLIS_REGISTRY"] = user.env["SCELLIS_REGISTRY"] = url
        _publish(partial(author.does, library))
        _browse(f"{url}/user/acts/softsign", "Squash each value")
        user.does(stage, "init", "app")
        user.does(stage / "app", "add", "user/acts/softsign")
        user.does(stage / "app", "add", "user/acts/centre")
        assert user.does(stage / "app", "sync")["size"]
    with author.serving(library, "studio") as url:
        # Not every system's resolver knows the page's name, as a browser does.
        _browse(f"http://127.0.0.1:{urllib3.util.parse_url(url).port}/", "studio.js")
    _run(user, stage)
    _diagnose(user, stage, packages)
    heard = re.split(r"\n(?=\S)", log.read_text())
    # What a library leaves to the default encoding is its own affair.
    heard = [each for each in heard if "EncodingWarning" not in each or "/scellis/" in each]
    assert len(heard) == 1 and "UserWarning: planted" in heard[0], "\n".join(heard)


def _publish(does):
    does("new", "function", "centre")
    does("lock")
    does("prove", "--device", "webgpu")
    does("key", "new", "acts")
    assert does("publish")["tiers"]["user/acts/softsign@1"] == "verified"


def _run(user, stage):
    def out(folder, ref):
        result = user.does(folder, "run", ref, "-i", "x=[1, 3]", "--offline", "--device", "webgpu")
        return result["outputs"]["out"]["data"], result["calls"][0]["kernel"]

    assert out(stage / "app", "user/acts/softsign") == ([0.5, 0.75], "user/acts/softsign_f32")
    assert out(stage / "app", "user/acts/centre") == ([-1, 1], None)
    assert out(stage, "neg") == ([-1, -3], "generated")


def _diagnose(user, stage, packages):
    """The extras are really absent here, and then a dependency is too."""

    def amiss(status):
        checks = user.does(stage / "app", "doctor", "--offline", status=status)["checks"]
        return {each["name"]: each["state"] for each in checks if each["problems"]}

    extras = dict.fromkeys(("extra compile", "extra mcp", "extra torch"), "warning")
    assert amiss(0).items() >= extras.items()
    for path in packages.glob("*quickjs*"):
        shutil.move(path, stage)
    assert amiss(1).items() >= {"python": "blocked", "worker": "blocked"}.items()


def _browse(url, expected):
    page = urllib3.request("GET", url)
    assert page.status == 200 and expected in page.data.decode(), page.data
    paths = re.findall(r'"(/static/[^"]+)"', page.data.decode())
    assert {path.rpartition(".")[2] for path in paths} >= {"css", "js", "svg"}, paths
    origin = "/".join(url.split("/")[:3])
    assert {urllib3.request("GET", origin + path).status for path in paths} == {200}


class _Person:
    def __init__(self, venv, env, home):
        self._program, self.env = venv / "bin/scellis", env | {"SCELLIS_HOME": str(home)}

    def does(self, folder, *arguments, status=0):
        command = [self._program, *arguments, "--json"]
        done = subprocess.run(command, cwd=folder, env=self.env, capture_output=True, timeout=600)
        assert done.returncode == status and b"Traceback" not in done.stderr, done
        return json.loads(done.stdout)

    @contextmanager
    def serving(self, folder, what):
        command = [self._program, what, "--port", "0", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=folder, env=self.env, **pipes) as server:
            try:
                announced = server.stdout.readline()
                assert announced, server.stderr.read()
                yield json.loads(announced)["url"]
            finally:
                server.terminate()
            _, logged = server.communicate()
        assert server.returncode == 0 and b"Traceback" not in logged, logged
