"""Steps, epochs and rounds. Parameters and the optimizer's state stay on the device."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from math import isfinite, isnan

import numpy as np

from scellis.entities.errors import ScellisError
from scellis.entities.progress import Advance, task
from scellis.runtime.tensors import Array
from scellis.training.graphs import RATE, ROWS, Graphs, grad_key, param_key, state_key
from scellis.training.stages import Stages, Values
from scellis.training.weights import first_state

MAX_STEPS = 2**24  # f32 counts exactly up to here.
_DIVERGED = "lower `lr`, or look for NaN and huge values in the data"

Arrays = dict[str, Array]


@dataclass
class _Client:
    name: str  # as an error says it
    rows: Array
    state: Values
    total: int  # of its steps
    done: int = 0
    steps: Counter[str] = field(default_factory=Counter)  # of each parameter

    @property
    def step(self) -> str:
        return f"step {self.done + 1} of {self.total}{self.name}"


class Loop:
    """`first` has the parameters at the start, and `frozen` what each step takes unchanged."""

    def __init__(
        self,
        graphs: Graphs,
        stages: Stages,
        first: Arrays,
        frozen: Values,
        random: np.random.Generator,
    ) -> None:
        self._graphs, self._stages, self._frozen, self._random = graphs, stages, frozen, random
        self._recipe, self._first = graphs.recipe, first
        self._objective = stages.differentiating(graphs.objective(), list(map(param_key, first)))
        self._update = cache(lambda names: stages.running(graphs.update(names), keep=True))
        self.stepped: set[str] = set()  # the parameters that have had a gradient
        self.losses: list[float] = []  # of each step, in the order in which they were taken

    def run(self, examples: int, count: int) -> Arrays:
        """The parameters after training over `count` clients."""
        params, clients = self._first, self._clients(examples, count)
        with task(f"Training {self._recipe.name}", sum(x.total for x in clients)) as advance:
            if count > 1:
                return self._rounds(params, clients, advance)
            held = self._held(params)
            for _ in range(self._recipe.epochs):
                held = self._epoch(held, clients[0], advance)
            return self._finite(self._fetched(held))

    def _clients(self, examples: int, count: int) -> list[_Client]:
        recipe = self._recipe
        shuffled = count > 1 and recipe.partition == "shuffled"
        rows = self._random.permutation(examples) if shuffled else np.arange(examples)
        zeros = first_state(self._graphs.parts["optimizer"], self._first)
        state = self._stages.hold({state_key(*key): each for key, each in zeros.items()})
        clients = []
        for index, share in enumerate(np.array_split(rows.astype(np.int32), count)):
            if (total := recipe.epochs * -(-len(share) // recipe.batch_size)) > MAX_STEPS:
                message = f"{recipe.pin} would take {total:,} steps; the limit is {MAX_STEPS:,}"
                raise ScellisError.of("limit", message, "lower `epochs`, or raise `batch_size`")
            clients.append(_Client(f" of client {index + 1}" * (count > 1), share, state, total))
        return clients

    def _rounds(self, params: Arrays, clients: list[_Client], advance: Advance) -> Arrays:
        aggregate = self._stages.running(self._graphs.aggregate())
        counts = np.array([len(each.rows) for each in clients], np.float32)
        for _ in range(self._recipe.epochs):
            start = self._held(params)
            ends = [self._fetched(self._epoch(start, each, advance)) for each in clients]
            combined = {}
            for name, param in params.items():
                with np.errstate(all="ignore"):
                    updates = np.stack([(end[name] - param).ravel() for end in ends])
                    update = aggregate({"updates": updates, "counts": counts})["update"]
                    combined[name] = param + self._shaped_as(param, update)
            params = self._finite(combined)
        return params

    def _shaped_as(self, param: Array, update: Array) -> Array:
        if update.size != param.size:
            pin = self._graphs.parts["aggregation"].record.pin
            message = f"{pin} gave {update.size} values for updates of {param.size}"
            raise ScellisError.of("failed", message, "give its output the shape of one row")
        return update.reshape(param.shape)

    def _epoch(self, params: Values, client: _Client, advance: Advance) -> Values:
        rows, size = self._random.permutation(client.rows), self._recipe.batch_size
        for start in range(0, len(rows), size):
            params = self._step(params, client, rows[start : start + size])
            advance(1)
        return params

    def _step(self, params: Values, client: _Client, rows: Array) -> Values:
        loss, gradients = self._objective({ROWS: rows} | params | self._frozen)
        if not isfinite(loss):
            message = f"the loss of {self._recipe.pin} is {_spelled(loss)} at {client.step}"
            raise ScellisError.of("failed", message, _DIVERGED)
        self.losses.append(loss)
        # As in PyTorch, a tensor that the loss doesn't depend on is not stepped, and can't decay.
        # So each counts its own steps, which Adam's correction needs.
        by_step: dict[int, list[str]] = {}
        for name in (name for name in self._first if param_key(name) in gradients):
            client.steps[name] += 1
            by_step.setdefault(client.steps[name], []).append(name)
        for step, reached in by_step.items():
            # As tensors, these can change at each step under the same plans and proofs.
            clock = {
                "lr": self._recipe.lr,
                "step": step,
                "done": client.done,
                "total": client.total,
            }
            inputs: Values = {name: np.array(each, np.float32) for name, each in clock.items()}
            inputs |= {grad_key(name): gradients[param_key(name)] for name in reached}
            renewed = self._update(tuple(reached))(inputs | params | client.state)
            if RATE in renewed:
                self._check_rate(np.asarray(renewed.pop(RATE)).item(), client)
            params = {key: renewed.pop(key, each) for key, each in params.items()}
            client.state = client.state | renewed
            self.stepped.update(reached)
        client.done += 1
        return params

    def _check_rate(self, rate: float, client: _Client) -> None:
        if not isfinite(rate) or rate < 0:
            pin = self._graphs.parts["scheduler"].record.pin
            message = f"{pin} gave the learning rate {rate:g} at {client.step}"
            raise ScellisError.of("failed", message, "a rate must be finite, and 0 or more")

    def _held(self, params: Arrays) -> Values:
        return self._stages.hold({param_key(name): each for name, each in params.items()})

    def _fetched(self, held: Values) -> Arrays:
        return {name: held[param_key(name)].numpy() for name in self._first}

    def _finite(self, params: Mapping[str, Array]) -> Arrays:
        for name, param in params.items():
            if not np.isfinite(param).all():
                message = f"training {self._recipe.pin} left NaN or an infinity in {name!r:.80}"
                raise ScellisError.of("failed", message, _DIVERGED)
        return dict(params)


def _spelled(loss: float) -> str:
    return "NaN" if isnan(loss) else "infinite"
