"""Messages between a worker and its supervisor, over a pair of pipes.

A message is its length (8 bytes, little-endian), its MessagePack, then the raw bytes of each array
in it. In the MessagePack an array is an extension that holds only its dtype and shape, so tensors
are never copied into the message, and nothing that arrives can run code.
"""

import math
import sys
from typing import IO, Any

from msgspec import msgpack

_ARRAY = 1
_NUMBER_KINDS = "biuf"


class Oversized(Exception):
    """A message is larger than its reader allows."""


class Channel:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer
        self._encoder = msgpack.Encoder(enc_hook=self._set_aside)
        self._decoder = msgpack.Decoder(ext_hook=self._make_room)
        self._arrays: list[Any] = []
        self._allowance = 0

    def send(self, *message: object) -> None:
        self._arrays = []
        body = self._encoder.encode(message)
        self._writer.write(len(body).to_bytes(8, "little") + body)
        while self._arrays:
            self._writer.write(_bytes_of(self._arrays.pop(0)))
        self._writer.flush()

    def receive(self, limit: int = sys.maxsize) -> Any:
        """The next message. EOFError when the other side is gone."""
        self._arrays, self._allowance = [], limit
        size = int.from_bytes(self._fill(bytearray(8)), "little")
        self._spend(size)
        message = self._decoder.decode(self._fill(bytearray(size)))
        while self._arrays:
            self._fill(_bytes_of(self._arrays.pop(0)))
        return message

    def _fill(self, buffer: Any) -> Any:
        if self._reader.readinto(buffer) != len(buffer):  # type: ignore[attr-defined]
            raise EOFError
        return buffer

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise Oversized

    def _set_aside(self, value: Any) -> Any:
        import numpy as np

        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise NotImplementedError(f"a {type(value).__name__} can't be sent")
        self._arrays.append(np.asarray(value, order="C"))
        return msgpack.Ext(_ARRAY, msgpack.encode((value.dtype.str, value.shape)))

    def _make_room(self, _code: int, data: memoryview) -> Any:
        import numpy as np

        name, shape = msgpack.decode(data, type=tuple[str, tuple[int, ...]])
        dtype = np.dtype(name)
        if dtype.kind not in _NUMBER_KINDS:
            raise ValueError(f"an array of {dtype} can't be received")
        self._spend(math.prod(shape) * dtype.itemsize)
        self._arrays.append(np.empty(shape, dtype))
        return self._arrays[-1]


def _bytes_of(array: Any) -> Any:
    return array.reshape(-1).view("u1").data
