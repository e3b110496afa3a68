"""Each of these checks its arguments, and adds one collective to a job."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from .. import _codes as codes
from .flat import Factor, Flat, Tensors, element_of
from .transfer import BAND, BOR, BXOR, MAX, MIN, PRODUCT, SUM, Transfer

if TYPE_CHECKING:
    from .job import Job

# Up to this average size, copying tensors together is quicker than a call for each.
_MOST_BYTES_TO_PACK = 32 << 10

_LOCALLY = {
    PRODUCT: torch.mul,
    MIN: torch.minimum,
    MAX: torch.maximum,
    BAND: torch.bitwise_and,
    BOR: torch.bitwise_or,
    BXOR: torch.bitwise_xor,
}


def _require_one_for_each_rank(job: Job, given: Sequence[object], what: str) -> None:
    if len(given) != job.group.size:
        job.reject(f"it got {len(given)} {what}, but needs one for each of {job.group.size} ranks")


class Blocks(NamedTuple):
    """One buffer, divided among the ranks."""

    tensors: Tensors
    numels: list[int]

    @staticmethod
    def even(job: Job, whole: Tensor) -> Blocks:
        size = job.group.size
        part, rest = divmod(whole.numel(), size)
        if rest:
            job.reject(
                f"a tensor of {whole.numel()} elements cannot be divided equally among {size} ranks"
            )
        return Blocks([whole], [part] * size)

    @staticmethod
    def of_rows(job: Job, whole: Tensor, rows: Sequence[int]) -> Blocks:
        """So many rows for each rank, or equal parts if `rows` is empty."""
        height = whole.size(0) if whole.dim() else 1
        if not rows:
            if height % job.group.size:
                job.reject(
                    f"a tensor of {height} rows cannot be divided equally among {job.group.size} "
                    "ranks. Give split sizes"
                )
            return Blocks.even(job, whole)
        _require_one_for_each_rank(job, rows, "split sizes")
        for count in rows:
            if not 0 <= count <= height:
                job.reject(f"a split size is {count}, but must be from 0 to {height}")
        if sum(rows) != height:
            job.reject(f"the split sizes add up to {sum(rows)}, but the tensor has {height} rows")
        width = whole.numel() // max(height, 1)
        return Blocks([whole], [count * width for count in rows])

    @staticmethod
    def listed(job: Job, tensors: Tensors) -> Blocks:
        _require_one_for_each_rank(job, tensors, "tensors")
        return Blocks(tensors, [tensor.numel() for tensor in tensors])

    @staticmethod
    def nested(job: Job, lists: list[Tensors]) -> Blocks:
        _require_one_for_each_rank(job, lists, "lists")
        numels = [sum(tensor.numel() for tensor in tensors) for tensors in lists]
        return Blocks([tensor for tensors in lists for tensor in tensors], numels)

    def are_equal(self) -> bool:
        return len(set(self.numels)) <= 1

    def place(self, job: Job, own: Flat) -> int:
        """Where this rank's block starts. Checks that `own` is as large as that block."""
        rank = job.group.rank
        if own.numel != self.numels[rank]:
            job.reject(
                f"this rank's tensor has {own.numel} elements, but its part of the whole has "
                f"{self.numels[rank]}"
            )
        return sum(self.numels[:rank])


NO_BLOCKS = Blocks([], [])


def copy_when_done(job: Job, sources: Tensors, targets: Tensors) -> None:
    """Gloo's calls take a list of tensors on each rank, which may be on several GPUs."""
    for source, target in zip(sources, targets, strict=True):
        if target.shape != source.shape or target.dtype != source.dtype:
            job.reject("the tensors of one rank must have one shape and dtype")
        job.uses(target, writes=True)
    if targets:
        job.then(
            lambda: [target.copy_(source) for source, target in zip(sources, targets, strict=True)]
        )


def broadcast(job: Job, tensor: Tensor, root: int) -> None:
    own = [tensor]
    transfer = Transfer(job, codes.BROADCAST, *((own, []) if job.group.rank == root else ([], own)))
    transfer.set_root(root)
    transfer.start(tensor.numel())


def allreduce(job: Job, tensors: Tensors, op: int, factor: Factor) -> None:
    """As one call."""
    transfer = Transfer(job, codes.ALLREDUCE, tensors, tensors, op, factor)
    transfer.start(transfer.input.numel)


