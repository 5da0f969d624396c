"""Loading cached kernels without numba's compiler. No other module uses numba's private names."""

import importlib
import os
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# Looked up now, so that a numba without them fails this import and not a later call.
_load, _initialize = FunctionCache._load_overload, rtsys.initialize

if hasattr(os, "register_at_fork"):  # A child must not inherit a lock that another thread holds.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own first imports all that it could compile, SciPy included, which takes longer
        # than segmenting a photo. Compiled code needs only the runtime.
        _initialize(target_context)
        with suppress(OSError):
            return _load(self, sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs the next run time, not this one its result.
            super().save_overload(sig, data)


def adopt(compiled: Any) -> None:
    """Take over the cache of a function for which caching is enabled."""
    if type(getattr(compiled, "_cache", None)) is FunctionCache:
        compiled._cache.__class__ = _Cache


def start_runtime() -> None:
    with global_compiler_lock:
        _initialize(cpu_target.target_context)
    for module in ("numba.np.arrayobj", "numpy.ma"):
        with suppress(ImportError):
            importlib.import_module(module)
