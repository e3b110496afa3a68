"""Collectives and messages on Python objects, which travel pickled."""

from __future__ import annotations

import itertools
import operator
import pickle
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from ._arrays import ArrayCalls
from ._library import core
from ._options import ObjectOptions
from ._work import Received, Work

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
_Receive = tuple[Any, Work[Received]]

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
            raise ValueError(
                f"Rank {rank} could not pickle what it was to send. Its own error says why."
            )


def _for_messages(options: ObjectOptions) -> ObjectOptions:
    return {**options, "tag": operator.index(options.get("tag", 0)) | _OBJECT_TAGS}


class ObjectCalls(ArrayCalls):
    """Unpickling can run any code, so these calls trust every rank."""

    def __init__(self, context: core.Context) -> None:
        super().__init__(context)
        self._interrupted: dict[tuple[int | None, int], _Receive] = {}

    def _each(self, values: Sequence[T] | None) -> Sequence[T]:
        if values is None or len(values) != self.size:
            raise ValueError(f"The call needs a list of one object for each of {self.size} ranks.")
        return values

    @contextmanager
    def _in_two_calls(self) -> Iterator[None]:
        """The sizes go first. The others would wait in vain for a rank that stopped after those."""
        try:
            yield
        except KeyboardInterrupt:
            self._context.abort("Ctrl-C interrupted a collective of objects, which cannot go on")
            raise

    def _sizes_of(self, value: object, options: ObjectOptions) -> tuple[bytes, Sequence[int]]:
        parts, error = _pickled(lambda: [value])
        sizes = array("q", bytes(8 * self.size))
        self.allgather(array("q", [len(parts[0]) if parts else -1]), sizes, **options)
        _check(sizes, error, range(self.size))
        return parts[0], sizes

    def broadcast_object(self, value: T, root: int = 0, **options: Unpack[ObjectOptions]) -> T:
        """Returns the root's value. That of the others is ignored."""
        parts, error = _pickled(lambda: [value] if self.rank == root else [])
        with self._in_two_calls():
            size = self.broadcast(array("q", [len(parts[0]) if parts else -1]), root, **options)
            _check(size, error, [root])
            data = self.broadcast(parts[0] if parts else bytearray(size[0]), root, **options)
        return value if parts else pickle.loads(data)

    def allgather_object(self, value: T, **options: Unpack[ObjectOptions]) -> list[T]:
        """Returns the values of all ranks."""
        with self._in_two_calls():
            own, sizes = self._sizes_of(value, options)
            data = bytearray(sum(sizes))
            self.allgatherv(memoryview(own), sizes, memoryview(data), **options)
        return _unpickled(data, sizes)

    def gather_object(
        self, value: T, root: int = 0, **options: Unpack[ObjectOptions]
    ) -> list[T] | None:
        """The same on the root. The others get None."""
        with self._in_two_calls():
            own, sizes = self._sizes_of(value, options)
            data = bytearray(sum(sizes) if self.rank == root else 0)
            self.gatherv(memoryview(own), sizes, root, memoryview(data), **options)
        return _unpickled(data, sizes) if self.rank == root else None

    def _exchange(
        self, values: Callable[[], Sequence[T]], options: ObjectOptions
    ) -> tuple[bytearray, Sequence[int]]:
        parts, error = _pickled(values)
        sent = array("q", map(len, parts) if parts else [-1 if error else 0] * self.size)
        with self._in_two_calls():
            sizes = self.alltoall(sent, array("q", sent), **options)
            _check(sizes, error, range(self.size))
            data = bytearray(sum(sizes))
            self.alltoallv(memoryview(b"".join(parts)), sent, sizes, memoryview(data), **options)
        return data, sizes

    def scatter_object(
        self, values: Sequence[T] | None, root: int = 0, **options: Unpack[ObjectOptions]
    ) -> T:
        """Returns this rank's entry of the root's list. That of the others is ignored."""
        if not 0 <= root < self.size:
            raise ValueError(f"The root is {root}, but must be from 0 to {self.size - 1}.")
        data, _ = self._exchange(lambda: self._each(values) if self.rank == root else [], options)
        value: T = pickle.loads(data)
        return value

    def alltoall_object(self, values: Sequence[T], **options: Unpack[ObjectOptions]) -> list[T]:
        """Sends each rank its entry, and returns what each sent."""
        return _unpickled(*self._exchange(lambda: self._each(values), options))

    def send_object(self, value: object, to: int, **options: Unpack[ObjectOptions]) -> None:
        """Two threads must not send to one rank with one tag at once."""
        options = _for_messages(options)
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        size = self.send_async(array("q", [len(data)]), to, **options)
        self.send(data, to, **options)
        size.wait()

    def recv_object(self, source: int | None = None, **options: Unpack[ObjectOptions]) -> Any:
        """Returns the next object from that rank, or from any. After Ctrl-C, call it again."""
        options = _for_messages(options)
        key = source, options["tag"]
        if key in self._interrupted:
            buffer, work = self._interrupted.pop(key)
        else:
            buffer, work = self._post(array("q", [0]), source, options)
        try:
            sender = work.wait().rank
            if isinstance(buffer, array):
                buffer, work = self._post(bytearray(buffer[0]), sender, options)
                work.wait()
        except KeyboardInterrupt:
            self._interrupted[key] = buffer, work
            raise
        return pickle.loads(buffer)

    def _post(self, buffer: Any, source: int | None, options: ObjectOptions) -> _Receive:
        return buffer, self.recv_async(buffer, source, **options)
