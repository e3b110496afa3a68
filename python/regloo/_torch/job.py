"""One call of torch.distributed: an operation with tensors, a stream and perhaps a future."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch import Tensor
from torch._C._distributed_c10d import WorkResult  # type: ignore[attr-defined, unused-ignore]
from torch.distributed import DistBackendError

from .._errors import Error, ErrorCode
from .._library import core
from . import shell
from .compiler import hide_from_compiler
from .errors import translate, translating
from .future import Future, called_by_quantization_hook
from .streams import is_capturing

if TYPE_CHECKING:
    from .._core import Stream
    from .flat import Tensors
    from .membership import Membership

# The kinds of python/core/operation.h.
COLLECTIVE, BARRIER, MARKER, SEND, RECEIVE, LOCAL = range(6)

CPU = torch.device("cpu")
_is_profiling = torch._C._autograd._profiler_enabled
_without_autograd = torch._C._AutoDispatchBelowADInplaceOrView
_futures_lock = threading.Lock()


def _stacked(future: Future) -> Tensors:
    return [torch.stack(future.value())]


@hide_from_compiler
class Job:
    """Whoever builds it adds calls and steps, and then submits it. The rest is torch's Work.

    On a GPU, all its work is ordered on the stream that is current when it is made.
    """

    # Most jobs change none of these.
    device = CPU
    stream: Stream = None
    """As the library takes it."""
    submitted = False
    _stream: torch.cuda.Stream | None = None
    _queued = _captured = _claimed = _taken = False
    _last_work: torch.cuda.Event | None = None
    _queued_parts: tuple[Job, ...] = ()
    _futures: tuple[Future, Future] | None = None

    def __init__(
        self,
        group: Membership,
        kind: int,
        name: str,
        inputs: Tensors,
        results: Tensors,
        timeout: int = -1,
        asynchronous: bool = True,
    ) -> None:
        self.group = group
        self.kind = kind
        self.name = name
        self.results = results
        self._inputs = inputs
        self._asynchronous = asynchronous
        self.operation = core.Operation(
            group.native, kind, name, group.timeout if timeout < 0 else timeout
        )
        if inputs and not inputs[0].is_cpu:
            self._choose_stream(inputs[0].device)

    def _choose_stream(self, device: torch.device) -> None:
        """Messages are queued only in a graph, since two ranks that each receive first would wait
        for ever. There each is a branch, and no send shares a stream with a receive."""
        if device.type != "cuda":
            self.reject(f"it takes CPU and CUDA tensors, but got one on {device}")
        self.device = device
        self._used: Tensors = []
        stream = side = torch.cuda.current_stream(device)
        self._captured = stream.cuda_stream != 0 and is_capturing(stream)
        self._queued = self._captured or (self.group.queued and self.kind == COLLECTIVE)
        if self._captured:
            self.group.captured_messages.forget_ended_captures()
            if self.kind in (SEND, RECEIVE):
                side = torch.cuda.Stream(device, priority=-2 if self.kind == SEND else -3)
        elif self._queued and self._asynchronous:
            side = self.group.queued_work.side_stream(device)
        if side is not stream:
            side.wait_stream(stream)
        self._stream = side
        self.stream = side.cuda_stream, self._queued
        if self._queued:
            self._leave_work_on_stream()

    def _leave_work_on_stream(self) -> None:
        """Later calls must then make their streams follow this one, which the short cut cannot."""
        if self._stream is not None:
            self.group.short_cut.set_open(False)

    # For whoever builds it, and for its steps.

    def reject(self, problem: str) -> NoReturn:
        raise ValueError(
            f"{self.name} on rank {self.group.rank} ({socket.gethostname()}): {problem}."
        )

    def uses(self, tensor: Tensor, *, writes: bool) -> None:
        address = tensor.data_ptr()
        if tensor.is_contiguous():
            self.operation.uses(address, tensor.nbytes, writes)
        else:
            self.operation.uses_strided(
                address, tensor.itemsize, tensor.shape, tensor.stride(), writes
            )
        self.operation.keep(tensor)
        if self._queued:
            self._used.append(tensor)

    def on_start(self, step: Callable[[], object]) -> None:
        """It runs when the job starts, or now if that has. Only steps may touch the tensors."""
        self._leave_work_on_stream()
        if self.submitted:
            step()
        else:
            self.operation.on_start(lambda: self._perform(step))

    def on_start_only_call(self, step: Callable[[], object]) -> None:
        """The same for a step that calls the library alone, which minds the stream by itself."""

        def perform() -> None:
            elsewhere = torch.cuda.current_device() != self.device.index
            if self._queued or self.group.queued_work or elsewhere:
                self._perform(step)
            else:
                step()

        if self.submitted:
            step()
        else:
            self.operation.on_start(perform)

    def then(self, step: Callable[[], object]) -> None:
        """It runs once all calls so far have succeeded. It may add calls and steps."""
        self._leave_work_on_stream()
        self.operation.then(lambda: self._perform(step))

    def include(self, part: Job) -> None:
        """Makes it stand for another job as well."""
        self._queued_parts += (part,) if part._queued else ()
        self.operation.depend_on(part.operation)

    def _perform(self, step: Callable[[], object]) -> None:
        with _without_autograd():
            if self._stream is None:
                step()
            else:
                with self._stream:
                    self._perform_on(self._stream, step)

    def _perform_on(self, stream: torch.cuda.Stream, step: Callable[[], object]) -> None:
        group = self.group
        if self._captured:
            group.captured_messages.order(self.operation, stream)
        else:
            group.queued_work.block_current_streams()
        step()
        if not (self._queued or self.operation.is_last_step()):
            return
        self._last_work = end = stream.record_event()
        if not self._captured:
            group.queued_work.add(stream, end)
        elif self.kind in (SEND, RECEIVE):
            group.captured_messages.add(self.operation, stream, end)
        # A tensor of another stream may be dropped, and must not be reused while this one needs it.
        for tensor in self._used if self._queued else self.results:
            if tensor.is_sparse or not tensor.is_cuda:
                continue
            if self._queued and not self._captured and not tensor.untyped_storage().resizable():
                group.queued_work.keep(tensor, end)
            else:
                tensor.record_stream(stream)

    def submit(self) -> Job | None:
        """May return None if its caller is to wait at once, and it has succeeded already."""
        group, awaited = self.group, not self._asynchronous
        self.submitted = True
        profiled = _is_profiling() and self._profile()
        del self._inputs
        try:
            # Later jobs need not wait for a queued one, once it has been seen to finish.
            succeeded = self.operation.submit(awaited, awaited or self._queued)
        except Error as error:
            raise translate(error) from None
        if profiled and self._asynchronous:
            self.operation.attend()
        if self._queued and succeeded:
            self._used = []
        if group.coalesced is not None:
            group.coalesced.append(self)
        elif succeeded and awaited and self._stream is None and not group.queued_work:
            return None if shell.HAS_FINISHED_WORK else self
        return self

    def _profile(self) -> bool:
        title = f"{self.group.name}:{self.name}"
        record = torch._C._autograd._record_function_with_args_enter(title, *self._inputs)
        torch.ops.profiler._call_end_callbacks_on_jit_fut(record, self._make_futures()[1])
        return True

    # For torch.

    def wait(self, timeout: int = 0) -> None:
        """After Ctrl-C or a timeout of its own, the job goes on and can be waited for again."""
        with translating():
            if not self.operation.wait(timeout if timeout > 0 else -1):
                raise DistBackendError(
                    f"Timed out after {timeout} ms of waiting for {self.name} on rank "
                    f"{self.group.rank} ({socket.gethostname()}). It is still in flight, and can "
                    "be waited for again."
                )
        self._require_success()
        self._block_current_streams()

    def is_completed(self) -> bool:
        with translating():
            return self.operation.wait(0) and not self._is_still_queued()

    def _is_still_queued(self) -> bool:
        if self._queued and not self._captured and self._last_work and not self._last_work.query():
            return True
        return any(part._is_still_queued() for part in self._queued_parts)

    def exception(self) -> BaseException | None:
        error = self.operation.error() if self.operation.finished() else None
        return error and translate(error)

    def _require_success(self) -> None:
        if not self.operation.finished():
            raise RuntimeError(f"This {self.name} has not finished. Wait for it first.")
        if error := self.exception():
            raise error
        for job in (self, *self._queued_parts):
            if job._queued:
                with translating():
                    job.operation.check_queued_calls()

    def result(self) -> Tensors:
        self.is_completed()  # Nobody may have noticed its end yet.
        self._require_success()
        return self.results

    def source_rank(self) -> int:
        self.result()
        return self.operation.received()[0]

    def synchronize(self) -> bool:
        """Returns whether it has finished."""
        if finished := self.operation.finished():
            self._block_current_streams()
        return finished

    def _block_current_streams(self) -> None:
        for part in self._queued_parts:
            part._block_current_streams()
        if not self._queued:
            if self.group.queued_work and not any(part._captured for part in self._queued_parts):
                self.group.queued_work.block_current_streams()
        elif (
            self._last_work and (current := torch.cuda.current_stream(self.device)) != self._stream
        ):
            self._last_work.wait(current)

    def abort(self) -> None:
        if not self.is_completed():
            self.group.native.abort(f"its {self.name} was aborted")

    def abandon(self) -> None:
        """Nobody can wait for it any more, so it must finish by itself."""
        if not self.operation.finished():
            try:
                self.operation.attend()
            except Error:
                return  # This is a forked child.

    def _make_futures(self) -> tuple[Future, Future]:
        with _futures_lock:
            if self._futures is None:
                groups = [self.group.native] if self.kind <= MARKER else []
                self._futures = Future(groups, [self.device] if self._stream else []), Future()
                self.operation.listen(self._announce)
            return self._futures

    def future(self) -> Future:
        """Has the results."""
        future = self._make_futures()[0]
        with _futures_lock:
            # A message's callbacks count from now, though a recorder may have listened earlier.
            if not (self._taken or self._claimed):
                self.operation.listen(self._announce)
            self._taken = True
        self.operation.attend()
        return future

    def outcome(self) -> Future:
        """Has a WorkResult. A blocking call completes it in the wait that follows."""
        future = self._make_futures()[1]
        if self._asynchronous or self.operation.finished():
            self.operation.attend()
        return future

    def get_future(self) -> Future:
        """Torch's quantization hooks alone need the outputs of all_gather as NCCL has them."""
        stacks = self.name == "all_gather" and called_by_quantization_hook()
        return self.future().then(_stacked) if stacks else self.future()

    def _announce(self) -> None:
        """Returns once some thread has completed the futures."""
        future, outcome = self._make_futures()
        with _futures_lock:
            claimed, self._claimed = self._claimed, True
        if claimed:
            future.await_end()
            return
        error = self.operation.error()
        timed_out = isinstance(error, Error) and error.code == ErrorCode.TIMEOUT
        result: Any = (
            WorkResult.TIMEOUT
            if timed_out
            else WorkResult.COMM_ERROR
            if error
            else WorkResult.SUCCESS
        )
        shell.succeed(outcome, int(result))
        try:
            if error:
                raise translate(error)
            if self._stream is None:
                shell.succeed(future, self.results)
            else:
                with self._stream:
                    self._block_current_streams()
                    shell.succeed(future, self.results)
        except Exception as failure:
            if not future.done():
                future.fail(failure)
        finally:
            self.operation.listen(None)
