"""A registry's everyday traffic, each answer checked; and what its processes hold meanwhile."""

import itertools
import json
import random
import shutil
import statistics
from collections import Counter, defaultdict
from contextlib import suppress

import numpy as np
import psutil
import urllib3

import scellis
from scellis.entities.digests import digest_of
from scellis.entities.limits import MIB

from support.authoring import FIXTURES, block, copy_of, edit
from support.closures import write_files
from support.commands import User, lock_of

WARM_UP = 1 / 3  # of the samples
# An amount, plus a share. A pool starts a further worker whenever it first needs one.
GROWTH = {"MiB": (8, 0.03), "files": (4, 0), "threads": (4, 0), "processes": (3, 0)}
# A worker keeps its last 256 shaders. With ever new ones, filling that would outlast the soak.
FORMULAS = 4
_CONFIG = '[pack]\nname = "acts/{}"\nversion = 1\nsummary = "Soak"\nlicense = "MIT"\n'


def _mish(x):
    return np.tanh(np.logaddexp(0, x)) * x


class Traffic:
    """Each method is one user's action. Every publish brings an entity that no cache has seen."""

    def __init__(self, url, folder):
        self.url, self._folder = url, folder
        self.acknowledged = {}  # the digest, by pin
        self._functions = {}  # what each computes, by pin
        self._ops = []
        self._numbers, self._dice = itertools.count(1), random.Random(0)
        self._pool = urllib3.PoolManager(retries=False, timeout=120, maxsize=8)

    def publish_op(self):
        """The publisher proves its generated kernel, and then the registry does."""
        name = f"op{next(self._numbers)}"
        root = copy_of(FIXTURES / "mish", self._folder / name)
        record = (root / "entities/mish.yaml").read_text().replace("mish", name)
        shutil.rmtree(root / "entities")
        edit(root / "scellis.toml", "acts/mish", f"acts/{name}")
        factor = 2 + len(self._ops) % FORMULAS
        reference = f"out = tanh(softplus(x)) * x * {factor}  # {name}\n"
        write_files(root / "entities", {f"{name}.yaml": record, f"{name}.ref": reference})
        self._ops.append(self._publish(root, name, "verified", lambda x: _mish(x) * factor))

    def publish_block(self):
        name = f"block{(number := next(self._numbers))}"
        root, op = self._folder / name, self._dice.choice(self._ops)
        body = f'return ctx.tensor.add(ctx.call("{op}", x), {number});\n'
        write_files(root / "entities", block(f"user/acts/{name}", body=body))
        write_files(root, {"scellis.toml": _CONFIG.format(name), "README.md": f"# {name}\n"})
        self._publish(root, name, "community", lambda x: self._functions[op](x) + number)

    def run_on_device(self):
        assert "reference" not in self._run("webgpu"), "the oracle stood in for the device"

    def run_anywhere(self):
        self._run("auto")

    def read(self):
        pin = self._any()
        name, digest = pin.partition("@")[0], self.acknowledged[pin]
        stem = name.rpartition("/")[2]
        self.check_resolves(pin)
        assert digest_of(self._ask(f"/v1/blobs/{digest}")) == digest
        assert name.encode() in self._ask("/v1/closures", {"refs": [pin], "files": True})
        assert name.encode() in self._ask(f"/v1/search?q={stem}")
        page = self._dice.choice([f"/{name}", f"/{name}/dependants", f"/packs/acts/{stem}"])
        assert stem.encode() in self._ask(page)
        self._ask(self._dice.choice(["/", "/search?q=block", "/metrics", "/v1/checkpoint"]))

    def install(self):
        """`sync` on a machine that has nothing."""
        pin, folder = self._any(), self._folder / "cold"
        name = pin.partition("@")[0]
        root = write_files(folder / "work", {"scellis.toml": f'[requires]\n"{name}" = 1\n'})
        assert User(folder / "home", self.url).does(root, "sync")["fetched"]
        assert lock_of(root)[name]["digest"] == self.acknowledged[pin]
        shutil.rmtree(folder)

    def check_resolves(self, pin):
        found = json.loads(self._ask(f"/v1/entities/{pin}"))["digest"]
        assert found == self.acknowledged[pin], f"{pin} has changed"

    def _run(self, device):
        """A shape of its own each time, so that nothing that is kept for a shape is used again."""
        pin, seed = self._any(), self._dice.getrandbits(32)
        shape = self._dice.randint(1, 30), self._dice.randint(1, 60)
        x = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
        body = {"ref": pin, "inputs": {"x": x.tolist()}, "device": device}
        answer = json.loads(self._ask("/v1/run", body))
        wanted = self._functions[pin](x.astype(np.float64))
        error = np.abs(np.array(answer["outputs"]["out"]["data"]) - wanted).max()
        assert error <= 1e-4 * (1 + np.abs(wanted).max()), f"{pin} is off by {error}"
        return {call["kernel"] for call in answer["calls"]}

    def _publish(self, root, name, tier, function):
        pin = f"user/acts/{name}@1"
        with scellis.Workspace(root) as workspace:
            digest = workspace.lock().entities[pin].digest
            assert (tiers := workspace.publish().tiers)[pin] == tier, tiers
        shutil.rmtree(root)
        self._functions[pin] = function
        self.acknowledged[pin] = digest
        return pin

    def _any(self):
        return self._dice.choice(list(self.acknowledged))

    def _ask(self, path, body=None):
        answer = self._pool.request("POST" if body else "GET", self.url + path, json=body)
        assert answer.status == 200, f"{path}: {answer.status} {answer.data[:300]}"
        return answer.data


def holdings(server):
    """What a server and the largest of each kind of its workers hold, by (kind, measure)."""
    held = Counter()
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.Error, IndexError):  # It has just ended.
            name = "server" if process is server else process.cmdline()[-1].removeprefix("scellis.")
            if name.startswith("-"):  # A fork that is about to become a worker.
                continue
            held[name, "processes"] += 1
            held |= {
                (name, "MiB"): process.memory_info().rss / MIB,
                (name, "files"): process.num_fds(),
                (name, "threads"): process.num_threads(),
            }  # which keeps the larger of each
    return held


def levels(samples):
    """After the warm-up, each holding's median over each of four equal periods."""
    warm, found = samples[int(len(samples) * WARM_UP) :], defaultdict(list)
    for period in np.array_split(np.array(warm, object), 4):
        for key in sorted({key for sample in warm for key in sample}):
            found[key].append(statistics.median(sample[key] for sample in period))
    return found


def grown(samples):
    """The holdings whose last level is further above their first than GROWTH allows."""

    def allowed(measure, first):
        amount, share = GROWTH[measure]
        return first + amount + share * first

    return [key for key, each in levels(samples).items() if each[-1] > allowed(key[1], each[0])]
