"""Tensors in memory that the ranks of a host share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from .._library import core
from .errors import translating
from .streams import is_capturing

if TYPE_CHECKING:
    from .._core import Stream

_postponed: list[core.Memory] = []


class _GpuMemory:
    def __init__(self, memory: core.Memory, device: torch.device) -> None:
        self._memory = memory
        self._device = device
        self.__cuda_array_interface__: dict[str, Any] = {
            "shape": (memory.nbytes,),
            "typestr": "|u1",
            "data": (memory.address, False),
            "version": 2,
        }

    def __del__(self) -> None:
        """Freeing waits for the GPU, which would spoil a capture. So that is left for later."""
        _postponed.append(self._memory)
        if not is_capturing(torch.cuda.current_stream(self._device)):
            _postponed.clear()


def _stream_on(device: torch.device) -> Stream:
    stream = torch.cuda.current_stream(device)
    if stream.cuda_stream == 0:
        stream.query()  # Makes the GPU's context current, which tells whose default stream it is.
    return stream.cuda_stream, False


def allocate(
    context: core.Context,
    size: int,
    dtype: torch.dtype,
    device: torch.device,
    cache: core.BufferCache | None = None,
) -> torch.Tensor:
    """Zeros, unless it comes from a cache. Without one, it is given back as soon as it is freed."""
    if not 0 <= size * dtype.itemsize < 1 << 63:
        raise ValueError(f"A tensor cannot have {size} elements.")
    if size == 0:
        return torch.empty(0, dtype=dtype, device=device)

    def take(stream: Stream, index: int) -> core.Memory:
        nbytes = size * dtype.itemsize
        with translating():
            if cache is None:
                return core.Memory(context, nbytes, stream)
            return cache.take(context, nbytes, stream, index)

    if device.type == "cpu":
        return torch.frombuffer(take(None, -1), dtype=dtype)
    if device.type != "cuda":
        raise ValueError(f"regloo has no memory on {device}.")
    with torch.cuda.device(device):
        device = torch.device("cuda", torch.cuda.current_device())
        memory = _GpuMemory(take(_stream_on(device), device.index), device)
        return torch.as_tensor(memory, device=device).view(dtype).detach()