def allreduce_several(job: Job, first: Tensor, others: Tensors, op: int, factor: Factor) -> None:
    """Each of the tensors gets the result of all of them, on all ranks."""
    combine = _LOCALLY.get(op, torch.add)
    terms = (other.to(first.device) for other in others)
    job.on_start(lambda: first.copy_(functools.reduce(combine, terms, first)))
    allreduce(job, [first], op, factor)
    copy_when_done(job, [first] * len(others), others)


def allreduce_each(job: Job, tensors: Tensors, op: int, factor: Factor) -> None:
    """Small tensors of one dtype share a call."""
    small = (
        sum(each.numel() * each.itemsize for each in tensors) <= len(tensors) * _MOST_BYTES_TO_PACK
    )
    packs = small and len({tensor.dtype for tensor in tensors}) == 1
    for some in [tensors] if packs else ([tensor] for tensor in tensors):
        allreduce(job, some, op, factor)


def allreduce_compressed(job: Job, tensor: Tensor, residual: Tensor, compression: int) -> None:
    """Sums float32, and adds to `residual` what the compression leaves out."""
    for each in (tensor, residual):
        if (
            each.dtype != torch.float32
            or not each.is_contiguous()
            or each.numel() != tensor.numel()
        ):
            job.reject("it takes two contiguous float32 tensors of one size")
    tensors = [tensor]
    transfer = Transfer(job, codes.ALLREDUCE, tensors, tensors, SUM)
    transfer.compression, transfer.residual = compression, residual.data_ptr()
    Flat(job, [residual], element_of(torch.float32, True)).declare(job, writes=True)
    transfer.start(tensor.numel())


def reduce(job: Job, tensor: Tensor, root: int, op: int, factor: Factor) -> None:
    own = [tensor]
    transfer = Transfer(job, codes.REDUCE, own, own if job.group.rank == root else [], op, factor)
    transfer.set_root(root)
    transfer.start(tensor.numel())


def allgather(job: Job, output: Blocks, inputs: Tensors) -> None:
    equal = output.are_equal()
    transfer = Transfer(job, codes.ALLGATHER if equal else codes.ALLGATHERV, inputs, output.tensors)
    transfer.in_place = output.place(job, transfer.input)
    transfer.counts = () if equal else output.numels
    transfer.start(output.numels[0] if equal else 0)


def reduce_scatter(job: Job, output: Tensor, input: Blocks, op: int, factor: Factor) -> None:
    equal = input.are_equal()
    kind = codes.REDUCE_SCATTER if equal else codes.REDUCE_SCATTERV
    transfer = Transfer(job, kind, input.tensors, [output], op, factor)
    transfer.in_place = -input.place(job, transfer.output)
    transfer.counts = () if equal else input.numels
    transfer.start(input.numels[0] if equal else 0)


def gather(job: Job, output: Blocks, input: Tensor, root: int) -> None:
    """Only the root has blocks."""
    if not output.are_equal():
        job.reject("the tensors to gather into must be of one size")
    transfer = Transfer(job, codes.GATHER, [input], output.tensors)
    transfer.set_root(root)
    transfer.in_place = output.place(job, transfer.input) if output.numels else 0
    transfer.start(input.numel())


def scatter(job: Job, output: Tensor, input: Blocks, root: int) -> None:
    if not input.are_equal():
        job.reject("the tensors to scatter must be of one size")
    transfer = Transfer(job, codes.SCATTER, input.tensors, [output])
    transfer.set_root(root)
    transfer.in_place = -input.place(job, transfer.output) if input.numels else 0
    transfer.start(output.numel())


def alltoall(job: Job, output: Blocks, input: Blocks) -> None:
    """Always the uneven form, as a rank cannot tell from its own blocks that all are even."""
    sent, expected = input.numels[job.group.rank], output.numels[job.group.rank]
    if sent != expected:
        job.reject(f"it sends itself {sent} elements, but expects {expected}")
    transfer = Transfer(job, codes.ALLTOALLV, input.tensors, output.tensors)
    transfer.counts, transfer.receive_counts, transfer.in_place = input.numels, output.numels, None
    transfer.start(0)


def barrier(job: Job) -> None:
    job.operation.add(codes.BARRIER, 0, 1, 0, 0, 0, 0, 0, 0, 0, None, None)
