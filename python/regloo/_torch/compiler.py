"""Keeps torch.compile out of the backend, which it would trace when compiled code calls it."""

import contextlib
from types import FunctionType
from typing import TypeVar

import torch

C = TypeVar("C", bound=type)


def hide_from_compiler(cls: C) -> C:
    """`torch.compiler.disable` would import the compiler, and add a microsecond to each call."""
    with contextlib.suppress(AttributeError):  # A later release may not have these names.
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        for method in vars(cls).values():
            if isinstance(method, FunctionType):
                frames.set_code_exec_strategy(method.__code__, skip)
    return cls
