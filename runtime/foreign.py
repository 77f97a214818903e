"""Other libraries' tensors as NumPy arrays, by `__array__` or by DLPack."""

import ctypes
from typing import Any

import numpy as np

from scellis.entities.errors import ScellisError
from scellis.runtime.tensors import Array

_UNREADABLE = (TypeError, ValueError, RuntimeError, BufferError, AttributeError)

# From dlpack.h: the host's device type, two type codes, and where each kind of capsule holds the
# code. A DLTensor has it after a pointer, a device and a rank; the versioned header comes first.
_CPU, _UINT, _BFLOAT = 1, 1, 4
_POINTER = ctypes.sizeof(ctypes.c_void_p)
_CODE_AT = {b"dltensor": _POINTER + 12, b"dltensor_versioned": 3 * _POINTER + 28}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def from_foreign(value: Any, what: str) -> Array:
    """bfloat16 comes as float64, which stands for whichever float a signature takes."""
    try:
        array = _read(value)
    except _UNREADABLE as error:
        raise ScellisError.of("input", f"{what} can't be read as an array: {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name == "bfloat16":
        return array.astype(np.float64)
    if array.dtype.kind not in "biuf" or hasattr(value, "mask"):
        kind = "a masked array" if hasattr(value, "mask") else f"an array of {array.dtype}"
        raise ScellisError.of("input", f"{what} must hold real numbers, but is {kind}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _read(value: Any) -> Array:
    if hasattr(value, "resolve_neg"):  # PyTorch may keep a sign apart, and DLPack drops it.
        value = value.resolve_neg()
    if hasattr(value, "__array__"):
        try:
            return np.asarray(value)
        except _UNREADABLE:
            if not hasattr(value, "__dlpack__"):
                raise
    array = np.from_dlpack(export := _Export(value))
    if not export.is_bfloat:
        return array
    return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32).astype(np.float64)


class _Export:
    """A tensor as NumPy can take it: on the host, and with bfloat16 passed off as uint16."""

    is_bfloat = False

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0

    def __dlpack__(self, **options: Any) -> Any:
        if self._tensor.__dlpack_device__()[0] != _CPU:
            options["dl_device"] = (_CPU, 0)
        capsule = self._tensor.__dlpack__(**options)
        if (name := _capsule_name(capsule)) in _CODE_AT:
            at = _capsule_pointer(capsule, name) + _CODE_AT[name]
            code_and_bits = (ctypes.c_uint8 * 2).from_address(at)
            if list(code_and_bits) == [_BFLOAT, 16]:
                code_and_bits[0], self.is_bfloat = _UINT, True
        return capsule
