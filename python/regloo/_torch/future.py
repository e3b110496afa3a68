"""Futures whose callbacks take a place in their group's start queue when they are attached."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch

from .._library import core
from . import shell

_Base = torch.futures.Future
_QUANTIZATION_HOOKS = "torch.distributed.algorithms.ddp_comm_hooks.quantization_hooks"


def called_by_quantization_hook() -> bool:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_globals.get("__name__") == _QUANTIZATION_HOOKS


def _following_current_streams(
    callback: Callable[[Any], object], devices: Sequence[torch.device]
) -> Callable[[Any], object]:
    """A callback gets other streams, and would overtake what was queued before it was attached.
    Torch's ZeRO hook then loses a broadcast to the copy that sets its buckets up."""
    events = {device: torch.cuda.current_stream(device).record_event() for device in devices}

    def follow(future: object) -> None:
        with suppress(RuntimeError):  # The GPU has stopped, and others wait to hear of that.
            for device, event in events.items():
                event.wait(torch.cuda.current_stream(device))
        callback(future)

    return follow


class Future(_Base[Any]):
    """Without `groups`, as for a message, callbacks run as those of any future."""

    def __init__(
        self, groups: Sequence[core.Group] = (), devices: Sequence[torch.device] = ()
    ) -> None:
        super().__init__(devices=list(devices))
        self.groups = groups
        self.devices = devices
        self._error: BaseException | None = None

    def fail(self, error: BaseException) -> None:
        self._error = error
        shell.fail(self, error)

    def _take(self, inherited: Callable[[], Any]) -> Any:
        try:
            return inherited()
        except Exception as error:
            raise self._error or error from None

    def wait(self) -> Any:
        return self._take(super().wait)

    def value(self) -> Any:
        return self._take(super().value)

    def await_end(self) -> None:
        """Also makes the current streams follow its value."""
        try:
            super().wait()
        except Exception:
            return  # The error is for whoever asks for the value.

    def add_done_callback(self, callback: Callable[[Any], object]) -> None:
        if self.devices:
            callback = _following_current_streams(callback, self.devices)
        if not self.groups or self.done():  # In that case it runs now, and so in order.
            super().add_done_callback(lambda _: callback(self))  # type: ignore[arg-type]
        else:
            super().add_done_callback(core.defer(self.groups, lambda: self._run(callback)))

    def _run(self, callback: Callable[[Any], object]) -> None:
        if not self.devices:
            callback(self)
            return

        def on_own_streams(_turn: object) -> None:
            self.await_end()
            callback(self)

        # Torch gives a future's callbacks streams of their own.
        with torch.cuda.device(self.devices[0]):
            turn: _Base[None] = _Base(devices=list(self.devices))
            turn.add_done_callback(on_own_streams)
            turn.set_result(None)

    def then(self, callback: Callable[[Any], Any]) -> Future:
        child = Future(self.groups, self.devices)
        # Those hooks' callbacks read tensors of another stream that only their closures keep. The
        # allocator would reuse that memory while their kernels are still queued.
        awaits_kernels = called_by_quantization_hook()

        def settle(_self: object) -> None:
            try:
                value = callback(self)
                for device in self.devices if awaits_kernels else ():
                    torch.cuda.current_stream(device).synchronize()
            except BaseException as error:
                text = f"{type(error).__name__}: {error}"
                failure = RuntimeError(f"Got the following error when running the callback: {text}")
                failure.__cause__ = error
                child.fail(failure)
            else:
                child.set_result(value)

        self.add_done_callback(settle)
        return child


def collect_all(futures: Sequence[Any], inherited: Callable[[Sequence[Any]], Any]) -> Any:
    """What `torch.futures.collect_all` gives. It is one of these if it waits for these alone."""
    ours = [future for future in futures if isinstance(future, Future)]
    pending = [future for future in futures if future is not None and not future.done()]
    if not ours or None in futures or not all(getattr(each, "groups", ()) for each in pending):
        return inherited(futures)
    whole = Future([group for future in ours for group in future.groups])
    futures = list(futures)

    def settle(collected: Any) -> None:
        try:
            collected.wait()
        except Exception as error:
            whole.fail(next((future._error for future in ours if future._error), error))
        else:
            whole.set_result(futures)

    inherited(futures).add_done_callback(settle)
    return whole
