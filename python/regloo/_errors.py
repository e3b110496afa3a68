"""How a call fails. A bad argument is a ValueError or a TypeError instead."""

import enum
from collections.abc import Iterable


class ErrorCode(enum.IntEnum):
    """Why a call failed. All ranks report the first failure, not its consequences."""

    OTHER = 0
    TIMEOUT = 1
    RANK_LOST = 2
    MISMATCH = 3
    ABORTED = 4
    LINK_BROKEN = 5


class Error(RuntimeError):
    """A failure, which ends its group. `ranks` are the culprits, if any are known."""

    __module__ = "regloo"

    def __init__(self, message: str, code: int = 0, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.code = ErrorCode(code)
        self.ranks = tuple(ranks)
