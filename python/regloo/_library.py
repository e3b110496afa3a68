"""The compiled part of the package. Its threads stop calling Python when that ends."""

import atexit

from . import _core as core

__all__ = ["core"]


class _AfterExitHandlers:
    """Other handlers may need futures. atexit drops its arguments once all handlers have run."""

    def __del__(self) -> None:
        core.stop_callbacks()


atexit.register(lambda _: None, _AfterExitHandlers())
