import ctypes

import numpy as np
import pytest

from scellis.runtime.foreign import from_foreign

from support.authoring import refusal

X = np.arange(-12, 12, dtype=np.float32).reshape(4, 6) / 4


class Exporter:
    """Speaks DLPack alone."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    ]


class Versioned(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    ]


class Bfloat(Exporter):
    """Gives the upper halves of float32s, under the type code of bfloat16."""

    def __init__(self, array, versioned):
        self._array, self._versioned = (array.view(np.uint32) >> 16).astype(np.uint16).T, versioned

    def __dlpack__(self, **_):
        capsule = self._array.__dlpack__(max_version=(1, 0) if self._versioned else None)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        if self._versioned:
            Versioned.from_address(pointer(capsule, b"dltensor_versioned")).tensor.code = 4
        else:
            DLTensor.from_address(pointer(capsule, b"dltensor")).code = 4
        return capsule


@pytest.mark.parametrize("kind", [Exporter, OldExporter])
@pytest.mark.parametrize("array", [X, X.T, X[::2, 1::3], X.astype(np.float64), np.array(X[0, 0])])
def test_any_layout_is_read(plain, kind, array):
    want = np.asarray(-array, np.float32)
    np.testing.assert_array_equal(plain.load("neg")(kind(array)), want, strict=True)


@pytest.mark.parametrize("versioned", [False, True])
def test_bfloat16_is_widened(plain, versioned):
    np.testing.assert_array_equal(plain.load("neg")(Bfloat(X, versioned)), -X.T, strict=True)


def test_grad_out_may_be_foreign_too(plain):
    gradients = plain.load("mul").vjp({"a": X.T, "b": 2}, Bfloat(X, True), wrt=["a"])
    np.testing.assert_array_equal(gradients["a"], 2 * X.T)


@pytest.mark.parametrize("array", [X.astype(complex), X.astype(object)])
def test_what_holds_no_real_numbers_is_refused(plain, array):
    assert refusal(plain.load("neg"), Exporter(array))[0].code == "input"


class Negated(Exporter):
    """As a PyTorch tensor with the negative bit, which its capsule doesn't show."""

    def resolve_neg(self):
        return Exporter(-self._array)


def test_a_sign_that_is_kept_apart_is_applied():
    np.testing.assert_array_equal(from_foreign(Negated(X), "x"), -X)
