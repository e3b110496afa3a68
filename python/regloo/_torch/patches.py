"""The changes to torch's Python that a backend from outside needs. None touches other backends.

They are made when the first group is.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torch.nn.parallel import DistributedDataParallel

from . import future, shell

_Type = ProcessGroup.BackendType


def wraps(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces an attribute with a function that gets the original first."""

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            return replacement(original, *arguments, **keywords)

        setattr(owner, name, wrapper)

    return install


def _ours(backend: object) -> shell.Backend | None:
    backend = getattr(backend, "wrapped_pg", backend)  # Under TORCH_DISTRIBUTED_DEBUG=DETAIL.
    return backend if isinstance(backend, shell.Backend) else None


def backend_in(group: ProcessGroup) -> shell.Backend | None:
    backends = (_ours(group._get_backend(device)) for device in group._device_types)
    return next(filter(None, backends), None)


def _stand_in() -> Any:
    """The type of ours where gloo's is claimed, since DDP would cast it to gloo's class.

    A group holds one backend of each type, and other vendors' accelerators take CUSTOM.
    """
    return _Type.CUSTOM if torch._C._get_accelerator().type in ("cpu", "cuda") else _Type.MPI


_name_of_type = ProcessGroup._get_backend_name


@wraps(ProcessGroup, "_register_backend")
def _register(
    original: Any,
    group: ProcessGroup,
    device: torch.device,
    backend_type: Any,
    backend: object = None,
) -> None:
    if backend_type != _Type.GLOO or not _ours(backend):
        original(group, device, backend_type, backend)
        return
    original(group, device, _stand_in(), backend)
    if _name_of_type(group) == "gloo":
        group._set_default_backend(_stand_in())


@wraps(ProcessGroup, "_set_default_backend")
def _set_default(original: Any, group: ProcessGroup, backend_type: Any) -> None:
    cpu = torch.device("cpu")
    claimed = (
        backend_type == _Type.GLOO and cpu in group._device_types and _ours(group._get_backend(cpu))
    )
    original(group, _stand_in() if claimed else backend_type)


def _default_in(group: ProcessGroup) -> shell.Backend | None:
    return backend_in(group) if _name_of_type(group) in ("custom", "mpi") else None


def _name(original: Any, group: ProcessGroup) -> Any:
    """Torch names a group after its backend's type."""
    backend = _default_in(group)
    return backend.group.name if backend else original(group)


wraps(ProcessGroup, "name")(_name)
wraps(ProcessGroup, "_get_backend_name")(_name)


@wraps(ProcessGroup, "_get_sequence_number_for_group")
def _sequence_number(original: Any, group: ProcessGroup) -> Any:
    """Before 2.14 torch refuses it for a type that it does not know."""
    backend = _default_in(group)
    return backend._get_sequence_number_for_group() if backend else original(group)


@wraps(DistributedDataParallel, "_get_ddp_logging_data")
def _logging_data(original: Any, model: DistributedDataParallel) -> Any:
    backend = _default_in(model.process_group)
    return original(model) | ({"backend_name": backend.group.name} if backend else {})


@wraps(torch._C, "_collect_all")
def _collect_all(original: Any, futures: Any) -> Any:
    return future.collect_all(futures, original)
