"""Ctrl-C at a safe moment."""

import _thread
import signal
import time
from types import FrameType

# An exception raised inside these can be swallowed by a callback, or crash LLVM.
_FRAGILE = ("numba", "llvmlite", "importlib._bootstrap")
_RETRY_SECONDS = 0.02


def interrupt_safely() -> None:
    """Hold a KeyboardInterrupt back while a module or a kernel is loading."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    while frame and not frame.f_globals.get("__name__", "").startswith(_FRAGILE):
        frame = frame.f_back
    if frame is None:
        raise KeyboardInterrupt
    _thread.start_new_thread(_try_again, ())  # The pool takes locks that this thread may hold.


def _try_again() -> None:
    time.sleep(_RETRY_SECONDS)
    _thread.interrupt_main()
