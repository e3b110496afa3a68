"""Tensors as runs of memory. All strides are dealt with here."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._codes import TYPES

if TYPE_CHECKING:
    from .job import Job

Tensors: TypeAlias = list[Tensor]
Factor: TypeAlias = float | Tensor | None
"""That of PREMUL_SUM."""

_STRIDED = torch.strided
OPAQUE = TYPES["opaque"]


class Element(NamedTuple):
    """How the elements of a dtype are handed to the library."""

    dtype: torch.dtype
    carrier: torch.dtype
    """The dtype of the memory that the library sees."""
    type: int
    size: int
    scalars: int
    """The library's elements in one of torch's."""


@functools.cache
def element_of(dtype: torch.dtype, reduced: bool) -> Element:
    """Complex numbers travel as pairs, and float8 is reduced as float32."""
    carrier = torch.float32 if reduced and str(dtype).startswith("torch.float8") else dtype
    scalar = carrier.to_real()
    code = TYPES.get(str(scalar).removeprefix("torch."), OPAQUE)
    return Element(dtype, carrier, code, scalar.itemsize, carrier.itemsize // scalar.itemsize)


class Flat:
    """Tensors as one run, in row-major order: their own memory if it is one, or else a copy."""

    copy: Tensor | None = None

    def __init__(self, job: Job, tensors: Tensors, element: Element) -> None:
        """Checks the tensors, but leaves their memory alone until `load`."""
        self.tensors = tensors
        self.element = element
        one_run = element.carrier is element.dtype
        address = nbytes = 0
        first = None
        for tensor in tensors:
            if tensor.layout is not _STRIDED or tensor.is_quantized or tensor.is_nested:
                job.reject("it takes only dense tensors, and only all_reduce takes sparse COO ones")
            if tensor.dtype is not element.dtype:
                job.reject(
                    f"its tensors must have one dtype, but have {element.dtype} and {tensor.dtype}"
                )
            if not tensor.is_cpu if job.stream is None else tensor.device != job.device:
                job.reject(
                    "its tensors must be on one device, "
                    f"but are on {job.device} and {tensor.device}"
                )
            if size := tensor.nbytes:
                if first is None:
                    first, address = tensor, tensor.data_ptr()
                elif one_run:
                    one_run = tensor.data_ptr() == address + nbytes and _share_storage(
                        first, tensor
                    )
                one_run = (
                    one_run and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
                )
                nbytes += size
        self.one_run = one_run or not nbytes
        self.address = address
        self.numel = nbytes // element.dtype.itemsize
        self.nbytes = self.numel * element.size * element.scalars

    def declare(self, job: Job, *, writes: bool) -> None:
        for tensor in self.tensors:
            job.uses(tensor, writes=writes)

    def load(self, *, needed: bool = True) -> None:
        """Makes it one run, which has the tensors' contents if they are needed."""
        if not self.one_run:
            self.detach(needed=needed)

    def detach(self, *, needed: bool = True) -> None:
        """From now on it is a copy."""
        if self.copy is None and self.numel:
            device = self.tensors[0].device
            self.copy = torch.empty(self.numel, dtype=self.element.carrier, device=device)
            self.address = self.copy.data_ptr()
            for tensor, piece in self._pieces() if needed else ():
                piece.copy_(tensor)

    def multiply(self, factor: Tensor | float) -> None:
        self.detach()
        if self.copy is not None:
            self.copy.mul_(factor)

    def write_back(self) -> None:
        """Brings the tensors up to date with the copy."""
        for tensor, piece in self._pieces():
            tensor.copy_(piece)

    def overwrite(self, data: Tensor) -> None:
        """In place of `load`: replaces the first bytes of its one tensor with these."""
        if data.numel():
            self.load()
            run = self.tensors[0] if self.copy is None else self.copy
            run.view(-1).view(torch.uint8)[: data.numel()].copy_(data)
            self.write_back()

    def _pieces(self) -> Iterator[tuple[Tensor, Tensor]]:
        if self.copy is not None:
            pieces = self._copyable(self.copy).split([tensor.numel() for tensor in self.tensors])
            for tensor, piece in zip(self.tensors, pieces, strict=True):
                yield self._copyable(tensor), piece.view(tensor.shape)

    def _copyable(self, tensor: Tensor) -> Tensor:
        """Torch has no copy kernel for some dtypes that only hold bits."""
        if self.element.type != OPAQUE:
            return tensor
        return tensor.view(torch.uint8 if tensor.itemsize == 1 else torch.int16)


def _share_storage(one: Tensor, other: Tensor) -> bool:
    return one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()
