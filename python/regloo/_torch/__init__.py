"""The backend of torch.distributed. Registering it loads nothing until a group is made."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Backend, _DistributedBackendOptions


def _create(options: _DistributedBackendOptions, own: object) -> Backend:
    from .api import create

    return create(options, own)


def register() -> None:
    if not dist.is_available():
        return
    # Torch puts its own tensors on any GPU that a backend claims. Asking CUDA would spoil a fork.
    has_gpu = torch.version.cuda and any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))
    devices = ["cpu", "cuda"] if has_gpu else ["cpu"]
    dist.Backend.register_backend("regloo", _create, extended_api=True, devices=devices)
