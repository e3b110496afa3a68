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
from .shell import Backend, Options

_DEFAULT_TIMEOUT = dist.constants.default_pg_timeout
_REAL = getattr(dist, "ProcessGroupGloo", ())
_making = threading.local()


class _StandsForBackends(type(Backend)):  # type: ignore[misc]
    """A group hands its backend back as a plain Backend, once the first object has been dropped."""

    def __instancecheck__(cls, instance: object) -> bool:
        if cls is not ProcessGroupGloo:
            return type.__instancecheck__(cls, instance)
        ours = isinstance(instance, Backend) and instance.group.name == "gloo"
        return ours or isinstance(instance, _REAL)


class ProcessGroupGloo(Backend, metaclass=_StandsForBackends):
    """A backend of regloo's that takes the arguments of torch's class."""

    class Device(NamedTuple):
        hostname: str = ""
        interface: str = ""

    class _Options(Options):
        backend = "gloo"

        def __init__(self) -> None:
            super().__init__()
            self._devices: list[ProcessGroupGloo.Device] = []
            self._timeout = _DEFAULT_TIMEOUT

        def __copy__(self) -> ProcessGroupGloo._Options:
            copy = type(self)()
            copy.__dict__.update(vars(self))
            copy._devices, copy._timeout = list(self._devices), self._timeout
            return copy

        def __deepcopy__(self, _memo: object) -> ProcessGroupGloo._Options:
            return self.__copy__()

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

    def __init__(
        self,
        store: Store,
        rank: int,
        size: int,
        timeout: timedelta | float | _Options = _DEFAULT_TIMEOUT,
        enable_reconfigure: bool = False,
        *,
        options: _Options | None = None,
    ) -> None:
        own = options or (timedelta(seconds=timeout) if isinstance(timeout, float) else timeout)
        devices = [each for each in getattr(own, "_devices", ()) if isinstance(each, self.Device)]
        address, interface = devices[0] if devices else self.Device()
        origin = getattr(_making, "origin", Origin())._replace(address=address, interface=interface)
        limit = milliseconds(own if isinstance(own, timedelta) else own._timeout)
        connects = not getattr(own, "enable_reconfigure", enable_reconfigure)
        super().__init__(Group("gloo", store, rank, size, limit, origin, connects=connects))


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
    # Programs read these from the options of a backend too.
    Options._devices, Options._threads = (), 2
    for module in (torch._C._distributed_c10d, distributed_c10d, dist):
        module.ProcessGroupGloo = ProcessGroupGloo  # type: ignore[attr-defined]
    wraps(distributed_c10d, "_new_process_group_helper")(_note_origin)
