"""Messages between a worker and its supervisor, over a pair of pipes.

A message is its length (8 bytes, little-endian), its MessagePack, then the raw bytes of each array
in it. In the MessagePack an array is an extension that holds only its dtype and shape, so tensors
are never copied into the message, and nothing that arrives can run code.

Where there is a window of shared memory, the large arrays go through that instead, last: a byte in
the pipe says that a slot is full, and a byte back that it may be filled again.
"""

import math
import sys
from collections.abc import Sequence
from itertools import cycle
from typing import IO, Any

from msgspec import msgpack

from scellis.entities.digests import restore_floats

_ARRAY = 1
_LARGE = 1 << 16  # what a pipe holds
_NUMBER_KINDS = "biuf"
_LAYOUT = msgpack.Decoder(tuple[str, tuple[int, ...]])  # an array's dtype and shape


class Oversized(Exception):
    """A message is larger than its reader allows."""


class Channel:
    """The streams have no buffers, so a fork inherits neither a lock nor bytes to flush."""

    def __init__(
        self, reader: IO[bytes], writer: IO[bytes], slots: Sequence[memoryview] = ()
    ) -> None:
        self._reader, self._writer, self._slots = reader, writer, slots
        self._encoder = msgpack.Encoder(enc_hook=self._set_aside)
        self._decoder = msgpack.Decoder(ext_hook=self._make_room)
        self._arrays: list[Any] = []
        self._allowance = 0

    def send(self, *message: object) -> None:
        self._arrays = []
        try:
            body = self._encoder.encode(message)
        except OverflowError:  # Walking every message for such an int would be slow.
            self._arrays = []
            body = self._encoder.encode(restore_floats(message))
        small, large = self._by_size()
        self._write(b"".join([len(body).to_bytes(8, "little"), body, *small]))
        if large and self._slots:
            self._send_shared(large)
        else:
            for each in large:
                self._write(each)

    def receive(self, limit: int = sys.maxsize) -> Any:
        """The next message. EOFError when the other side is gone."""
        self._arrays, self._allowance = [], limit
        size = int.from_bytes(self._fill(bytearray(8)), "little")
        self._spend(size)
        message = self._decoder.decode(self._fill(bytearray(size)))
        small, large = self._by_size()
        for each in small if self._slots else small + large:
            self._fill(each)
        if large and self._slots:
            self._receive_shared(large)
        return message

    def signal(self) -> None:
        self._write(b".")

    def wait_for_signal(self) -> None:
        if not self._reader.read(1):
            raise EOFError

    def _by_size(self) -> tuple[list[memoryview], list[memoryview]]:
        views, self._arrays = [_bytes_of(each) for each in self._arrays], []
        small = [each for each in views if len(each) < _LARGE]
        return small, [each for each in views if len(each) >= _LARGE]

    def _send_shared(self, views: list[memoryview]) -> None:
        for index, (piece, slot) in enumerate(self._pieces(views)):
            if index >= len(self._slots):
                self.wait_for_signal()
            slot[:] = piece
            self.signal()

    def _receive_shared(self, views: list[memoryview]) -> None:
        pieces = self._pieces(views)
        for index, (piece, slot) in enumerate(pieces):
            self.wait_for_signal()
            piece[:] = slot
            if index + len(self._slots) < len(pieces):
                self.signal()

    def _pieces(self, views: list[memoryview]) -> list[tuple[memoryview, memoryview]]:
        """Each piece, with the part of the window that it passes through."""
        size = len(self._slots[0])
        pieces = (view[at : at + size] for view in views for at in range(0, len(view), size))
        return [(piece, slot[: len(piece)]) for piece, slot in zip(pieces, cycle(self._slots))]

    def _write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._writer.write(rest) :]
        except OSError as error:  # On Windows a broken pipe is EINVAL.
            raise BrokenPipeError from error

    def _fill(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while rest:
            if not (count := self._reader.readinto(rest)):  # type: ignore[attr-defined]
                raise EOFError
            rest = rest[count:]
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

        name, shape = _LAYOUT.decode(data)
        dtype = np.dtype(name)
        if dtype.kind not in _NUMBER_KINDS:
            raise ValueError(f"an array of {dtype} can't be received")
        self._spend(math.prod(shape) * dtype.itemsize)
        self._arrays.append(np.empty(shape, dtype))
        return self._arrays[-1]


def _bytes_of(array: Any) -> Any:
    return array.reshape(-1).view("u1").data
