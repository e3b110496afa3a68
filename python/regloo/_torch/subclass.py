"""The shell for a torch release that none was compiled for: its classes, subclassed in Python."""

from __future__ import annotations

import threading
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from .compiler import hide_from_compiler
from .errors import milliseconds

if TYPE_CHECKING:
    from .flat import Factor, Tensors
    from .group import Group
    from .job import Job

# Their type hints differ between releases.
_Work: Any = c10d.Work
_Backend: Any = c10d.Backend
_Options: Any = c10d.Backend.Options

_PREMUL_SUM = int(c10d.ReduceOp.RedOpType.PREMUL_SUM)  # type: ignore[attr-defined]
_asked = threading.local()


def succeed(future: torch.futures.Future[Any], value: object) -> None:
    torch.futures.Future.set_result(future, value)


def fail(future: torch.futures.Future[Any], error: BaseException) -> None:
    torch.futures.Future.set_exception(future, error)


@hide_from_compiler
class Work(_Work):  # type: ignore[misc]
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def __del__(self) -> None:
        self._job.abandon()

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        self._job.wait(milliseconds(timeout))
        return True

    def synchronize(self) -> None:
        self._job.synchronize()

    def is_completed(self) -> bool:
        return self._job.is_completed()

    def source_rank(self) -> int:
        return self._job.source_rank()

    def result(self) -> Tensors:
        return self._job.result()

    def get_future(self) -> torch.futures.Future[Any]:
        if hasattr(_asked, "future"):
            _asked.future = future = self._job.get_future()
            return future
        # C++ sees an error only in a future that comes from a callback.
        future = self._job.future()
        return torch.futures.Future.then(future, lambda _: future.wait())

    def get_future_result(self) -> torch.futures.Future[Any]:
        return self._job.outcome()


def _get_future(work: Any, inherited: Any = _Work.get_future) -> Any:
    """Torch would wrap a job's future anew, and its callbacks would then go unseen."""
    _asked.future = None
    try:
        future = inherited(work)
        return _asked.future or future
    finally:
        del _asked.future


_Work.get_future = _get_future


class Options(_Options):  # type: ignore[misc]
    def __init__(self, *, queued: bool = False) -> None:
        super().__init__("regloo")
        self.queued = queued

    def __copy__(self) -> Options:
        copy = Options(queued=self.queued)
        copy._timeout = self._timeout
        return copy

    def __deepcopy__(self, _memo: object) -> Options:
        return self.__copy__()


def _work(job: Job | None) -> Work | None:
    return None if job is None else Work(job)


def _timing(options: Any) -> tuple[int, bool]:
    return (-1, True) if options is None else (milliseconds(options.timeout), options.asyncOp)


def _root(options: Any) -> int:
    return getattr(options, "rootRank", 0)


def _reduction(options: Any) -> tuple[int, Factor]:
    op = 0 if options is None else int(options.reduceOp.op)
    return op, options.reduceOp.factor if op == _PREMUL_SUM else None


