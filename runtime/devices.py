"""The adapters of this machine, as the caller's process sees them: without loading a driver."""

import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.runtime.process import Worker

REFERENCE = "reference"
ADAPTER_HINT = (
    "install your GPU's Vulkan driver, or a software one "
    "(Debian and Ubuntu: apt install mesa-vulkan-drivers; conda-forge: mesa-lavapipe)"
)


class Profile(Struct, frozen=True):
    """What a proof holds for. Two adapters can share a name, so the rest counts too."""

    backend: str
    adapter: str
    driver: str
    features: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Hex digits that differ whenever the profile does."""
        return digest_of(msgspec.json.encode(self)).removeprefix("sha256:")[:32]

    @property
    def name(self) -> str:
        """What `--device` takes, such as `vulkan-llvmpipe-3fa2`."""
        words = re.findall(r"[a-z0-9]+", re.sub(r"\(.*?\)", "", self.adapter).lower())
        return "-".join([self.backend, *words, self.key[:4]])


def run_worker() -> Worker:
    return Worker("scellis.runtime.worker")


def list_profiles(worker: Worker | None = None) -> list[Profile]:
    """The adapters, best first. A driver that crashes or hangs counts as none."""
    asked = worker or run_worker()
    try:
        return msgspec.convert(asked.call("profiles", seconds=60, memory=4096 * MIB), list[Profile])
    except ScellisError:
        return []
    finally:
        if worker is None:
            asked.close()


def choose_device(name: str, worker: Worker | None = None) -> Profile | None:
    """The adapter that `--device` names. None stands for the NumPy oracle."""
    return None if name == REFERENCE else _pick(name, list_profiles(worker))


def _pick(name: str, profiles: Sequence[Profile]) -> Profile | None:
    if name == "webgpu" and not profiles:
        raise ScellisError.of("failed", "this machine has no WebGPU adapter", ADAPTER_HINT)
    if name in ("auto", "webgpu"):
        return next(iter(profiles), None)
    for profile in profiles:
        if f"{profile.name}-".startswith(f"{name}-"):
            return profile
    choices = ", ".join(["auto", "webgpu", REFERENCE, *(profile.name for profile in profiles)])
    raise ScellisError.of("input", f"there is no device {name!r}", f"choose one of: {choices}")
