"""Statistics and the log."""

from __future__ import annotations

import atexit
import logging
from collections.abc import Callable
from dataclasses import dataclass

from ._library import core

_LEVELS = (logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG)


@dataclass(frozen=True)
class CallStats:
    calls: int
    bytes: int
    waited: float


@dataclass(frozen=True)
class PeerStats:
    transport: str
    transfers: int
    bytes_sent: int
    bytes_received: int
    waited: float


@dataclass(frozen=True)
class Stats:
    """What one rank has done with a group, by kind of call and by rank. Times are in seconds."""

    calls: dict[str, CallStats]
    peers: dict[int, PeerStats]


def stats_of(context: core.Context) -> Stats:
    calls, peers = context.stats()
    return Stats(
        {name: CallStats(count, size, waited / 1e9) for name, count, size, waited in calls},
        {peer[0]: PeerStats(*peer[1:5], peer[5] / 1e9) for peer in peers},
    )


def set_log_callback(callback: Callable[[int, str], object] | None) -> None:
    """Takes the log in place of stderr, with the levels of `logging`: pass a logger's `log`.

    It is called on any thread, and must not call the library. None gives the log back.
    """
    core.set_log_callback(
        None
        if callback is None
        else lambda level, text: callback(_LEVELS[level], text.decode(errors="replace"))
    )


atexit.register(set_log_callback, None)
