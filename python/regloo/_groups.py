"""From torch's process groups to regloo's part in them."""

import torch.distributed as dist

from . import _backend


def backend_of(group: dist.ProcessGroup | None) -> _backend.ProcessGroupRegloo:
    group = group or dist.distributed_c10d._get_default_group()
    for device in group._device_types:
        backend = group._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)  # Under TORCH_DISTRIBUTED_DEBUG=DETAIL.
        if isinstance(backend, _backend.ProcessGroupRegloo):
            return backend
    raise ValueError(f"The group's backend is {dist.get_backend(group)}, not regloo.")
