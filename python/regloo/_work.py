"""Calls in flight."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from ._library import core
from ._options import Time, milliseconds

T_co = TypeVar("T_co", covariant=True)


class Received(NamedTuple):
    """The sender of a message, and its size."""

    rank: int
    nbytes: int


class Work(Generic[T_co]):
    """A call in flight. Its arrays belong to the library until it has finished.

    Dropping it does not cancel the call.
    """

    __slots__ = ("_pending", "_result")

    def __init__(self, pending: core.Pending, result: Callable[[], T_co]) -> None:
        self._pending = pending
        self._result = result

    def wait(self, timeout: Time | None = None) -> T_co:
        """Returns what the blocking form does. After a TimeoutError or Ctrl-C the call goes on."""
        patience = (milliseconds(timeout) or -1) if timeout or timeout is None else 0
        if not self._pending.wait(patience):
            raise TimeoutError(f"The call is still in flight after {patience} ms. It goes on.")
        return self._result()

    def test(self) -> bool:
        """Tells, without blocking, whether the call has finished. Raises if it has failed."""
        return self._pending.wait(0)

    def then(self, callback: Callable[[Work[T_co]], object]) -> None:
        """Calls `callback` with this work, on another thread, once it has finished or failed."""
        self._pending.then(lambda: callback(self))
