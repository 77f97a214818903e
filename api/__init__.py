"""Scellis: a content-addressed registry and lockfile resolver for GPU kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scellis.engine.resident import DeviceTensor
    from scellis.entities.errors import ScellisError
    from scellis.running.selection import current_device, device, device_count
    from scellis.running.streams import Event, Stream
    from scellis.workspace import Workspace

__all__ = [
    "DeviceTensor",
    "Event",
    "ScellisError",
    "Stream",
    "Workspace",
    "current_device",
    "device",
    "device_count",
]

_HOMES = {
    "DeviceTensor": "scellis.engine.resident",
    "ScellisError": "scellis.entities.errors",
    "Workspace": "scellis.workspace",
    **dict.fromkeys(("current_device", "device", "device_count"), "scellis.running.selection"),
    **dict.fromkeys(("Event", "Stream"), "scellis.running.streams"),
}


def __getattr__(name: str) -> Any:
    if name == "torch":
        return import_module("scellis.torch")
    if name not in _HOMES:
        raise AttributeError(f"module 'scellis' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
