"""A caller's request for gradients, as the worker is sent it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from scellis.entities.errors import ScellisError
from scellis.entities.schema.model_records import WEIGHT_PREFIX
from scellis.entities.schema.records import Runnable
from scellis.entities.schema.signature import FLOATS, Port


class Backward(NamedTuple):
    grad_out: Any = None  # for several outputs, a mapping; None stands for ones
    wrt: Sequence[str] | None = None  # by default, every float input
    with_outputs: bool = False  # the same pass gives each output too, under its `value_key`

    def checked(self, record: Runnable, inputs: Mapping[str, Any]) -> "Backward":
        """`inputs` are converted already."""
        floats = [port.name for port in record.inputs if _is_float(port, inputs.get(port.name))]
        floats += [x for x in inputs if x.startswith(WEIGHT_PREFIX) and _holds_floats(inputs[x])]
        wrt = [self.wrt] if isinstance(self.wrt, str) else self.wrt
        hint = f"its float inputs in this call are: {', '.join(floats) or 'none'}"
        for name in wrt or ():
            if name not in floats:
                raise ScellisError.of(
                    "input", f"{record.pin} has no gradient by {name!r:.70}", hint
                )
        if not (wanted := floats if wrt is None else list(wrt)):
            raise ScellisError.of("input", f"no gradient of {record.pin} is asked for", hint)
        seed = self.grad_out
        if isinstance(seed, Mapping):
            seed = {str(name): _seed(each) for name, each in seed.items()}
        elif seed is not None:
            seed = _seed(seed)
        return self._replace(grad_out=seed, wrt=wanted)


def _is_float(port: Port, value: Any) -> bool:
    return bool(port.dtypes & FLOATS) and _holds_floats(value)


def _holds_floats(value: Any) -> bool:
    return value is not None and value.dtype.kind == "f"


def _seed(value: Any) -> Any:
    """It takes its output's dtype once that is known."""
    import numpy as np

    from scellis.runtime.foreign import from_foreign, is_array
    from scellis.runtime.values import numbers

    array = from_foreign(value, "grad_out") if is_array(value) else value
    is_native = isinstance(array, np.ndarray) and array.dtype in (
        np.float16,
        np.float32,
        np.float64,
    )
    return array if is_native else numbers(array, "grad_out").astype(np.float64)
