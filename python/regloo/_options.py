"""From the keyword arguments of World's methods to the library's numbers."""

from __future__ import annotations

import math
import operator
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

from ._codes import COMPRESSIONS, OPS

if TYPE_CHECKING:
    from ._core import Settings, Stream

Op: TypeAlias = Literal["sum", "product", "min", "max", "avg", "bit_and", "bit_or", "bit_xor"]
Time: TypeAlias = float | timedelta
"""In seconds, if it is a number."""


class ObjectOptions(TypedDict, total=False):
    tag: int
    timeout: Time | None


class MessageOptions(ObjectOptions, total=False):
    stream: object
    """For an array on a GPU: a stream of CuPy or PyTorch, or a handle. Or the default stream."""
    queued: bool
    """The call returns once it is queued on the stream, and holds that instead."""


class CallOptions(MessageOptions, total=False):
    compression: Literal["auto", "none", "bfloat16", "int8"]
    algorithm: str


def milliseconds(time: Time | None) -> int:
    """-1 for None. The library takes 0 for no limit."""
    if time is None:
        return -1
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if not seconds > 0:
        raise ValueError(f"The timeout is {time}, but must be positive. math.inf waits for ever.")
    return math.ceil(seconds * 1000) if seconds < 1e12 else 0


class _Choices(dict[str, int]):
    def __init__(self, what: str, numbers: dict[str, int], **aliases: str) -> None:
        super().__init__(numbers)
        self._what = what
        self._aliases = aliases

    def __missing__(self, given: str) -> int:
        name = str(given).lower()
        if (number := self.get(self._aliases.get(name, name))) is None:
            raise ValueError(f"The {self._what} is {given!r}, but must be one of {[*self]}.")
        return number


OP_NUMBERS = _Choices(
    "op", OPS, prod="product", mean="avg", band="bit_and", bor="bit_or", bxor="bit_xor"
)
_COMPRESSION_NUMBERS = _Choices("compression", COMPRESSIONS, bf16="bfloat16")


def stream_of(stream: object, queued: bool = False) -> Stream:
    if stream is None:
        return (0, True) if queued else None
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1], queued
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0:
        raise TypeError(f"The stream is {stream!r}, but must be a CUDA stream or its handle.")
    return handle, queued


def settings(
    *,
    tag: int = 0,
    timeout: Time | None = None,
    stream: object = None,
    queued: bool = False,
    compression: str = "auto",
    algorithm: str = "auto",
) -> Settings:
    if not 0 <= operator.index(tag) < 1 << 64:
        raise ValueError(f"The tag is {tag}, but must fit 64 bits and not be negative.")
    if not isinstance(algorithm, str):
        raise TypeError(f'The algorithm is {algorithm!r}, but must be a name, such as "auto".')
    return (
        stream_of(stream, queued),
        tag,
        milliseconds(timeout),
        _COMPRESSION_NUMBERS[compression],
        algorithm,
    )