@hide_from_compiler
class Backend(_Backend):  # type: ignore[misc]
    def __init__(self, group: Group) -> None:
        super().__init__(group.rank, group.size)
        self.group = group
        self._options = Options(queued=group.queued)
        self._options._timeout = timedelta(milliseconds=group.timeout)
        self._collectives = 0

    supports_splitting = supports_shrinking = property(lambda _: True)
    options = property(lambda self: self._options)

    def getBackendName(self) -> str:
        return self.group.name

    def set_timeout(self, timeout: timedelta) -> None:
        self.group.set_timeout(milliseconds(timeout))
        self._options._timeout = timeout

    _set_default_timeout = set_timeout

    def _set_sequence_number_for_group(self) -> None:
        pass

    def _get_sequence_number_for_group(self) -> int:
        return self._collectives

    def get_error(self) -> c10d.ErrorType:
        return c10d.ErrorType.COMM_ERROR if self.group.has_failed() else c10d.ErrorType.SUCCESS

    def abort(self) -> None:
        self.group.abort()

    def shutdown(self) -> None:
        self.group.shutdown()

    def perform_nocolor_split(self, _device: object) -> None:
        """Called on the ranks that are not in a new group, which have no part in making it."""

    def _inherited(self, options: Any) -> tuple[int, bool]:
        options = options or self._options
        return milliseconds(options._timeout), getattr(options, "queued", self.group.queued)

    def split(self, store: c10d.Store, ranks: list[int], options: Any) -> Backend | None:
        group = self.group.split(store, ranks, *self._inherited(options))
        return None if group is None else Backend(group)

    def merge(self, store: c10d.Store, options: Any, rank: int, size: int) -> Backend:
        return Backend(self.group.merge(store, rank, size, *self._inherited(options)))

    def shrink(self, excluded: list[int], _flags: int = 0, options: Any = None) -> Backend:
        return Backend(self.group.shrink(excluded, *self._inherited(options)))

    def supports_tensor_alloc(self, _device: object) -> bool:
        return True

    def allocate_tensor(self, size: int, *, dtype: torch.dtype, device: torch.device) -> Tensor:
        return self.group.allocate(size, dtype, torch.device(device))

    def start_coalescing(self) -> None:
        self.group.start_coalescing()

    def end_coalescing(self) -> Work | None:
        return _work(self.group.end_coalescing())

    def monitored_barrier(self, options: Any, wait_all_ranks: bool = False) -> None:
        self.group.monitored_barrier(milliseconds(options.timeout), wait_all_ranks)

    def _numbered(self, job: Job | None) -> Work | None:
        self._collectives += 1
        return _work(job)

    def broadcast(self, tensors: Tensors, options: Any = None) -> Work | None:
        return self._numbered(
            self.group.broadcast(
                tensors, _root(options), getattr(options, "rootTensor", 0), *_timing(options)
            )
        )

    def allreduce(self, tensors: Tensors, options: Any = None) -> Work | None:
        return self._numbered(
            self.group.allreduce(tensors, *_reduction(options), *_timing(options))
        )

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: Tensors, options: Any = None) -> Work | None:
        return self._numbered(
            self.group.allreduce_coalesced(tensors, *_reduction(options), *_timing(options))
        )

    def reduce(self, tensors: Tensors, options: Any = None) -> Work | None:
        return self._numbered(
            self.group.reduce(tensors, _root(options), *_reduction(options), *_timing(options))
        )

    def allgather(
        self, outputs: list[Tensors], inputs: Tensors, options: Any = None
    ) -> Work | None:
        return self._numbered(self.group.allgather(outputs, inputs, *_timing(options)))

    def all_gather_single(self, output: Tensor, input: Tensor, options: Any = None) -> Work | None:
        return self._numbered(self.group.allgather_single([output], [input], *_timing(options)))

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, options: Any = None
    ) -> Work | None:
        return self._numbered(self.group.allgather_coalesced(outputs, inputs, *_timing(options)))

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, options: Any = None
    ) -> Work | None:
        return self._numbered(self.group.allgather_single(outputs, inputs, *_timing(options)))

    def reduce_scatter(
        self, outputs: Tensors, inputs: list[Tensors], options: Any = None
    ) -> Work | None:
        return self._numbered(
            self.group.reduce_scatter(outputs, inputs, *_reduction(options), *_timing(options))
        )

    def reduce_scatter_single(
        self, output: Tensor, input: Tensor, options: Any = None
    ) -> Work | None:
        return self._numbered(
            self.group.reduce_scatter_single(
                [output], [input], *_reduction(options), *_timing(options)
            )
        )

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, options: Any = None
    ) -> Work | None:
        return self._numbered(
            self.group.reduce_scatter_single(
                outputs, inputs, *_reduction(options), *_timing(options)
            )
        )

    def gather(self, outputs: list[Tensors], inputs: Tensors, options: Any = None) -> Work | None:
        return self._numbered(self.group.gather(outputs, inputs, _root(options), *_timing(options)))

    def gather_single(self, output: Tensor, input: Tensor, options: Any = None) -> Work | None:
        return self._numbered(
            self.group.gather_single(output, input, _root(options), *_timing(options))
        )

    def scatter(self, outputs: Tensors, inputs: list[Tensors], options: Any = None) -> Work | None:
        return self._numbered(
            self.group.scatter(outputs, inputs, _root(options), *_timing(options))
        )

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_rows: list[int],
        input_rows: list[int],
        options: Any = None,
    ) -> Work | None:
        return self._numbered(
            self.group.alltoall_single(output, input, output_rows, input_rows, *_timing(options))
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, options: Any = None) -> Work | None:
        return self._numbered(self.group.alltoall(outputs, inputs, *_timing(options)))

    def barrier(self, options: Any = None) -> Work | None:
        return self._numbered(self.group.barrier(*_timing(options)))

    def send(self, tensors: Tensors, rank: int, tag: int) -> Work | None:
        return _work(self.group.send(tensors, rank, tag))

    def recv(self, tensors: Tensors, rank: int, tag: int) -> Work | None:
        return _work(self.group.recv(tensors, rank, tag))

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work | None:
        return _work(self.group.recv(tensors, None, tag))
