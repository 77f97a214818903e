"""Scellis: a content-addressed registry and lockfile resolver for GPU kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scellis.entities.errors import ScellisError
    from scellis.workspace import Workspace

__all__ = ["ScellisError", "Workspace"]

_HOMES = {"ScellisError": "scellis.entities.errors", "Workspace": "scellis.workspace"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scellis' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
