"""The compile options that every kernel shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])

intrinsic: Any = numba.extending.intrinsic  # Its own type hints keep a parameter that calls lack.

# Sums may be reordered so that loops vectorize; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    The cache notices edits to the kernel's own file only: keep its routines beside it.
    """
    options = {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return cast(Function, numba.njit(**options)(function))


def routine(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call. Without wrappers it compiles faster."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def lean_routine(function: Function) -> Function:
    """A routine that creates no array, and so can skip atomic reference counting."""
    return routine(function, _nrt=False)
