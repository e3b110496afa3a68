"""A DDP hook that compresses gradients between hosts, with error feedback."""

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from .._codes import COMPRESSIONS
from .api import group_of


class CompressionState:
    """What `compression_hook` keeps for one model. `compression` is "int8" or "bfloat16"."""

    def __init__(self, compression: str = "int8", group: dist.ProcessGroup | None = None) -> None:
        known = ["bfloat16", "int8"]
        if compression not in known:
            raise ValueError(f"The compression is {compression!r}, but must be one of {known}.")
        self._compression = COMPRESSIONS[compression]
        self._group = group_of(group)
        # By the index of a bucket: the ids of its parameters, and what its last sum left out.
        self._residuals: dict[int, tuple[list[int], torch.Tensor]] = {}

    def _residual_of(self, bucket: GradBucket) -> torch.Tensor:
        # DDP deals the parameters out anew after the first step, whose residuals are then dropped.
        layout = [id(parameter) for parameter in bucket.parameters()]
        known = self._residuals.get(bucket.index())
        if known is None or known[0] != layout:
            known = layout, torch.zeros_like(bucket.buffer(), dtype=torch.float32)
            self._residuals[bucket.index()] = known
        return known[1]


def compression_hook(
    state: CompressionState, bucket: GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages a bucket. What the compression leaves out is added to the next step's gradients."""
    gradients = bucket.buffer()
    if gradients.is_sparse:
        raise ValueError("regloo.compression_hook takes dense gradients.")
    residual = state._residual_of(bucket)
    share = gradients if gradients.dtype == torch.float32 else torch.empty_like(residual)
    torch.add(residual, gradients, alpha=1 / state._group.size, out=share)
    job = state._group.allreduce_compressed(share, residual.zero_(), state._compression)

    def finish(future: torch.futures.Future[list[torch.Tensor]]) -> torch.Tensor:
        future.value()  # Raises if the call has failed.
        return gradients if share is gradients else gradients.copy_(share)

    return job.future().then(finish)
