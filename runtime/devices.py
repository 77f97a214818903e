"""The adapters of this machine, as the caller's process sees them: without loading a driver."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
from msgspec import Struct

from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import DType
from scellis.runtime.plugins import BUILT_IN, installed
from scellis.runtime.workers.process import Worker

REFERENCE = "reference"
ADAPTER_HINT = (
    "install your GPU's Vulkan driver, or a software one "
    "(Debian and Ubuntu: apt install mesa-vulkan-drivers; conda-forge: mesa-lavapipe)"
)
PLAIN_DTYPES: tuple[DType, ...] = ("bool", "f32", "i32", "u32")


class Limits(NamedTuple):
    """The defaults are the least that WebGPU allows."""

    workgroups: int = 65535  # along each dimension of one dispatch
    binding: int = 128 * MIB
    buffer: int = 256 * MIB
    alignment: int = 256  # of a binding's offset


class Profile(Struct, frozen=True):
    """What a proof holds for. Two adapters can share a name, so the rest counts too."""

    backend: str
    adapter: str
    driver: str
    features: tuple[str, ...] = ()
    dtypes: tuple[DType, ...] = PLAIN_DTYPES
    limits: Limits = Limits()
    plugin: str | None = None  # the build of the package that brings the back end

    @property
    def key(self) -> str:
        """Hex digits that differ whenever the profile does."""
        return digest_of(msgspec.json.encode(self)).removeprefix("sha256:")[:32]

    @property
    def name(self) -> str:
        """What `--device` takes, such as `vulkan-llvmpipe-3fa2`."""
        words = re.findall(r"[a-z0-9]+", re.sub(r"\(.*?\)", "", self.adapter).lower())
        return "-".join([self.backend, *words, self.key[:4]])

    def lacks(self, op: Op, dtype: DType) -> set[DType]:
        """The dtypes that a kernel of the op needs at `dtype`, and that aren't declared."""
        fixed = (port.dtypes for port in (*op.inputs, *op.outputs) if len(port.dtypes) == 1)
        return {dtype}.union(*fixed).difference(self.dtypes)


class Survey(NamedTuple):
    profiles: list[Profile]
    faults: list[str]  # for each back end that raised, crashed or hung


class Choice(NamedTuple):
    profile: Profile | None  # None stands for the NumPy oracle
    note: str | None = None  # why `auto` came to that


def run_worker() -> Worker:
    return Worker("scellis.runtime.worker")


def survey() -> Survey:
    """Every device: wgpu's, best first, then the plug-ins'. Each back end has its own worker."""
    with ThreadPoolExecutor() as threads:
        parts = list(threads.map(_ask, [None, *installed()]))
    return Survey(
        [profile for part in parts for profile in part.profiles],
        [fault for part in parts for fault in part.faults],
    )


def list_profiles() -> list[Profile]:
    """The adapters that may be used without being named, best first: never a plug-in's."""
    return _ask(None).profiles


def choose_device(name: str) -> Profile | None:
    return choose(name).profile


def choose(name: str, worker: Worker | None = None) -> Choice:
    """The adapter that `--device` names. Only the back end that the name belongs to is loaded."""
    if name == REFERENCE:
        return Choice(None)
    word = name.partition("-")[0]
    plugin = word if word not in BUILT_IN and word in installed() else None
    profiles, faults = _ask(plugin, worker)
    for profile in profiles:
        if name in ("auto", "webgpu") or f"{profile.name}-".startswith(f"{name}-"):
            return Choice(profile)
    if name == "auto" and faults:
        return Choice(None, f"{faults[0]}; the NumPy reference ran instead")
    if name == "auto":
        absent = "there is no WebGPU adapter, so the NumPy reference ran"
        return Choice(None, f"{absent}; to get one, {ADAPTER_HINT}")
    if faults and (plugin or word in BUILT_IN):
        raise ScellisError.of("failed", faults[0], "mend it, or choose from `scellis devices`")
    if name == "webgpu":
        raise ScellisError.of("failed", "this machine has no WebGPU adapter", ADAPTER_HINT)
    choices = ["auto", "webgpu", REFERENCE, *(each.name for each in profiles), *installed()]
    hint = f"choose one of: {', '.join(choices)}"
    raise ScellisError.of("input", f"there is no device {name!r}", hint)


def _ask(plugin: str | None, worker: Worker | None = None) -> Survey:
    asked = worker or run_worker()
    try:
        found = asked.call("profiles", plugin, seconds=60, memory=4096 * MIB)
        return Survey(msgspec.convert(found, list[Profile]), [])
    except ScellisError as error:
        culprit = f"the back end {plugin!r}" if plugin else "a WebGPU driver"
        return Survey(
            [], [f"{culprit} failed while listing its devices: {error.problems[0].message}"]
        )
    finally:
        if worker is None:
            asked.close()
