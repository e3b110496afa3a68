from datetime import timedelta

import torch
from torch._C._distributed_c10d import Backend, Store, Work

class Compression:
    __members__: dict[str, Compression]

class ProcessGroupRegloo(Backend):
    class Options(Backend.Options):
        queued: bool
        def __init__(self, *, queued: bool = False) -> None: ...

    def __init__(
        self,
        store: Store,
        rank: int,
        size: int,
        timeout: timedelta,
        global_ranks: list[int] | None = None,
        queued: bool = False,
    ) -> None: ...
    def link_to(self, rank: int) -> str: ...
    def zeros(self, size: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor: ...
    def allreduce_compressed(
        self, tensor: torch.Tensor, residual: torch.Tensor, compression: Compression
    ) -> Work: ...

def stop_callbacks() -> None: ...
