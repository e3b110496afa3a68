"""What makes a Group and its Jobs classes of this torch release.

`Backend(group)` is the backend, and `Options` are its options. `succeed` and `fail` complete a
future so that torch's C++ understands it. They come from a module that was compiled for the
release, or else from subclass.py.
"""

import importlib
import re
import sys
from typing import TYPE_CHECKING

import torch

__all__ = ["HAS_FINISHED_WORK", "Backend", "Options", "fail", "succeed"]

# Torch 2.14 has subclasses too, but cannot tell whether their work has finished.
_OLDEST, _FIRST_WITH_SUBCLASSES = (2, 11), (2, 16)

if TYPE_CHECKING:
    from .subclass import Backend, Options, fail, succeed
else:
    _version = torch.__version__.partition("+")[0]
    _release = tuple(int(part) for part in _version.split(".")[:2])
    if _release < _OLDEST:
        raise ImportError(f"regloo needs torch 2.11 or later, but this is {_version}. Upgrade it.")
    try:
        _shell = importlib.import_module("._shell_" + re.sub(r"\W", "_", _version), __package__)
    except ImportError as error:
        if _release < _FIRST_WITH_SUBCLASSES:
            raise ImportError(
                f"This regloo was not built for this torch, {torch.__version__} ({error}). "
                "Upgrade torch to 2.16 or later, or build regloo from its source folder or git URL:"
                f"\n\n    {sys.executable} -m pip install --force-reinstall --no-cache-dir SOURCE"
            ) from None
        from . import subclass as _shell
    Backend, Options, fail, succeed = _shell.Backend, _shell.Options, _shell.fail, _shell.succeed

# Torch's flight recorder needs a Work even for a call that has succeeded at once.
HAS_FINISHED_WORK = not Backend.__module__.endswith(".subclass")
"""Whether the shell makes one that needs no Job."""
