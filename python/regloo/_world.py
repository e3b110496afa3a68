"""Groups of ranks, for programs without torch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._arrays import ArrayCalls
from ._library import core
from ._objects import ObjectCalls
from ._options import OP_NUMBERS, Time, milliseconds
from ._watching import Stats, stats_of

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class World(ObjectCalls):
    """One rank's part in a group. All ranks make the same collective calls in the same order.

    Calls release the GIL. Ctrl-C ends the wait for a call, but not the call.
    """

    __module__ = "regloo"

    def __init__(self, context: core.Context) -> None:
        super().__init__(context)
        # The commonest call gets there without a frame of Python, unless it has keywords.
        vars(self)["allreduce"] = core.bind_allreduce(
            context, ArrayCalls(context).allreduce, OP_NUMBERS
        )

    def __repr__(self) -> str:
        return f"<regloo.World: rank {self.rank} of {self.size}>"

    def __enter__(self) -> World:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    @property
    def timeout(self) -> float:
        """The seconds for which a call may go without progress."""
        return self._context.timeout() / 1000 or math.inf

    @timeout.setter
    def timeout(self, time: Time) -> None:
        if time is None:
            raise TypeError("The timeout is None, but must be a time. math.inf waits for ever.")
        self._context.set_timeout(milliseconds(time))

    @property
    def parent_ranks(self) -> list[int]:
        """The rank that each member had in the group that this one was made from, or -1."""
        return self._context.parent_ranks

    def link_to(self, rank: int) -> str:
        """The transport that reaches a rank, such as "shm" or "tcp"."""
        return self._context.link_to(rank)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
        """A NumPy array that the ranks of this host use where it lies. The call is local."""
        import numpy

        like = numpy.broadcast_to(numpy.empty((), dtype), shape)
        if like.dtype.hasobject:
            raise TypeError("Python objects cannot be kept in shared memory.")
        memory = core.Memory(self._context, max(like.nbytes, 1), None)
        return numpy.ndarray(like.shape, like.dtype, memory)

    def split(self, color: int | None, key: int = 0) -> World | None:
        """Collective. Ranks of one colour form a group, ordered by key and then by rank."""
        part = self._context.split(-1 if color is None else color, key)
        return World(part) if part else None

    def shrink(self) -> World:
        """Collective among the ranks that are still there. Returns the group of those alone."""
        return World(self._context.shrink())

    def grow(self, newcomers: int | None = None) -> World:
        """Collective. Takes in so many processes that call `join`, or those that are waiting.

        Returns the larger group, or this one if nobody was waiting.
        """
        grown = self._context.grow(newcomers)
        return World(grown) if grown else self

    def stats(self) -> Stats:
        """Calls, bytes and waiting time so far."""
        return stats_of(self._context)

    def abort(self, reason: str = "") -> None:
        """Fails the group at once, on all ranks."""
        self._context.abort(reason)

    def close(self) -> None:
        """Local. Calls in flight and later ones fail, as do other ranks' that need this one."""
        self._context.close()


def connect(
    *,
    rank: int | None = None,
    size: int | None = None,
    store: str = "",
    transport: str = "",
    timeout: Time | None = None,
    run_id: str = "",
) -> World:
    """Joins the ranks that were started together by `regloo run`, torchrun, mpirun or srun.

    What is left out comes from the environment. `store` is a URL.
    """
    rank, size = -1 if rank is None else rank, -1 if size is None else size
    options = core.ConnectOptions(rank, size, store, transport, milliseconds(timeout), run_id)
    return World(core.connect(options))


def join(
    *, store: str = "", transport: str = "", timeout: Time | None = None, run_id: str = ""
) -> World:
    """Waits until a running job takes this process in with `World.grow`."""
    options = core.ConnectOptions(-1, -1, store, transport, milliseconds(timeout), run_id)
    return World(core.join(options))
