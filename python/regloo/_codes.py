"""The library's enumerations, by their numbers."""

from typing import Final

(
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTERV,
    BROADCAST,
    ALLGATHER,
    ALLGATHERV,
    GATHER,
    GATHERV,
    SCATTER,
    ALLTOALL,
    ALLTOALLV,
    BARRIER,
) = range(13)


def _numbered(names: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split())}


TYPES: Final = _numbered(
    "opaque bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64"
)
OPS: Final = _numbered("sum product min max avg bit_and bit_or bit_xor")
COMPRESSIONS: Final = _numbered("auto none bfloat16 int8")
ANY_SOURCE: Final = -1
