"""scikit-build-core, building for the torch that the user has, or else for the newest."""

from collections.abc import Mapping
from typing import Any

from find_torch import OLDEST, find_torch, version_of
from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

ANY_TORCH = f"torch>={OLDEST}"


def _torch_if_missing() -> list[str]:
    return [] if find_torch() else [ANY_TORCH]


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *_torch_if_missing()]


def get_requires_for_build_editable(config_settings: dict[str, Any] | None = None) -> list[str]:
    return [*build.get_requires_for_build_editable(config_settings), *_torch_if_missing()]


def dynamic_metadata(_settings: Mapping[str, Any], _project: Mapping[str, Any]) -> dict[str, Any]:
    """A wheel depends on the release that it was built for, in its CPU or any CUDA build."""
    torch = find_torch()
    release = version_of(torch).partition("+")[0] if torch else None
    return {"dependencies": [f"torch=={release}" if release else ANY_TORCH]}


def dynamic_wheel(_settings: Mapping[str, Any]) -> dict[str, bool]:
    """The wheels of one source distribution differ in that."""
    return {"dependencies": True}
