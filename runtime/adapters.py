"""How a worker loads a back end, and opens one of its adapters."""

from collections.abc import Callable, Iterable
from functools import cache

import msgspec

from scellis.entities.errors import ScellisError
from scellis.runtime.devices import Profile
from scellis.runtime.gpu import Adapter, Gpu
from scellis.runtime.plugins import build_of, entry_point

_MOST_BYTES = 2**32  # Indices are u32.
_LEAST_BINDING = 1024  # One workgroup of the shader that moves axes.
_ALIGNMENTS = [2**power for power in range(9)]  # WebGPU allows at most 256.


@cache
def adapters(plugin: str | None = None) -> dict[Profile, Adapter]:
    """The adapters of a plug-in, or of wgpu, by profile and best first."""
    declare: Callable[[], Iterable[Adapter]]
    entry = entry_point(plugin) if plugin else None
    build = build_of(entry) if entry else None
    found: dict[Profile, Adapter] = {}
    try:
        if entry:
            declare = entry.load()
        else:
            from scellis.runtime.webgpu.device import adapters as declare
        for each in declare():
            found.setdefault(_profile(each, plugin or each.api, build), each)
    except Exception as error:
        raise ScellisError.of("failed", _told(error)) from None
    return found


@cache
def open_device(profile: Profile) -> Gpu:
    adapter = adapters(profile.backend if profile.plugin else None).get(profile)
    if adapter is None:
        raise ScellisError.of(
            "failed", f"the device {profile.name} is gone", "see `scellis devices`"
        )
    try:
        return adapter.open(profile.limits)
    except Exception as error:
        message = f"the device {profile.name} doesn't open: {_told(error)}"
        raise ScellisError.of("failed", message, "choose another from `scellis devices`") from None


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:600]


def _profile(adapter: Adapter, backend: str, plugin: str | None) -> Profile:
    workgroups, binding, buffer, alignment = adapter.limits
    if workgroups < 1 or min(binding, buffer) < _LEAST_BINDING or alignment not in _ALIGNMENTS:
        raise ValueError(f"no kernel can run within {adapter.limits}")
    sizes = (min(size, _MOST_BYTES) // 4 * 4 for size in (binding, buffer))
    declared = {
        "backend": backend,
        "adapter": adapter.name,
        "driver": adapter.driver,
        "features": tuple(adapter.features),
        "dtypes": sorted(adapter.dtypes),
        "limits": (workgroups, *sizes, alignment),
        "plugin": plugin,
    }
    return msgspec.convert(declared, Profile)
