"""The tensors that a worker keeps between runs, under the keys that its supervisor chose."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from scellis.runtime.tensors import Array, Cell, Tensor
from scellis.runtime.workers.serving import lost_tensor

if TYPE_CHECKING:
    from scellis.runtime.gpu import Gpu

_kept: dict[str, Tensor] = {}


def keep(tensors: Mapping[str, Tensor], gpu: "Gpu | None") -> None:
    """Compute them now, so that this run's limits pay for them and no later failure drops them."""
    cells = [_settled(tensor, gpu) for tensor in tensors.values()]
    if gpu and (buffers := [cell.buffer for cell in cells if cell.buffer is not None]):
        gpu.read(buffers[-1], 4)
    for (key, tensor), cell in zip(tensors.items(), cells, strict=True):
        _kept[key] = Tensor(tensor.dtype, tensor.shape, cell)


def _settled(tensor: Tensor, gpu: "Gpu | None") -> Cell:
    if gpu is None or 0 in tensor.shape:
        return Cell(tensor.on_host())
    return Cell(buffer=tensor.on_device(gpu), gpu=gpu)


def kept(key: str) -> Tensor:
    """It has a cell of its own, so a copy that a run reads to the host ends with that run."""
    if (tensor := _kept.get(key)) is None:
        raise lost_tensor()
    cell = tensor.cell
    own = Cell(cell.array, cell.buffer, cell.gpu, ends=cell.ends)
    return Tensor(tensor.dtype, tensor.shape, own)


def fetch(key: str) -> Array:
    return kept(key).on_host()


def free(keys: Iterable[str]) -> None:
    for key in keys:
        _kept.pop(key, None)
