"""A backend for torch.distributed. Import it, and call init_process_group("regloo")."""

import atexit
import math
import operator
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

if TYPE_CHECKING:
    from torch._C._distributed_c10d import _DistributedBackendOptions

__all__ = ["CompressionState", "Options", "compression_hook", "link_to", "register", "zeros"]

_BUILT_FOR = Path(__file__).with_name("torch_version.txt").read_text().strip()


def _advice(problem: str) -> str:
    return (
        f"regloo was built for torch {_BUILT_FOR}, and {problem}. Rebuild it for the installed "
        f"torch, from regloo's source folder or git URL:\n\n"
        f"    {sys.executable} -m pip install --force-reinstall --no-deps --no-cache-dir SOURCE"
    )


# Torch's C++ interface changes with every release, but not between its CPU and CUDA builds.
if _BUILT_FOR.partition("+")[0] != torch.__version__.partition("+")[0]:
    raise ImportError(_advice(f"cannot run under torch {torch.__version__}"), name=__name__)
if not dist.is_available():
    raise ImportError("regloo needs a torch that was built with torch.distributed.", name=__name__)
try:
    from . import _backend
    from ._compression import CompressionState, compression_hook
    from ._groups import backend_of
except ImportError as error:
    raise ImportError(_advice(f"does not load under this one: {error}"), name=__name__) from error


Options = _backend.ProcessGroupRegloo.Options


def _create(options: "_DistributedBackendOptions", own: object) -> _backend.ProcessGroupRegloo:
    return _backend.ProcessGroupRegloo(
        options.store,
        options.group_rank,
        options.group_size,
        options.timeout,
        options.global_ranks_in_group,
        isinstance(own, Options) and own.queued,
    )


def register() -> None:
    """Makes the backend known to torch. Importing this package has done so already."""
    dist.Backend.register_backend("regloo", _create, extended_api=True, devices=["cpu", "cuda"])


def link_to(rank: int, group: dist.ProcessGroup | None = None) -> str:
    """The transport that reaches a rank of the group, such as "shm", "tcp" or "ibverbs"."""
    return backend_of(group).link_to(rank)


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
    flat = backend_of(group).zeros(math.prod(sizes), like.dtype, like.device)
    return flat.view(sizes).detach()


class _AfterExitHandlers:
    """Other handlers may need futures. atexit drops its arguments once all handlers have run."""

    def __del__(self) -> None:
        _backend.stop_callbacks()


register()
atexit.register(lambda _: None, _AfterExitHandlers())
