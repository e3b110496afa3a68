"""Each of these checks its arguments, and adds one message to a job."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .flat import OPAQUE, Flat, element_of

if TYPE_CHECKING:
    from .job import Job


def _prepare(job: Job, tensor: Tensor, peer: int, tag: int, *, writes: bool) -> Flat:
    job.operation.set_route(peer, tag)
    flat = Flat(job, [tensor], element_of(tensor.dtype, False))
    flat.declare(job, writes=writes)
    return flat


def _add(job: Job, flat: Flat) -> None:
    flat.load()
    job.operation.add_message(flat.address, flat.nbytes, flat.element.type, job.stream, flat)


def send(job: Job, tensor: Tensor, rank: int, tag: int) -> None:
    flat = _prepare(job, tensor, rank, tag, writes=False)
    if flat.one_run and job.stream is None:
        _add(job, flat)
    else:
        job.on_start(lambda: _add(job, flat))


def receive(job: Job, tensor: Tensor, rank: int, tag: int) -> None:
    """A shorter message leaves the rest of the tensor as it was."""
    flat = _prepare(job, tensor, rank, tag, writes=True)

    def start() -> None:
        if not job.operation.is_memory_in_use():
            _add(job, flat)
            if not flat.one_run:
                job.then(flat.write_back)
            return
        # Ranks that each send a tensor and then receive into it would all wait for their sends.
        buffer = torch.empty(flat.nbytes, dtype=torch.uint8, device=job.device)
        job.then(lambda: flat.overwrite(buffer[: job.operation.received()[1]]))
        job.operation.add_message(buffer.data_ptr(), flat.nbytes, OPAQUE, job.stream, buffer)

    job.on_start(start)
