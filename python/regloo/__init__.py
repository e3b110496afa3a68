"""Collective communication for NumPy, anything with DLPack, and torch.distributed.

`regloo.connect()` joins the ranks of a job. In PyTorch, call `init_process_group("regloo")`, or
`regloo.replace_gloo()` for code that names gloo. Importing this package never imports torch.
"""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ._after_import import after_import
from ._errors import Error, ErrorCode

if TYPE_CHECKING:
    from ._torch.api import Options, link_to, stats, zeros
    from ._torch.compression import CompressionState, compression_hook
    from ._watching import Stats, set_log_callback
    from ._work import Received, Work
    from ._world import World, connect, join

__all__ = [
    "CompressionState",
    "Error",
    "ErrorCode",
    "Options",
    "Received",
    "Stats",
    "Work",
    "World",
    "compression_hook",
    "connect",
    "join",
    "link_to",
    "prefix",
    "register",
    "replace_gloo",
    "set_log_callback",
    "stats",
    "zeros",
]

# These load the library or torch, and so wait until they are used.
_NAMES_IN = {
    "._torch.api": ("Options", "link_to", "stats", "zeros"),
    "._torch.compression": ("CompressionState", "compression_hook"),
    "._watching": ("Stats", "set_log_callback"),
    "._work": ("Received", "Work"),
    "._world": ("World", "connect", "join"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(module, __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


def prefix() -> Path:
    """The folder whose `include`, `lib` and `lib/pkgconfig` serve C and C++ programs."""
    return Path(__file__).parent


def register() -> None:
    """Makes the backend "regloo" known to torch. Importing both packages has done so already."""
    from ._torch import register

    register()


def replace_gloo() -> None:
    """From now on torch gives regloo to whoever asks for gloo, in child processes too."""
    os.environ["REGLOO_REPLACE_GLOO"] = "1"
    after_import("torch", lambda: importlib.import_module("._torch.gloo", __name__).take_place())


after_import("torch", register)
