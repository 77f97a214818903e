"""How NumPy holds each dtype."""

from typing import Any

import numpy as np

from scellis.entities.schema.signature import DType

NUMPY_DTYPES: dict[DType, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "i32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "bool": np.dtype(np.bool_),
}
