"""Collectives and messages on arrays."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ._codes import (
    ALLGATHER,
    ALLGATHERV,
    ALLREDUCE,
    ALLTOALL,
    ALLTOALLV,
    ANY_SOURCE,
    BARRIER,
    BROADCAST,
    GATHER,
    GATHERV,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTERV,
    SCATTER,
)
from ._library import core
from ._options import OP_NUMBERS, CallOptions, MessageOptions, Op, settings
from ._work import Received, Work

if TYPE_CHECKING:
    from typing_extensions import Unpack

A = TypeVar("A")
"""A NumPy array, or anything else with DLPack or the buffer protocol."""


def _shape(array: Any) -> tuple[int, ...]:
    return tuple(getattr(array, "shape", ()))


def _total(counts: Sequence[int]) -> int:
    """NumPy would add small integers in their own type."""
    return sum(map(int, counts))


def _like(array: Any, shape: int | tuple[int, ...]) -> Any:
    """An empty array of the same library, dtype and device."""
    shape = shape if isinstance(shape, tuple) else (shape,)
    if hasattr(array, "new_empty"):
        return array.new_empty(shape)
    numpy = sys.modules.get("numpy")
    if numpy is None or not hasattr(array, "__array_function__"):
        raise TypeError(
            f"regloo cannot make an output like a {type(array).__name__}. Pass a NumPy array, or "
            "another array and its `out`. For other values there are methods like allgather_object."
        )
    return numpy.empty_like(array, shape=shape, order="C")


class ArrayCalls:
    """Each call returns its output, and has a form ending in `_async` that returns a Work.

    Arrays may have any strides, and count in row-major order. One that is left out is made.
    """

    def __init__(self, context: core.Context) -> None:
        self.rank = context.rank
        self.size = context.size
        self._context = context
        self._call = core.bind_collective(context)

    def _issue(
        self,
        kind: int,
        source: object,
        out: object,
        options: CallOptions,
        *,
        op: int = 0,
        root: int = 0,
        counts: Sequence[int] | None = None,
        receive_counts: Sequence[int] | None = None,
        blocking: bool = True,
    ) -> Any:
        chosen = settings(**options) if options else None
        return self._call(kind, source, out, op, root, counts, receive_counts, chosen, blocking)

    def _stacked(self, array: Any) -> Any:
        return _like(array, (self.size, *_shape(array)))

    def _part(self, array: Any) -> Any:
        rows, *rest = _shape(array) or (1 if hasattr(array, "shape") else 0,)
        if rows % self.size != 0:
            raise ValueError(
                f"reduce_scatter cannot divide {rows} rows equally among {self.size} ranks. "
                "Use reduce_scatterv."
            )
        return _like(array, (rows // self.size, *rest))

    def allreduce(
        self, array: A, op: Op = "sum", *, out: A | None = None, **options: Unpack[CallOptions]
    ) -> A:
        """Combines the arrays of all ranks, in place unless there is `out`."""
        out = array if out is None else out
        self._issue(ALLREDUCE, array, out, options, op=OP_NUMBERS[op])
        return out

    def allreduce_async(
        self, array: A, op: Op = "sum", *, out: A | None = None, **options: Unpack[CallOptions]
    ) -> Work[A]:
        out = array if out is None else out
        pending = self._issue(ALLREDUCE, array, out, options, op=OP_NUMBERS[op], blocking=False)
        return Work(pending, lambda: out)

    def reduce(
        self,
        array: A,
        root: int = 0,
        op: Op = "sum",
        *,
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> A:
        """The same, for the root alone. The others keep their array, and get it back."""
        out = array if out is None or self.rank != root else out
        self._issue(
            REDUCE, array, out if self.rank == root else None, options, op=OP_NUMBERS[op], root=root
        )
        return out

    def reduce_async(
        self,
        array: A,
        root: int = 0,
        op: Op = "sum",
        *,
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> Work[A]:
        out = array if out is None or self.rank != root else out
        pending = self._issue(
            REDUCE,
            array,
            out if self.rank == root else None,
            options,
            op=OP_NUMBERS[op],
            root=root,
            blocking=False,
        )
        return Work(pending, lambda: out)

    def broadcast(self, array: A, root: int = 0, **options: Unpack[CallOptions]) -> A:
        """Replaces the array with the root's."""
        self._issue(
            BROADCAST,
            array if self.rank == root else None,
            None if self.rank == root else array,
            options,
            root=root,
        )
        return array

    def broadcast_async(self, array: A, root: int = 0, **options: Unpack[CallOptions]) -> Work[A]:
        pending = self._issue(
            BROADCAST,
            array if self.rank == root else None,
            None if self.rank == root else array,
            options,
            root=root,
            blocking=False,
        )
        return Work(pending, lambda: array)

    def allgather(self, array: A, out: A | None = None, **options: Unpack[CallOptions]) -> A:
        """Gives all ranks the arrays of all, along a new first axis."""
        out = self._stacked(array) if out is None else out
        self._issue(ALLGATHER, array, out, options)
        return out

    def allgather_async(
        self, array: A, out: A | None = None, **options: Unpack[CallOptions]
    ) -> Work[A]:
        out = self._stacked(array) if out is None else out
        pending = self._issue(ALLGATHER, array, out, options, blocking=False)
        return Work(pending, lambda: out)

    def allgatherv(
        self, array: A, counts: Sequence[int], out: A | None = None, **options: Unpack[CallOptions]
    ) -> A:
        """Joins arrays of so many elements on each rank into a flat one."""
        out = _like(array, _total(counts)) if out is None else out
        self._issue(ALLGATHERV, array, out, options, counts=counts)
        return out

    def allgatherv_async(
        self, array: A, counts: Sequence[int], out: A | None = None, **options: Unpack[CallOptions]
    ) -> Work[A]:
        out = _like(array, _total(counts)) if out is None else out
        pending = self._issue(ALLGATHERV, array, out, options, counts=counts, blocking=False)
        return Work(pending, lambda: out)

    def gather(
        self, array: A, root: int = 0, out: A | None = None, **options: Unpack[CallOptions]
    ) -> A | None:
        """As `allgather`, for the root alone. The others get None."""
        out = None if self.rank != root else self._stacked(array) if out is None else out
        self._issue(GATHER, array, out, options, root=root)
        return out

    def gather_async(
        self, array: A, root: int = 0, out: A | None = None, **options: Unpack[CallOptions]
    ) -> Work[A | None]:
        out = None if self.rank != root else self._stacked(array) if out is None else out
        pending = self._issue(GATHER, array, out, options, root=root, blocking=False)
        return Work(pending, lambda: out)

    def gatherv(
        self,
        array: A,
        counts: Sequence[int] = (),
        root: int = 0,
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> A | None:
        """As `allgatherv`, for the root alone, which alone needs the counts."""
        out = None if self.rank != root else _like(array, _total(counts)) if out is None else out
        self._issue(GATHERV, array, out, options, root=root, counts=counts)
        return out

    def gatherv_async(
        self,
        array: A,
        counts: Sequence[int] = (),
        root: int = 0,
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> Work[A | None]:
        out = None if self.rank != root else _like(array, _total(counts)) if out is None else out
        pending = self._issue(
            GATHERV, array, out, options, root=root, counts=counts, blocking=False
        )
        return Work(pending, lambda: out)

    def scatter(self, array: A | None, out: A, root: int = 0, **options: Unpack[CallOptions]) -> A:
        """Gives each rank its block of the root's array. The others pass None as theirs."""
        self._issue(SCATTER, array if self.rank == root else None, out, options, root=root)
        return out

    def scatter_async(
        self, array: A | None, out: A, root: int = 0, **options: Unpack[CallOptions]
    ) -> Work[A]:
        pending = self._issue(
            SCATTER, array if self.rank == root else None, out, options, root=root, blocking=False
        )
        return Work(pending, lambda: out)

    def reduce_scatter(
        self, array: A, op: Op = "sum", *, out: A | None = None, **options: Unpack[CallOptions]
    ) -> A:
        """Combines the arrays, and gives each rank its equal part of the first axis."""
        out = self._part(array) if out is None else out
        self._issue(REDUCE_SCATTER, array, out, options, op=OP_NUMBERS[op])
        return out

    def reduce_scatter_async(
        self, array: A, op: Op = "sum", *, out: A | None = None, **options: Unpack[CallOptions]
    ) -> Work[A]:
        out = self._part(array) if out is None else out
        pending = self._issue(
            REDUCE_SCATTER, array, out, options, op=OP_NUMBERS[op], blocking=False
        )
        return Work(pending, lambda: out)

    def reduce_scatterv(
        self,
        array: A,
        counts: Sequence[int],
        op: Op = "sum",
        *,
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> A:
        """The same, with so many elements for each rank."""
        out = _like(array, _total(counts[self.rank : self.rank + 1])) if out is None else out
        self._issue(REDUCE_SCATTERV, array, out, options, op=OP_NUMBERS[op], counts=counts)
        return out

    def reduce_scatterv_async(
        self,
        array: A,
        counts: Sequence[int],
        op: Op = "sum",
        *,
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> Work[A]:
        out = _like(array, _total(counts[self.rank : self.rank + 1])) if out is None else out
        pending = self._issue(
            REDUCE_SCATTERV, array, out, options, op=OP_NUMBERS[op], counts=counts, blocking=False
        )
        return Work(pending, lambda: out)

    def alltoall(self, array: A, out: A | None = None, **options: Unpack[CallOptions]) -> A:
        """Sends each rank its equal block, and returns the blocks that they sent."""
        out = _like(array, _shape(array)) if out is None else out
        self._issue(ALLTOALL, array, out, options)
        return out

    def alltoall_async(
        self, array: A, out: A | None = None, **options: Unpack[CallOptions]
    ) -> Work[A]:
        out = _like(array, _shape(array)) if out is None else out
        pending = self._issue(ALLTOALL, array, out, options, blocking=False)
        return Work(pending, lambda: out)

    def alltoallv(
        self,
        array: A,
        send_counts: Sequence[int],
        receive_counts: Sequence[int],
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> A:
        """The same, with so many elements to and from each rank."""
        out = _like(array, _total(receive_counts)) if out is None else out
        self._issue(
            ALLTOALLV, array, out, options, counts=send_counts, receive_counts=receive_counts
        )
        return out

    def alltoallv_async(
        self,
        array: A,
        send_counts: Sequence[int],
        receive_counts: Sequence[int],
        out: A | None = None,
        **options: Unpack[CallOptions],
    ) -> Work[A]:
        out = _like(array, _total(receive_counts)) if out is None else out
        pending = self._issue(
            ALLTOALLV,
            array,
            out,
            options,
            counts=send_counts,
            receive_counts=receive_counts,
            blocking=False,
        )
        return Work(pending, lambda: out)

    def barrier(self, **options: Unpack[CallOptions]) -> None:
        """Returns once all ranks have called it."""
        self._issue(BARRIER, None, None, options)

    def barrier_async(self, **options: Unpack[CallOptions]) -> Work[None]:
        pending = self._issue(BARRIER, None, None, options, blocking=False)
        return Work(pending, lambda: None)

    def send(self, array: object, to: int, **options: Unpack[MessageOptions]) -> None:
        """Messages match by rank and tag, in order. A send may wait for its receive."""
        work = self.send_async(array, to, **options)
        if not options.get("queued"):
            work.wait()

    def send_async(self, array: object, to: int, **options: Unpack[MessageOptions]) -> Work[None]:
        pending = core.message(self._context, True, array, to, settings(**options))
        return Work(pending, lambda: None)

    def recv(
        self, array: object, source: int | None = None, **options: Unpack[MessageOptions]
    ) -> Received:
        """Receives from that rank, or from any. The message may be shorter than the array."""
        if options.get("queued"):
            raise ValueError("recv tells of its sender, and so cannot be queued. Use recv_async.")
        return self.recv_async(array, source, **options).wait()

    def recv_async(
        self, array: object, source: int | None = None, **options: Unpack[MessageOptions]
    ) -> Work[Received]:
        rank = ANY_SOURCE if source is None else source
        pending = core.message(self._context, False, array, rank, settings(**options))
        return Work(pending, lambda: Received(*pending.received()))
