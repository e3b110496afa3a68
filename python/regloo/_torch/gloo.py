"""regloo in gloo's place. Every way to gloo in torch ends at the class ProcessGroupGloo."""

from __future__ import annotations

import functools
import threading
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store
from torch.distributed import distributed_c10d

from .errors import milliseconds
from .group import Group
from .meeting import Origin
from .patches import wraps
from .shell import Backend

_DEFAULT_TIMEOUT = dist.constants.default_pg_timeout
_REAL = getattr(dist, "ProcessGroupGloo", ())
_making = threading.local()


class _StandsForBackends(type):
    def __instancecheck__(cls, instance: object) -> bool:
        ours = isinstance(instance, Backend) and instance.group.name == "gloo"
        return ours or isinstance(instance, _REAL)


class ProcessGroupGloo(metaclass=_StandsForBackends):
    """Takes the arguments of torch's class, and gives a backend of regloo's."""

    class Device(NamedTuple):
        hostname: str = ""
        interface: str = ""

    class _Options:
        backend = "gloo"

        def __init__(self) -> None:
            self._devices: list[ProcessGroupGloo.Device] = []
            self._timeout = _DEFAULT_TIMEOUT
            self._threads = 2

    Options = _Options

    @staticmethod
    def create_device(
        hostname: str = "", interface: str = "", lazy_init: bool | None = None
    ) -> Device:
        if not hostname and not interface:
            raise ValueError("Specify either `hostname` or `interface` argument.")
        return ProcessGroupGloo.Device(hostname, interface)

    @staticmethod
    def create_default_device(lazy_init: bool | None = None) -> Device:
        return ProcessGroupGloo.Device()

    def __new__(
        cls,
        store: Store,
        rank: int,
        size: int,
        timeout: timedelta | _Options = _DEFAULT_TIMEOUT,
        enable_reconfigure: bool = False,
        *,
        options: _Options | None = None,
    ) -> Any:
        own = options or timeout
        devices = [each for each in getattr(own, "_devices", ()) if isinstance(each, cls.Device)]
        address, interface = devices[0] if devices else cls.Device()
        origin = getattr(_making, "origin", Origin())._replace(address=address, interface=interface)
        limit = milliseconds(own if isinstance(own, timedelta) else own._timeout)
        connects = not getattr(own, "enable_reconfigure", enable_reconfigure)
        return Backend(Group("gloo", store, rank, size, limit, origin, connects=connects))


def _note_origin(
    original: Any,
    group_size: int,
    group_rank: int,
    global_ranks_in_group: list[int],
    *more: Any,
    **keywords: Any,
) -> Any:
    """Torch does not tell gloo's constructor who the members are."""
    _making.origin = Origin.of_group(global_ranks_in_group)
    try:
        return original(group_size, group_rank, global_ranks_in_group, *more, **keywords)
    finally:
        del _making.origin


@functools.cache
def take_place() -> None:
    for module in (torch._C._distributed_c10d, distributed_c10d, dist):
        module.ProcessGroupGloo = ProcessGroupGloo  # type: ignore[attr-defined]
    wraps(distributed_c10d, "_new_process_group_helper")(_note_origin)
