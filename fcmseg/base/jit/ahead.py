"""Compiling side by side. numba compiles one kernel at a time, so a second process takes one."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fcmseg.base.parallel import DEFAULT_MEMORY, memory_cap, thread_count


@dataclass
class _Helper:
    kernel: Any
    code: str
    meanwhile: Callable[[], object]
    process: subprocess.Popen[bytes] | None = None
    is_over: bool = False


_helper: ContextVar[_Helper | None] = ContextVar("helper", default=None)


@contextmanager
def compiled_ahead(kernel: Any, code: str, meanwhile: Callable[[], object]) -> Iterator[None]:
    """If the work inside has to compile before it needs `kernel`, let another process take that.

    Parameters
    ----------
    kernel, code
        A kernel that is slow to compile, and Python source that calls it as the work will.
    meanwhile
        Calls kernels that are needed after it, while `wait` would otherwise be idle.
    """
    helper = _Helper(kernel, code, meanwhile)
    token = _helper.set(_helper.get() or helper)
    try:
        yield
    finally:
        _helper.reset(token)
        helper.is_over = True
        if helper.process:
            helper.process.kill()
            helper.process.wait()


def start() -> None:
    """Say that a kernel was not in the cache."""
    helper = _helper.get()
    if helper is None or helper.process or helper.is_over or not _can_help(helper.kernel):
        return
    with suppress(OSError):  # Then this process compiles the kernel, as it does if the other fails.
        helper.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import gc; gc.disable()\n{helper.code}"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def wait() -> None:
    """Say that the kernel is needed now."""
    if (helper := _helper.get()) and not helper.is_over:
        if helper.process:
            helper.meanwhile()
            helper.process.wait()
        helper.is_over = True


def _can_help(kernel: Any) -> bool:
    folder = kernel.stats.cache_path
    return (
        not kernel.signatures
        and bool(folder and os.access(folder, os.W_OK))
        and thread_count() > 1
        and (memory_cap() or DEFAULT_MEMORY) >= DEFAULT_MEMORY  # The process takes some 200 MB.
        # In an application that embeds Python, the executable is that application.
        and Path(sys.executable or "").name.lower().startswith("python")
    )
