"""Loading cached kernels without numba's compiler, through private names of numba's."""

import importlib
import os
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from fcmseg.base.jit.read_only import read_only_cache

# Looked up now, so that a numba without them fails this import and not a later call.
_load, _initialize = FunctionCache._load_overload, rtsys.initialize

if hasattr(os, "register_at_fork"):  # A child must not inherit a lock that another thread holds.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _Cache(FunctionCache):
    installed: Any = None  # A read-only cache that is searched first.

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own first imports all that it could compile, SciPy included, which takes longer
        # than segmenting a photo. Compiled code needs only the runtime.
        _initialize(target_context)
        if self.installed and (found := self.installed.load_overload(sig, target_context)):
            return found
        try:
            loaded = _load(self, sig, target_context)
            # Two processes that save at once can leave one's code under the other's signature.
            return loaded if loaded and loaded.signature.args == tuple(sig) else None
        except Exception:  # A file was cut short or garbled, and unpickling may raise anything.
            with suppress(OSError):
                self.flush()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # A full disk, or a broken index that cannot be replaced, costs time and never a result.
        with suppress(Exception):
            super().save_overload(sig, data)


def adopt(compiled: Any) -> None:
    """Take over a function's cache, and add that of a read-only installation."""
    own, installed = getattr(compiled, "_cache", None), read_only_cache(compiled.py_func)
    for one in (own, installed):
        if type(one) is FunctionCache:
            one.__class__, index = _Cache, one._cache_file
            index._source_stamp = index._source_stamp, _imported_code(compiled.py_func.__module__)
    if isinstance(own, _Cache):
        own.installed = installed
    elif installed:
        compiled._cache = installed


@cache
def _imported_code(module: str) -> tuple[int, ...]:
    """Checksums of the files whose routines a module imports. numba watches only its own file."""
    members = vars(sys.modules[module]).values() if module in sys.modules else ()
    homes = {own.__module__ for own in members if isinstance(own, Dispatcher | _Intrinsic)}
    files = [getattr(sys.modules.get(home), "__file__", None) for home in sorted(homes - {module})]
    return tuple(zlib.crc32(Path(file).read_bytes()) for file in files if file)


def start_runtime() -> None:
    with global_compiler_lock:
        _initialize(cpu_target.target_context)
    for module in ("numba.np.arrayobj", "numpy.ma"):
        with suppress(ImportError):
            importlib.import_module(module)
