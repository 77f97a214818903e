"""Gives an op's outputs their data-dependent sizes, from the masks that it computed with them."""

from collections.abc import Mapping

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.sized import sized_dims
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import list_name
from scellis.runtime.tensors import Tensor


def trimmed(op: Op, binding: Binding, at_bound: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`op` is as declared. A mask is read at once, since later calls are planned from the size."""
    outputs = {}
    for port in op.outputs:
        tensor = at_bound[port.name]
        for position, dim in sized_dims(op, port).items():
            assert port.shape and dim.name
            later = map(list_name, port.shape[position + 1 :])
            after = sum(len(binding.lists.get(name, ())) if name else 1 for name in later)
            kept = np.compress(at_bound[dim.name].on_host(), tensor.on_host(), -1 - after)
            tensor = Tensor.of(kept, tensor.dtype)
        outputs[port.name] = tensor
    return outputs
