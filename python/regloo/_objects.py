"""Collectives and messages on Python objects, which travel pickled."""

import itertools
import pickle
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ._arrays import ArrayCalls

T = TypeVar("T")

# Keeps their messages apart from those of arrays.
_OBJECT_TAGS = 1 << 63


def _pickled(values: Callable[[], Sequence[object]]) -> tuple[list[bytes], Exception | None]:
    """A rank that cannot pickle must still take part, or the others would wait for it."""
    try:
        return [pickle.dumps(value, pickle.HIGHEST_PROTOCOL) for value in values()], None
    except Exception as error:
        return [], error


def _unpickled(data: bytearray, sizes: Sequence[int]) -> list[Any]:
    view, ends = memoryview(data), itertools.accumulate(sizes)
    return [pickle.loads(view[end - size : end]) for size, end in zip(sizes, ends, strict=True)]


def _check(sizes: Sequence[int], error: Exception | None, ranks: Sequence[int]) -> None:
    """A negative size is how a rank tells of its error."""
    if error is not None:
        raise error
    for size, rank in zip(sizes, ranks, strict=True):
        if size < 0:
            raise ValueError(f"Rank {rank} could not pickle its object. Its own error says why.")


class ObjectCalls(ArrayCalls):
    """Unpickling can run any code, so these calls trust every rank."""

    def _each(self, values: Sequence[T] | None) -> Sequence[T]:
        if values is None or len(values) != self.size:
            raise ValueError(f"The call needs a list of one object for each of {self.size} ranks.")
        return values

    def _sizes_of(self, value: object) -> tuple[bytes, Sequence[int]]:
        parts, error = _pickled(lambda: [value])
        sizes = array("q", bytes(8 * self.size))
        self.allgather(array("q", [len(parts[0]) if parts else -1]), sizes)
        _check(sizes, error, range(self.size))
        return parts[0], sizes

    def broadcast_object(self, value: T, root: int = 0) -> T:
        """Returns the root's value. That of the others is ignored."""
        parts, error = _pickled(lambda: [value] if self.rank == root else [])
        size = self.broadcast(array("q", [len(parts[0]) if parts else -1]), root)
        _check(size, error, [root])
        data = self.broadcast(parts[0] if parts else bytearray(size[0]), root)
        return value if parts else pickle.loads(data)

    def allgather_object(self, value: T) -> list[T]:
        """Returns the values of all ranks."""
        own, sizes = self._sizes_of(value)
        data = bytearray(sum(sizes))
        self.allgatherv(memoryview(own), sizes, memoryview(data))
        return _unpickled(data, sizes)

    def gather_object(self, value: T, root: int = 0) -> list[T] | None:
        """The same on the root. The others get None."""
        own, sizes = self._sizes_of(value)
        data = bytearray(sum(sizes) if self.rank == root else 0)
        self.gatherv(memoryview(own), sizes, root, memoryview(data))
        return _unpickled(data, sizes) if self.rank == root else None

    def _exchange(self, values: Callable[[], Sequence[T]]) -> tuple[bytearray, Sequence[int]]:
        parts, error = _pickled(values)
        sent = array("q", map(len, parts) if parts else [-1 if error else 0] * self.size)
        sizes = self.alltoall(sent, array("q", sent))
        _check(sizes, error, range(self.size))
        data = bytearray(sum(sizes))
        self.alltoallv(memoryview(b"".join(parts)), sent, sizes, memoryview(data))
        return data, sizes

    def scatter_object(self, values: Sequence[T] | None, root: int = 0) -> T:
        """Returns this rank's entry of the root's list. That of the others is ignored."""
        if not 0 <= root < self.size:
            raise ValueError(f"The root is {root}, but must be from 0 to {self.size - 1}.")
        data, _ = self._exchange(lambda: self._each(values) if self.rank == root else [])
        value: T = pickle.loads(data)
        return value

    def alltoall_object(self, values: Sequence[T]) -> list[T]:
        """Sends each rank its entry, and returns what each sent."""
        return _unpickled(*self._exchange(lambda: self._each(values)))

    def send_object(self, value: object, to: int, *, tag: int = 0) -> None:
        """Two threads must not send to one rank with one tag at once."""
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        size = self.send_async(array("q", [len(data)]), to, tag=tag | _OBJECT_TAGS)
        self.send(data, to, tag=tag | _OBJECT_TAGS)
        size.wait()

    def recv_object(self, source: int | None = None, *, tag: int = 0) -> Any:
        """Returns the next object from that rank, or from any."""
        size = array("q", [0])
        sender = self.recv(size, source, tag=tag | _OBJECT_TAGS).rank
        data = bytearray(size[0])
        self.recv(data, sender, tag=tag | _OBJECT_TAGS)
        return pickle.loads(data)
