"""The compile options that every kernel shares."""

import importlib
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numba.extending
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from fcmseg.base import progress

Function = TypeVar("Function", bound=Callable[..., Any])

intrinsic: Any = numba.extending.intrinsic  # Its own type hints keep a parameter that calls lack.

# Sums may be reordered so that loops vectorize; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc", "nsz"},
}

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
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs the next run time, not this one its result.
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    The cache notices edits to the kernel's own file only: keep its routines beside it.
    """
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so every process compiles for itself.
        compiled._cache = _Cache(function)
    return compiled


def routine(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call. Without wrappers it compiles faster."""
    options |= {"no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def lean_routine(function: Function) -> Function:
    """A routine that creates no array, and so can skip atomic reference counting."""
    return routine(function, _nrt=False)


def start_runtime() -> None:
    """Do ahead of time what the first call of a kernel would do."""
    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)
    for module in ("numba.np.arrayobj", "numpy.ma"):
        importlib.import_module(module)


class _CompileListener(event.Listener):
    def on_start(self, event: Any) -> None:
        progress.compiling()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
