"""The sum of sparse tensors: every rank gathers all entries, and adds those with equal indices."""

from __future__ import annotations

import hashlib
import struct
import threading
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from .._codes import ALLGATHER, TYPES
from .collectives import Blocks, allgather
from .flat import Factor, Tensors
from .transfer import AVG, PREMUL_SUM, SUM, factor_for, objection_to

if TYPE_CHECKING:
    from .job import Job

# A sum replaces its tensor's indices and values, while a later call may be looking them up.
_entries_lock = threading.Lock()


class _Entries(NamedTuple):
    """Those of all ranks."""

    indices: Tensor
    values: Tensor
    shape: torch.Size

    def sum(self, terms: Tensor) -> Tensor:
        """A tensor with these indices and other values, in which equal indices are added."""
        return torch.sparse_coo_tensor(
            self.indices, terms, self.shape, device=terms.device, check_invariants=False
        ).coalesce()


def _average_integers(entries: _Entries, ranks: int) -> Tensor:
    """Quotients and remainders are added apart, so that nothing overflows."""
    values = entries.values.long()
    rest = entries.sum(values.fmod(ranks))._values()
    average = entries.sum(values.div(ranks, rounding_mode="trunc"))
    whole = average._values().add_(rest.div(ranks, rounding_mode="trunc"))
    # A fraction of the other sign takes the average toward zero.
    sign = whole.sign()
    whole.sub_(sign * (sign * rest.fmod(ranks)).lt(0))
    return average


def _average_floats(entries: _Entries, ranks: int) -> Tensor:
    values = entries.values.to(torch.cdouble if entries.values.is_complex() else torch.double)
    average = entries.sum(values)
    means = average._values().div_(ranks)
    if values.dtype == entries.values.dtype:
        # There is no wider type. Scaling by a power of two is exact, but for the smallest numbers.
        scale = 1 << (ranks - 1).bit_length()
        scaled = entries.sum(values / scale)._values().div_(ranks).mul_(scale)
        means.copy_(torch.where(means.isfinite(), means, scaled))
    return average


def _combine(entries: _Entries, op: int, ranks: int) -> Tensor:
    """The result may have a wider dtype than the entries."""
    values = entries.values
    if op != AVG:
        return entries.sum(
            values.float() if values.is_floating_point() and values.itemsize < 4 else values
        )
    floating = values.is_floating_point() or values.is_complex()
    return _average_floats(entries, ranks) if floating else _average_integers(entries, ranks)


def _form_of(tensor: Tensor, op: int) -> int:
    """A hash of all that must be the same on every rank."""
    text = repr((tuple(tensor.shape), tensor.sparse_dim(), tensor.dtype, op))
    return int(struct.unpack("q", hashlib.blake2b(text.encode(), digest_size=8).digest())[0])


def _gather_rows(job: Job, own: Tensor, rows: list[int]) -> Tensor:
    whole = own.new_empty((sum(rows), *own.shape[1:]))
    allgather(job, Blocks.of_rows(job, whole, rows), [own])
    return whole


def _start(job: Job, tensors: Tensors, op: int, factor: Factor) -> None:
    own = sum((each.to(job.device) for each in tensors[1:]), tensors[0]).coalesce()
    form = _form_of(own, op)
    own_values = own._values() if factor is None else own._values() * factor
    outline = torch.tensor([own._nnz(), form], device="cpu")
    outlines = outline.new_empty((job.group.size, 2))

    def gather() -> None:
        rows, forms = outlines.t().tolist()
        for rank, other in enumerate(forms):
            if other != form:
                job.reject(
                    f"its sparse tensor has the shape {list(own.shape)} and dtype {own.dtype}, but "
                    f"rank {rank} has another shape, dtype or op"
                )
        indices = _gather_rows(job, own._indices().t(), rows).t()
        entries = _Entries(indices, _gather_rows(job, own_values, rows), own.shape)
        job.then(lambda: replace(_combine(entries, op, len(rows))))

    def replace(result: Tensor) -> None:
        with _entries_lock:
            for tensor in tensors:
                tensor.copy_(result)

    job.then(gather)
    # They are on the host, wherever the job's tensors are.
    buffers = outline.data_ptr(), 0, outlines.data_ptr(), 0
    job.operation.add(ALLGATHER, TYPES["int64"], 8, 0, 0, 2, *buffers, (outline, outlines), None)


def allreduce(job: Job, tensors: Tensors, op: int, factor: Factor) -> None:
    """Each of the tensors gets the sum of all of them, on all ranks."""
    if op not in (SUM, AVG, PREMUL_SUM):
        job.reject("sparse tensors take only SUM, AVG and PREMUL_SUM")
    if objection := objection_to(op, tensors[0].dtype):
        job.reject(objection)
    for tensor in tensors:
        if not tensor.is_sparse or tensor.shape != tensors[0].shape:
            job.reject("the tensors of one rank must have one layout and shape")
        # The tensor itself stands for the entries that it will have after an earlier sum.
        job.operation.uses(tensor._cdata, 1, True)
        with _entries_lock:
            entries = tensor._indices(), tensor._values()
        for part in entries:
            job.uses(part, writes=False)
    factor = factor_for(job, factor)
    job.on_start(lambda: _start(job, tensors, op, factor))
