"""How a worker, which can read no file, asks its supervisor for weights and for rows of data."""

from scellis.runtime.host import Listed
from scellis.runtime.tensors import Array
from scellis.runtime.workers.serving import ask


class AsksForData:
    """This part of a `Host` is answered by `engine.stored`."""

    def weights(self, model: str) -> list[Listed]:
        return [
            Listed(name, dtype, tuple(shape), file)
            for name, dtype, shape, file in ask("weights", model)
        ]

    def elements(self, model: str, name: str, start: int, count: int) -> Array:
        part: Array = ask("elements", (model, name, start, count))
        return part

    def length(self, dataset: str, split: str) -> int:
        return int(ask("splits", (dataset, split)))

    def rows(self, dataset: str, split: str, column: str, indices: Array) -> Array:
        part: Array = ask("rows", (dataset, split, column, indices))
        return part
