"""The supervisor's side of weights and datasets: it verifies files, and reads for a worker."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from scellis.engine.budgets import Budget, longer
from scellis.engine.paged import PagedFile, page_states
from scellis.entities.blobs import open_blob
from scellis.entities.errors import ScellisError
from scellis.entities.schema.model_records import Dataset, Model
from scellis.entities.tensor_headers import ENCODINGS, Entry, read_header
from scellis.resolver.closure import Closure

if TYPE_CHECKING:
    from scellis.engine.stored_tensors import StoredTensor

DATA_CALLBACKS = ("weights", "splits")  # They verify whole files, which no run's time pays for.
_KEPT = 4096
_WIDENING = 2  # A bfloat16 becomes a float32.


class _Verified(NamedTuple):
    states: list[Any]
    header: dict[str, Entry]


class _Sizes(NamedTuple):
    weights: dict[str, int]  # by digest
    rows: int


class StoredFiles:
    """It remembers by digest, so a file is verified once however many closures hold it."""

    def __init__(self) -> None:
        self._verified: dict[str, _Verified] = {}
        self._sizes: dict[str, _Sizes] = {}
        self._loaded: dict[str, int] = {}  # the weights that the worker may hold from earlier runs

    def allow(self, budget: Budget, closure: Closure, pins: Iterable[str]) -> Budget:
        """The budget, with room for the weights and the datasets that `pins` can reach."""
        total = 0
        for pin in pins:
            if (digest := closure.nodes[pin].entity.digest) not in self._sizes:
                _remember(self._sizes, digest, _sizes_under(closure, pin))
            weights, rows = self._sizes[digest]
            self._loaded |= weights
            total += sum(weights.values()) + rows
        memory = budget.memory + _WIDENING * sum(self._loaded.values())
        return longer(budget._replace(memory=memory), total)

    def weights(self, closure: Closure, pin: str) -> dict[str, "StoredTensor"]:
        from scellis.engine.stored_tensors import StoredTensor

        model = closure.nodes[pin].entity.record
        assert isinstance(model, Model)
        return {
            name: StoredTensor(file, name, entry, ENCODINGS[entry.encoding].dtypes[0])
            for file, header in self._opened(closure, pin, model.shards)
            for name, entry in header.items()
        }

    def columns(self, closure: Closure, pin: str, split: str) -> dict[str, list["StoredTensor"]]:
        """Each column of a split, as its part in each shard."""
        from scellis.engine.stored_tensors import StoredTensor
        from scellis.entities.roles.model_checks import column_mismatches

        dataset = closure.nodes[pin].entity.record
        assert isinstance(dataset, Dataset)
        columns: dict[str, list[StoredTensor]] = {port.name: [] for port in dataset.outputs}
        for file, header in self._opened(closure, pin, dataset.shards_of(split)):
            for mismatch in column_mismatches(dataset, header):
                raise ScellisError.of("record", f"{file.name} {mismatch}")
            for port in dataset.outputs:
                (dtype,) = port.dtypes
                columns[port.name].append(StoredTensor(file, port.name, header[port.name], dtype))
        return columns

    def callbacks(self, closure: Closure) -> dict[str, Callable[[Any], Any]]:
        """What `runtime.stored.AsksForData` asks for."""
        return _Answers(self, closure).by_name()

    def _opened(
        self, closure: Closure, pin: str, shards: Iterable[tuple[object, str]]
    ) -> Iterator[tuple[PagedFile, dict[str, Entry]]]:
        for _, name in shards:
            blob = open_blob(closure.read, closure.nodes[pin].entity.files[name])
            what = f"{name} of {pin}"
            if blob.digest not in self._verified:
                file = PagedFile(what, blob, page_states(blob))
                _remember(self._verified, blob.digest, _Verified(file.states, _header(file)))
            states, header = self._verified[blob.digest]
            yield PagedFile(what, blob, states), header


class _Answers:
    """For one run, which looks up each model and each split once."""

    def __init__(self, files: StoredFiles, closure: Closure) -> None:
        self._files, self._closure = files, closure
        self._weights: dict[str, dict[str, StoredTensor]] = {}
        self._columns: dict[tuple[str, str], dict[str, list[StoredTensor]]] = {}

    def by_name(self) -> dict[str, Callable[[Any], Any]]:
        return {
            "weights": self._listing,
            "elements": lambda request: self._elements(*request),
            "splits": lambda request: self._length(*request),
            "rows": lambda request: self._rows(*request),
        }

    def _listing(self, pin: str) -> Any:
        tensors = self._of_model(pin).values()
        return [(each.name, each.dtype, each.shape, each.file.blob.digest) for each in tensors]

    def _elements(self, pin: str, name: str, start: int, count: int) -> Any:
        return self._of_model(pin)[name].elements(start, count)

    def _length(self, pin: str, split: str) -> int:
        shards, *_ = self._of_split(pin, split).values()
        return sum(shard.shape[0] for shard in shards)

    def _rows(self, pin: str, split: str, column: str, indices: Any) -> Any:
        from scellis.engine.stored_tensors import rows_across

        return rows_across(self._of_split(pin, split)[column], indices)

    def _of_model(self, pin: str) -> dict[str, "StoredTensor"]:
        if pin not in self._weights:
            self._weights[pin] = self._files.weights(self._closure, pin)
        return self._weights[pin]

    def _of_split(self, pin: str, split: str) -> dict[str, list["StoredTensor"]]:
        if (pin, split) not in self._columns:
            self._columns[pin, split] = self._files.columns(self._closure, pin, split)
        return self._columns[pin, split]


def _header(file: PagedFile) -> dict[str, Entry]:
    try:
        return read_header(file.read, file.blob.size)
    except ValueError as error:
        raise ScellisError.of("record", f"{file.name} can't be read: {error}") from None


def _sizes_under(closure: Closure, root: str) -> _Sizes:
    weights: dict[str, int] = {}
    rows: dict[str, int] = {}
    for pin in closure.reachable([root]):
        entity = closure.nodes[pin].entity
        if isinstance(entity.record, Model | Dataset):
            sizes = weights if isinstance(entity.record, Model) else rows
            for _, name in entity.record.shards:
                sizes[entity.files[name]] = open_blob(closure.read, entity.files[name]).size
    return _Sizes(weights, sum(rows.values()))


def _remember(known: dict[str, Any], digest: str, value: object) -> None:
    if len(known) >= _KEPT:
        del known[next(iter(known))]
    known[digest] = value
