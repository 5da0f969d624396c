"""How far the current input has come, for whoever shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)
_compile_notices: list[Callable[[], None]] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def reached(step: str, fraction: float) -> None:
    """Say that `step` begins, with about `fraction` of the work done."""
    if listener := _listener.get():
        listener(step, fraction)


@contextmanager
def on_first_compile(notice: Callable[[], None]) -> Iterator[None]:
    """Call `notice` once, when a kernel turns out not to be in the cache."""
    _compile_notices.append(notice)
    try:
        yield
    finally:
        _compile_notices.clear()


def compiling() -> None:
    if _compile_notices:
        _compile_notices.pop()()
