"""Maps are made on first use, by when the caller may have rewritten the array or the file."""

import mmap
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.fingerprints import fingerprint
from fcmseg.base.image import Array, Scene
from fcmseg.base.parallel import memory_budget

Check = Callable[[], None]

_PIECE = 1 << 20


def secured(scene: Scene, source: Any) -> tuple[Scene, Check | None]:
    """The scene with values of its own or, where an array is too large to copy, with a check."""
    data = scene.image.data
    if isinstance(source, str | os.PathLike):
        if not _is_mapped(data):
            return scene, None
    elif isinstance(source, np.ndarray) and not np.may_share_memory(data, source):
        return scene, None
    elif data.nbytes > memory_budget() // 4:
        return scene, _unchanged(data)
    return replace(scene, image=replace(scene.image, data=data.copy("K"))), None


def _is_mapped(data: Any) -> bool:
    while isinstance(data, np.ndarray):
        data = data.base
    return isinstance(data, mmap.mmap)


def _unchanged(data: Array) -> Check:
    def digest() -> str:
        pieces: Any = np.nditer(data, ["external_loop", "buffered"], buffersize=_PIECE)
        return fingerprint(np.ascontiguousarray(piece) for piece in pieces)

    def check() -> None:
        if digest() != before:
            raise InputError(
                "the array has changed since it was segmented, and was too large to copy: "
                "read the maps first, or allow four times its size as max_memory"
            )

    before = digest()
    return check
