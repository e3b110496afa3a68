"""One call of the library, from tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from .._codes import OPS, TYPES
from .flat import OPAQUE, Factor, Flat, Tensors, element_of

if TYPE_CHECKING:
    from .job import Job

# Torch's ReduceOps.
SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR, PREMUL_SUM = range(9)
_NAMES = ("sum", "avg", "product", "min", "max", "bit_and", "bit_or", "bit_xor", "sum")
_CODES = [OPS[name] for name in _NAMES]


@functools.cache
def objection_to(op: int, dtype: torch.dtype) -> str | None:
    """The library checks this too, but only when the job starts, which may be after the call."""
    if not SUM <= op <= PREMUL_SUM:
        return "its ReduceOp is none that regloo knows"
    if dtype.is_complex and op not in (SUM, AVG, PREMUL_SUM):
        return "complex tensors take only SUM, AVG and PREMUL_SUM"
    floating = dtype.is_complex or dtype.is_floating_point
    if op == PREMUL_SUM and not floating:
        return f"PREMUL_SUM takes floating-point tensors, but got {dtype}"
    bad = floating if op in (BAND, BOR, BXOR) else op == AVG and dtype == torch.bool
    if bad or element_of(dtype, True).type == OPAQUE:
        return (
            f"the dtype {dtype} has no operator {_NAMES[op]}. Bitwise operators take integers and "
            "bool, and AVG takes numbers"
        )
    return None


@functools.cache
def plain_reductions() -> list[tuple[torch.dtype, int, int, int]]:
    """The dtypes and ops that the library takes as they are, with its numbers for the two."""
    dtypes = [getattr(torch, name) for name, code in TYPES.items() if code != OPAQUE]
    return [
        (dtype, op, element_of(dtype, True).type, _CODES[op])
        for dtype in dtypes
        for op in range(PREMUL_SUM)
        if not objection_to(op, dtype)
    ]


def factor_for(job: Job, factor: Factor) -> Factor:
    """One that is a tensor is read when the job starts."""
    if isinstance(factor, torch.Tensor):
        job.uses(factor, writes=False)
        return factor.detach().reshape(())
    return factor


class Transfer:
    """Its builder sets what differs from these defaults, and then starts it."""

    root = 0
    counts: Sequence[int] = ()
    """In torch's elements, as are all counts here."""
    receive_counts: Sequence[int] = ()
    compression = 0
    residual = 0
    in_place: int | None = 0
    """By how many elements the input may lie behind the output without being copied first."""

    def __init__(
        self,
        job: Job,
        kind: int,
        inputs: Tensors,
        outputs: Tensors,
        op: int | None = None,
        factor: Factor = None,
    ) -> None:
        dtype = (inputs or outputs)[0].dtype
        if op is not None and (objection := objection_to(op, dtype)):
            job.reject(objection)
        self._job = job
        self._kind = kind
        self._op = _CODES[op] if op else 0
        self._factor = None if factor is None else factor_for(job, factor)
        self._element = element = element_of(dtype, op is not None)
        self.input = Flat(job, inputs, element)
        shared = outputs is inputs and factor is None
        self.output = self.input if shared else Flat(job, outputs, element)

    def set_root(self, root: int) -> None:
        if not 0 <= root < self._job.group.size:
            self._job.reject(f"root is {root}, but must be from 0 to {self._job.group.size - 1}")
        self.root = root

    def start(self, count: int) -> None:
        job, source, target = self._job, self.input, self.output
        plain = source.one_run and target.one_run and self._factor is None
        plain = plain and (source is target or not self._overlaps())
        if plain and job.stream is None:
            self._add(count)  # It needs no step, and so no GIL.
            return
        if source is not target:
            source.declare(job, writes=False)
        target.declare(job, writes=True)
        if plain:
            job.on_start_only_call(lambda: self._add(count))
            return
        if not target.one_run:
            job.then(target.write_back)
        job.on_start(lambda: self._load_and_add(count))

    def _overlaps(self) -> bool:
        source, target, element = self.input, self.output, self._element
        distance = source.address - target.address
        if self.in_place is not None and distance == self.in_place * element.size * element.scalars:
            return False
        return distance < target.nbytes and -distance < source.nbytes

    def _load_and_add(self, count: int) -> None:
        self.input.load()
        if self.output is not self.input:
            self.output.load(needed=False)
            if self._factor is not None:
                self.input.multiply(self._factor)
            elif self._overlaps():
                self.input.detach()
        self._add(count)

    def _add(self, count: int) -> None:
        job, source, target = self._job, self.input, self.output
        _, _, code, size, scalars = self._element
        extras = None
        if self.counts or job.stream or self.compression:
            counts = [each * scalars for each in self.counts]
            receive_counts = [each * scalars for each in self.receive_counts]
            extras = counts, receive_counts, job.stream, self.compression, self.residual
        # The root of a broadcast names its input as its output too, but nothing is written.
        output = target.address if target.tensors else source.address
        job.operation.add(
            self._kind, code, size, self._op, self.root, count * scalars,
            source.address, source.nbytes, output, target.nbytes, (source, target), extras,
        )  # fmt: skip
