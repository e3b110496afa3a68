"""One rank's part in a process group: how it begins, changes and ends."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Collection
from typing import TYPE_CHECKING, TypeVar

import torch
from torch._C._distributed_c10d import HashStore, PrefixStore, Store

from .._errors import Error
from .._library import core
from . import memory
from .errors import translating
from .meeting import Origin, meet
from .streams import CapturedMessages, QueuedWork, is_capturing

if TYPE_CHECKING:
    from .job import Job

Self = TypeVar("Self", bound="Membership")

# Long enough for what is merely under way. A group is also destroyed after an error, when a
# collective may never finish.
_SHUTDOWN_PATIENCE = 2000


class Membership:
    """Times are in milliseconds. `name` is "regloo", or "gloo" when it stands in for that."""

    def __init__(
        self,
        name: str,
        store: Store,
        rank: int,
        size: int,
        timeout: int,
        origin: Origin,
        *,
        queued: bool = False,
        connects: bool = True,
    ) -> None:
        """Unless it `connects`, it has no use until it is reconfigured."""
        self.name = name
        self.rank = rank
        self.size = size
        self.timeout = timeout
        self.queued = queued
        self.coalesced: list[Job] | None = None
        self.queued_work = QueuedWork()
        self.captured_messages = CapturedMessages()
        self._store = store
        self._origin = origin
        self._buffers = core.BufferCache()
        self._handle = f"{socket.gethostname()}:{secrets.token_hex(8)}"
        with translating():
            if connects:
                self._adopt(meet(name, store, rank, size, timeout, origin))
            else:
                self._adopt(meet(name, HashStore(), 0, 1, timeout, Origin()))
                self.native.abort(
                    "the group was made with enable_reconfigure, so call reconfigure first"
                )

    def _adopt(self, context: core.Context) -> None:
        self.context = context
        self.native = core.Group(context)
        self.short_cut = core.ShortCut(self.native)

    def set_timeout(self, timeout: int) -> None:
        with translating():
            self.native.set_timeout(timeout)
        self.timeout = timeout

    def has_failed(self) -> bool:
        return self.native.failed

    def abort(self) -> None:
        with translating():
            self.native.abort("")

    def shutdown(self) -> None:
        try:
            if self.queued:
                self.queued_work.wait_for(_SHUTDOWN_PATIENCE / 1000)
            self.native.close(_SHUTDOWN_PATIENCE)
            self._buffers.close()
        except Error:
            return  # A forked child has nothing to close.

    def split(
        self: Self, store: Store, ranks: list[int], timeout: int, queued: bool
    ) -> Self | None:
        if self.rank not in ranks:
            return None
        own = self._origin
        members = [own.members[rank] for rank in ranks] if own.launched and own.members else ranks
        origin = own._replace(members=members)
        return type(self)(
            self.name, store, ranks.index(self.rank), len(ranks), timeout, origin, queued=queued
        )

    def merge(self: Self, store: Store, rank: int, size: int, timeout: int, queued: bool) -> Self:
        origin = self._origin._replace(members=(), launched=False)
        return type(self)(self.name, store, rank, size, timeout, origin, queued=queued)

    def shrink(self: Self, excluded: list[int], timeout: int, queued: bool) -> Self:
        """Only the ranks that stay call it, so those that go may be alive or not."""
        ranks = [rank for rank in range(self.size) if rank not in excluded]
        store = PrefixStore("shrunk", self._store)
        if (group := self.split(store, ranks, timeout, queued)) is None:
            raise ValueError(f"Rank {self.rank} cannot exclude itself. It just does not call.")
        return group

    def handle(self) -> str:
        return self._handle

    def reconfigure(self, uuid: int, handles: Collection[str], timeout: int) -> tuple[int, int]:
        """Meets those members in place of the present ones, and returns the new rank and size."""
        members = sorted(handles) if isinstance(handles, set) else list(handles)
        if members.count(self._handle) != 1 or len(set(members)) != len(members):
            raise ValueError(
                f"reconfigure on rank {self.rank} ({socket.gethostname()}) needs the handle of "
                "each member once, this rank's among them."
            )
        store = PrefixStore(f"reconfigured/{uuid}", self._store)
        origin = self._origin._replace(members=(), launched=False)
        rank, size = members.index(self._handle), len(members)
        with translating():
            self.native.close(0)
            self._adopt(
                meet(self.name, store, rank, size, self.timeout if timeout < 0 else timeout, origin)
            )
        self.rank, self.size, self._origin = rank, size, origin
        self.set_timeout(self.timeout)
        return rank, size

    def allocate(self, size: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        """For DDP and FSDP2. Only torch can keep memory for a graph's replays."""
        if device.type == "cpu" or (
            device.type == "cuda" and not is_capturing(torch.cuda.current_stream(device))
        ):
            return memory.allocate(self.context, size, dtype, device, self._buffers)
        return torch.empty(size, dtype=dtype, device=device)
