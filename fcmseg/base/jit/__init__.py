"""The compile options that every kernel shares."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numba.extending
from numba.core import event

from fcmseg.base import progress
from fcmseg.base.jit import ahead

try:
    from fcmseg.base.jit import quick_cache
except (ImportError, AttributeError):  # Another numba has other insides: start more slowly.
    quick_cache = None  # type: ignore[assignment]

Function = TypeVar("Function", bound=Callable[..., Any])

intrinsic: Any = numba.extending.intrinsic  # Its own type hints keep a parameter that calls lack.

# Sums may be reordered so that loops vectorize; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc", "nsz"},
}
if numba.__version__.startswith("0.68."):  # Add a release only once the tests have passed on it.
    with suppress(ImportError, AttributeError):
        from fcmseg.base.jit.quick_compiler import QuickCompiler

        _OPTIONS["pipeline_class"] = QuickCompiler


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    The cache notices edits to the kernel's file, and to those whose routines that file imports.
    """
    compiled: Any = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No folder is writable, so every process compiles for itself.
        compiled.enable_caching()
    if quick_cache:
        quick_cache.adopt(compiled)
    return compiled


def lean_kernel(function: Function) -> Function:
    """A kernel that neither creates nor returns an array. It compiles in half the time."""
    return kernel(function, _nrt=False)


def routine(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call. Without wrappers it compiles faster."""
    options |= {"no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def lean_routine(function: Function) -> Function:
    """A routine that creates no array, and so can skip atomic reference counting."""
    return routine(function, _nrt=False)


def start_runtime() -> None:
    """Do ahead of time what the first call of a kernel would do."""
    if quick_cache:
        quick_cache.start_runtime()


class _CompileListener(event.Listener):
    def on_start(self, event: Any) -> None:
        ahead.start()
        progress.compiling()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
