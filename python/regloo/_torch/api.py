"""What the package offers to programs that use torch."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from .._watching import Stats, stats_of
from . import memory
from .errors import milliseconds, translating
from .group import Group
from .meeting import Origin
from .patches import backend_in
from .shell import Backend, Options

if TYPE_CHECKING:
    from torch._C._distributed_c10d import _DistributedBackendOptions

__all__ = ["Options", "create", "group_of", "link_to", "zeros"]


def create(options: _DistributedBackendOptions, own: object) -> Backend:
    return Backend(
        Group(
            "regloo",
            options.store,
            options.group_rank,
            options.group_size,
            milliseconds(options.timeout),
            Origin.of_group(options.global_ranks_in_group),
            queued=isinstance(own, Options) and own.queued,
            connects=not getattr(options, "enable_reconfigure", False),
        )
    )


def group_of(group: dist.ProcessGroup | None) -> Group:
    group = group or dist.distributed_c10d._get_default_group()
    backend = group if isinstance(group, Backend) else backend_in(group)
    if backend is None:
        raise ValueError(f"The group's backend is {dist.get_backend(group)}, not regloo.")
    return backend.group


def link_to(rank: int, group: dist.ProcessGroup | None = None) -> str:
    """The transport that reaches a rank of the group, such as "shm", "tcp" or "ibverbs"."""
    with translating():
        return group_of(group).context.link_to(rank)


def stats(group: dist.ProcessGroup | None = None) -> Stats:
    """This rank's calls, bytes and waiting time in the group so far."""
    with translating():
        return stats_of(group_of(group).context)


def zeros(
    shape: int | Sequence[int],
    dtype: torch.dtype | None = None,
    group: dist.ProcessGroup | None = None,
    *,
    device: torch.device | str | int = "cpu",
) -> torch.Tensor:
    """A tensor that the ranks of this host use where it lies.

    The call is local. The tensor may be used with any group, and may outlive this one.
    """
    if not isinstance(dtype, torch.dtype | None):
        raise TypeError(f"{dtype!r} is not a torch.dtype. Give several sizes as a tuple.")
    sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(size < 0 for size in sizes):
        raise ValueError(f"A tensor cannot have the shape {sizes}.")
    like = torch.empty(0, dtype=dtype, device=device)
    flat = memory.allocate(group_of(group).context, math.prod(sizes), like.dtype, like.device)
    return flat.view(sizes).detach()
