"""Fast fuzzy c-means segmentation for photos, brain MRI and arrays.

Names load on first use, so that the command starts without NumPy or numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fcmseg.errors import FcmsegError, FcmsegWarning, InputError, OptionError, OutputError
from fcmseg.version import __version__

if TYPE_CHECKING:
    from fcmseg.api import segment
    from fcmseg.engine.choose import choose_c
    from fcmseg.engine.clusters import Model
    from fcmseg.engine.fit import cluster
    from fcmseg.engine.validity import validity
    from fcmseg.results import Segmentation
    from fcmseg.sources import load_model

_HOMES = {
    "Model": "engine.clusters",
    "Segmentation": "results",
    "choose_c": "engine.choose",
    "cluster": "engine.fit",
    "load_model": "sources",
    "segment": "api",
    "validity": "engine.validity",
}

__all__ = [
    "FcmsegError",
    "FcmsegWarning",
    "InputError",
    "Model",
    "OptionError",
    "OutputError",
    "Segmentation",
    "__version__",
    "choose_c",
    "cluster",
    "load_model",
    "segment",
    "validity",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fcmseg' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"fcmseg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
