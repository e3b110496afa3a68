"""From each of torch's spellings of a call to the collective that it is."""

from __future__ import annotations

from typing import TypeVar

import torch
from torch import Tensor
from torch.distributed import DistBackendError

from .._codes import ANY_SOURCE
from .._errors import Error
from .._library import core
from . import collectives, messages, sparse
from .collectives import NO_BLOCKS, Blocks
from .compiler import hide_from_compiler
from .flat import Factor, Tensors
from .job import BARRIER, COLLECTIVE, LOCAL, MARKER, RECEIVE, SEND, Job
from .membership import Membership
from .transfer import plain_reductions

T = TypeVar("T")


def _only(job: Job, entries: list[T]) -> T:
    if len(entries) != 1:
        job.reject(f"it takes one tensor or list on each rank, but got {len(entries)}")
    return entries[0]


def _joined(lists: list[Tensors]) -> Tensors:
    return [tensor for tensors in lists for tensor in tensors]


def _pairs(job: Job, outputs: Tensors, inputs: Tensors) -> zip[tuple[Tensor, Tensor]]:
    if len(outputs) != len(inputs):
        job.reject(f"it got {len(inputs)} inputs, but {len(outputs)} outputs")
    return zip(outputs, inputs, strict=True)


@hide_from_compiler
class Group(Membership):
    """Every call submits a job and returns at once. A timeout of -1 means the group's."""

    def broadcast(
        self, tensors: Tensors, root: int, place: int, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(
            self,
            COLLECTIVE,
            "broadcast",
            tensors[place : place + 1],
            tensors,
            timeout,
            asynchronous,
        )
        if not 0 <= place < len(tensors):
            job.reject(f"it has {len(tensors)} tensors, and so none with the index {place}")
        collectives.broadcast(job, tensors[place], root)
        if others := tensors[:place] + tensors[place + 1 :]:
            collectives.copy_when_done(job, [tensors[place]] * len(others), others)
        return job.submit()

    def allreduce(
        self, tensors: Tensors, op: int, factor: Factor, timeout: int, asynchronous: bool
    ) -> Job | None:
        is_sparse = bool(tensors) and tensors[0].is_sparse
        name = "sparse_all_reduce" if is_sparse else "all_reduce"
        job = Job(self, COLLECTIVE, name, tensors, tensors, timeout, asynchronous)
        if is_sparse:
            sparse.allreduce(job, tensors, op, factor)
        elif len(tensors) == 1:
            collectives.allreduce(job, tensors, op, factor)
        else:
            collectives.allreduce_several(job, _only(job, tensors[:1]), tensors[1:], op, factor)
        return job.submit()

    def describe_short_cut(
        self,
    ) -> tuple[object, object, list[tuple[torch.dtype, int, int, int]], bool]:
        """Its owner, its capsule, the numbers for each dtype and op, and whether calls queue."""
        return self.short_cut, self.short_cut.capsule(), plain_reductions(), self.queued

    def finish_short_cut(self, tensors: Tensors) -> Job:
        job = Job(self, COLLECTIVE, "all_reduce", tensors, tensors, asynchronous=False)
        job.operation = core.take_unfinished()
        return job

    def allreduce_coalesced(
        self, tensors: Tensors, op: int, factor: Factor, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "all_reduce", tensors, tensors, timeout, asynchronous)
        collectives.allreduce_each(job, tensors, op, factor)
        return job.submit()

    def allreduce_compressed(self, tensor: Tensor, residual: Tensor, compression: int) -> Job:
        job = Job(self, COLLECTIVE, "all_reduce", [tensor], [tensor])
        collectives.allreduce_compressed(job, tensor, residual, compression)
        job.submit()
        return job

    def reduce(
        self, tensors: Tensors, root: int, op: int, factor: Factor, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "reduce", tensors, tensors, timeout, asynchronous)
        collectives.reduce(job, _only(job, tensors), root, op, factor)
        return job.submit()

    def allgather(
        self, outputs: list[Tensors], inputs: Tensors, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "all_gather", inputs, _joined(outputs), timeout, asynchronous)
        if len(inputs) <= 1:
            collectives.allgather(
                job, Blocks.listed(job, _only(job, outputs)), [_only(job, inputs)]
            )
            return job.submit()
        first, step = _only(job, outputs[:1]), len(inputs)
        blocks = [first[start : start + step] for start in range(0, len(first), step)]
        collectives.allgather(job, Blocks.nested(job, blocks), inputs)
        for other in outputs[1:]:
            _pairs(job, other, first)
            collectives.copy_when_done(job, first, other)
        return job.submit()

    def allgather_single(
        self, outputs: Tensors, inputs: Tensors, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "all_gather", inputs, outputs, timeout, asynchronous)
        for output, input in _pairs(job, outputs, inputs):
            collectives.allgather(job, Blocks.even(job, output), [input])
        return job.submit()

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "all_gather", inputs, _joined(outputs), timeout, asynchronous)
        if not inputs:
            job.reject("it got no input")
        collectives.allgather(job, Blocks.nested(job, outputs), inputs)
        return job.submit()

    def reduce_scatter(
        self,
        outputs: Tensors,
        inputs: list[Tensors],
        op: int,
        factor: Factor,
        timeout: int,
        asynchronous: bool,
    ) -> Job | None:
        job = Job(
            self, COLLECTIVE, "reduce_scatter", _joined(inputs), outputs, timeout, asynchronous
        )
        blocks = Blocks.listed(job, _only(job, inputs))
        collectives.reduce_scatter(job, _only(job, outputs), blocks, op, factor)
        return job.submit()

    def reduce_scatter_single(
        self,
        outputs: Tensors,
        inputs: Tensors,
        op: int,
        factor: Factor,
        timeout: int,
        asynchronous: bool,
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "reduce_scatter", inputs, outputs, timeout, asynchronous)
        for output, input in _pairs(job, outputs, inputs):
            collectives.reduce_scatter(job, output, Blocks.even(job, input), op, factor)
        return job.submit()

    def gather(
        self, outputs: list[Tensors], inputs: Tensors, root: int, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "gather", inputs, _joined(outputs), timeout, asynchronous)
        blocks = Blocks.listed(job, _only(job, outputs)) if self.rank == root else NO_BLOCKS
        collectives.gather(job, blocks, _only(job, inputs), root)
        return job.submit()

    def gather_single(
        self, output: Tensor, input: Tensor, root: int, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "gather", [input], [output], timeout, asynchronous)
        blocks = Blocks.even(job, output) if self.rank == root else NO_BLOCKS
        collectives.gather(job, blocks, input, root)
        return job.submit()

    def scatter(
        self, outputs: Tensors, inputs: list[Tensors], root: int, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "scatter", outputs, outputs, timeout, asynchronous)
        blocks = Blocks.listed(job, _only(job, inputs)) if self.rank == root else NO_BLOCKS
        collectives.scatter(job, _only(job, outputs), blocks, root)
        return job.submit()

    def alltoall_single(
        self,
        output: Tensor,
        input: Tensor,
        output_rows: list[int],
        input_rows: list[int],
        timeout: int,
        asynchronous: bool,
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "all_to_all", [input], [output], timeout, asynchronous)
        collectives.alltoall(
            job, Blocks.of_rows(job, output, output_rows), Blocks.of_rows(job, input, input_rows)
        )
        return job.submit()

    def alltoall(
        self, outputs: Tensors, inputs: Tensors, timeout: int, asynchronous: bool
    ) -> Job | None:
        job = Job(self, COLLECTIVE, "all_to_all", inputs, outputs, timeout, asynchronous)
        collectives.alltoall(job, Blocks.listed(job, outputs), Blocks.listed(job, inputs))
        return job.submit()

    def barrier(self, timeout: int, asynchronous: bool) -> Job | None:
        job = Job(self, BARRIER, "barrier", [], [], timeout, asynchronous)
        if torch.cuda.is_initialized():
            job.on_start(self.queued_work.synchronize)
        collectives.barrier(job)
        return job.submit()

    def monitored_barrier(self, timeout: int, wait_all_ranks: bool) -> None:
        """Every barrier that times out names all ranks that are missing, on all that are not.

        This one starts at once, so that its timeout holds while an earlier collective is stuck.
        """
        job = Job(self, COLLECTIVE, "barrier", [], [], timeout, asynchronous=False)
        collectives.barrier(job)
        try:
            if job.submit():
                job.wait()
        except DistBackendError as error:
            cause = job.operation.error() if job.operation.finished() else None
            if not isinstance(cause, Error) or not cause.ranks:
                raise
            raise DistBackendError(
                self._as_gloo(cause.ranks, timeout, wait_all_ranks) + str(error)
            ) from None

    def _as_gloo(self, ranks: tuple[int, ...], timeout: int, several: bool) -> str:
        """The phrases that tools look for."""
        late = ("Ranks " if several or len(ranks) > 1 else "Rank ") + ", ".join(map(str, ranks))
        limit = self.timeout if timeout < 0 else timeout
        reached = (
            f"Rank {self.rank} successfully reached monitoredBarrier, but received errors while "
            "waiting for send/recv from rank 0. "
        )
        failed = f"[Rank {self.rank}]: {late} failed to pass monitoredBarrier in {limit} ms. "
        return reached + failed if self.rank else failed

    def send(self, tensors: Tensors, rank: int, tag: int) -> Job | None:
        job = Job(self, SEND, "send", tensors, tensors)
        messages.send(job, _only(job, tensors), rank, tag)
        return job.submit()

    def recv(self, tensors: Tensors, rank: int | None, tag: int) -> Job | None:
        job = Job(self, RECEIVE, "recvAnySource" if rank is None else "recv", tensors, tensors)
        messages.receive(job, _only(job, tensors), ANY_SOURCE if rank is None else rank, tag)
        return job.submit()

    def start_coalescing(self) -> None:
        self.short_cut.set_open(False)
        if self.coalesced is None:
            self.coalesced = []

    def end_coalescing(self) -> Job | None:
        parts, self.coalesced = self.coalesced, None
        if parts is None:
            raise RuntimeError("Coalescing was ended without having been started.")
        results = _joined([part.results for part in parts])
        kind = MARKER if any(part.kind <= MARKER for part in parts) else LOCAL
        job = Job(self, kind, "coalesced", results, results)
        for part in parts:
            job.include(part)
        return job.submit()
