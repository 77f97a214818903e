"""The worker's side of `process.Worker`: answer calls, and ask the supervisor for things."""

import gc
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NoReturn

import msgspec

from scellis.entities.errors import Problem, ScellisError
from scellis.runtime.workers.window import VARIABLE, slots_of
from scellis.runtime.workers.wire import Channel

Handler = Callable[[Any], Any]


@cache
def _channel() -> Channel:
    reader, writer = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)  # What a driver prints must not land in a message.
    window = os.environ.pop(VARIABLE, None)
    return Channel(reader, writer, slots_of(int(window) if window else None))


def serve(handlers: Mapping[str, Handler]) -> NoReturn:
    """Answer calls until the supervisor hangs up. A struct in a payload arrives as a dict."""
    channel = _channel()
    gc.freeze()  # What the imports made is never garbage, so no collection need walk it.
    gc.enable()
    while True:
        try:
            method, payload = channel.receive()
        except EOFError:
            os._exit(0)
        channel.signal()  # From here on, the call may have had effects.
        try:
            channel.send("done", handlers[method](payload))
        except ScellisError as error:
            channel.send("refused", error.problems)
        except MemoryError:
            channel.send("refused", [Problem("limit", "the worker ran out of memory")])
        del payload  # An idle worker keeps no caller's tensors.


def ask(callback: str, payload: object = None) -> Any:
    """From inside a handler, call one of the `callbacks` that the supervisor passed."""
    _channel().send("ask", (callback, payload))
    kind, answer = _channel().receive()
    if kind == "refused":
        raise refusal(answer)
    return answer


def refusal(problems: object) -> ScellisError:
    return ScellisError(*msgspec.convert(problems, list[Problem]))


def lost_tensor() -> ScellisError:
    message = "a device tensor was lost with its worker, which crashed, was stopped or was closed"
    return ScellisError.of("failed", message, "make it again from your own copy")
