"""File or array to `Image`. Each format's library is imported when that format is met."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fcmseg.load.names import files_of, is_readable_name, stem

if TYPE_CHECKING:
    from fcmseg.load.grid import load_aligned, load_mask
    from fcmseg.load.source import load_image

__all__ = ["files_of", "is_readable_name", "load_aligned", "load_image", "load_mask", "stem"]

_NEED_NUMPY = {"load_aligned": "grid", "load_mask": "grid", "load_image": "source"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_NUMPY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEED_NUMPY[name]}"), name)
