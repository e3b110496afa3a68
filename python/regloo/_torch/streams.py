"""The order of a group's work on CUDA streams."""

from __future__ import annotations

import threading
import time
from collections import deque

import torch
from torch.cuda import Event, Stream

from .._library import core


def is_capturing(stream: Stream) -> bool:
    with torch.cuda.stream(stream):
        return torch.cuda.is_current_stream_capturing()


class QueuedWork:
    """What the steps of a group's jobs have queued, such as copies into strided outputs.

    It may still be running when its job has finished, so other streams must follow it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[Stream, Event] = {}
        self._kept: deque[tuple[torch.Tensor, Event]] = deque()
        self._side_streams: dict[torch.device, Stream] = {}

    def __bool__(self) -> bool:
        return bool(self._latest or self._kept)

    def add(self, stream: Stream, event: Event) -> None:
        with self._lock:
            self._latest[stream] = event

    def keep(self, tensor: torch.Tensor, event: Event) -> None:
        """Keeps a tensor that torch's allocator cannot, until the event has passed."""
        self._kept.append((tensor, event))

    def _unfinished(self) -> dict[Stream, Event]:
        released = []  # Freeing may wait for the GPU, so not under the lock.
        with self._lock:
            while self._kept and self._kept[0][1].query():
                released.append(self._kept.popleft())
            self._latest = {each: end for each, end in self._latest.items() if not end.query()}
            return dict(self._latest)

    def block_current_streams(self) -> None:
        for stream, event in self._unfinished().items() if self else ():
            event.wait(torch.cuda.current_stream(stream.device))

    def synchronize(self) -> None:
        for event in self._unfinished().values():
            event.synchronize()

    def wait_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        try:
            while self._unfinished() and time.monotonic() < deadline:
                time.sleep(0.001)
        except RuntimeError:
            return  # The GPU has stopped.

    def side_stream(self, device: torch.device) -> Stream:
        """For the asynchronous calls that are queued."""
        if device not in self._side_streams:
            self._side_streams.setdefault(device, Stream(device, priority=-1))
        return self._side_streams[device]


class CapturedMessages:
    """A group's messages in the graph that is being captured.

    Each is a branch of its own, so the order that the scheduler keeps among live calls has to be
    given to the graph as edges.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[core.Operation, Stream, Event]] = []

    def forget_ended_captures(self) -> None:
        """Comes before a call opens a branch, which may be on a stream of an earlier graph."""
        self._entries = [entry for entry in self._entries if is_capturing(entry[1])]

    def order(self, operation: core.Operation, stream: Stream) -> None:
        for message, _, end in self._entries:
            if operation.follows(message):
                end.wait(stream)

    def add(self, message: core.Operation, stream: Stream, end: Event) -> None:
        self._entries.append((message, stream, end))
