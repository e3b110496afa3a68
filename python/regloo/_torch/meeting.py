"""How the members of a new group meet through torch's store."""

from __future__ import annotations

import socket
import time
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch.distributed as dist
from torch._C._distributed_c10d import FileStore, PrefixStore, Store

from .._errors import Error
from .._library import core

_LONGEST_PAUSE = 0.05
_MIXED_INTERVAL = 0.5
_MIXED_KEY = "regloo-mixed"


class Origin(NamedTuple):
    """Where a group's ranks come from."""

    members: Sequence[int] = ()
    """In the group that it is made from. Empty for the default group, and if they are unknown."""
    launched: bool = False
    """Whether `members`, or else its own ranks, are those of the default group."""
    address: str = ""
    interface: str = ""

    @staticmethod
    def of_group(global_ranks: Sequence[int]) -> Origin:
        """A group without ranks is the default one, unless there is one already."""
        return Origin(global_ranks, bool(global_ranks) or not dist.is_initialized())


class Keys:
    """Torch's store as the library needs it. It outlives restarts, so keys are used again."""

    def __init__(self, store: Store, rank: int, size: int, as_gloo: bool) -> None:
        self._store = store
        self._rank = rank
        self._neighbours = {(rank + 1) % size, (rank - 1) % size} if as_gloo else set()
        self._pause = 1e-4
        self._next_look = time.monotonic() + _MIXED_INTERVAL

    def replace(self, key: str, data: bytes) -> None:
        self._store.set(key, data)  # type: ignore[arg-type]

    def remove_if(self, key: str, data: bytes) -> None:
        """The key is only emptied: `get` would block if it vanished after `check`."""
        self._store.compare_set(key, data, b"")  # type: ignore[arg-type]

    def peek(self, key: str, patience: int) -> bytes:
        """It polls, as TCPStore logs a warning for every wait that runs out."""
        deadline = time.monotonic() + patience / 1000
        while True:
            self._look_for_gloo()
            value = self._store.get(key) if self._store.check([key]) else b""
            if value or time.monotonic() >= deadline:
                return value
            time.sleep(self._pause)
            self._pause = min(self._pause * 1.25, _LONGEST_PAUSE)

    def _look_for_gloo(self) -> None:
        """A rank of the real gloo posts its address under "0/" and its rank."""
        if not self._neighbours or time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _MIXED_INTERVAL
        other = next((rank for rank in self._neighbours if self._store.check([f"0/{rank}"])), None)
        if other is not None:
            self._store.set(_MIXED_KEY, str(other))
        if self._store.check([_MIXED_KEY]):
            raise Error(
                f"Only some ranks have switched from gloo to regloo: rank {self._rank} "
                f"({socket.gethostname()}) has, but rank {self._store.get(_MIXED_KEY).decode()} "
                "has not. Install regloo on every host, and set REGLOO_REPLACE_GLOO alike for all "
                "ranks."
            )


def _no_world() -> core.Context | None:
    return None


_world: Callable[[], core.Context | None] = _no_world


def _parent_of(origin: Origin, rank: int) -> core.Context | None:
    world, members = _world(), origin.members
    if not (world and origin.launched and members):
        return None
    return world if members[rank] == world.rank and max(members) < world.size else None


def _file_of(store: Store) -> str | None:
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    return store.path if isinstance(store, FileStore) else None  # type: ignore[attr-defined]


def meet(
    name: str, store: Store, rank: int, size: int, timeout: int, origin: Origin
) -> core.Context:
    """Collective among the members alone."""
    global _world
    if path := _file_of(store):
        core.make_private(path, rank)  # A rank's record has its key, and the file never forgets it.
    # With a run id, the library does not take the launcher's word that all ranks are on this host.
    options = core.ConnectOptions(rank, size, "", "", timeout, "" if origin.launched else "own")
    keys, parent = Keys(store, rank, size, name == "gloo"), _parent_of(origin, rank)
    try:
        context = core.meet(keys, options, parent, origin.address, origin.interface)
    except Error as error:
        if origin.launched and origin.members:
            error.args = (f"{error} {core.advise_on_members(origin.members)}",)
        raise
    if origin.members:
        core.require_same_members(context, origin.members)
    elif origin.launched:
        _world = weakref.ref(context)
    return context
