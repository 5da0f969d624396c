"""What fcmseg raises and warns. Each message names the cause and, where there is one, the fix."""

import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType


class FcmsegError(Exception):
    """A user's mistake: the command prints it without a traceback."""


class InputError(FcmsegError, ValueError):
    """An input cannot be read or cannot be segmented."""


class TooFewPointsError(InputError):
    """There are more clusters than distinct points."""

    def __init__(self, message: str, found: int = 0) -> None:
        super().__init__(message)
        self.found = found


class MaskNeededError(InputError):
    """A scan cannot be segmented as it is, and a mask, or a better one, may help."""


class OptionError(FcmsegError, ValueError):
    """An option is wrong, whatever the input."""


class OutputError(FcmsegError, OSError):
    """A result cannot be written, or writing it would lose something."""


class MissingExtraError(FcmsegError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class FcmsegWarning(UserWarning):
    """The result stands, but is probably not what was wanted."""


_remarks: ContextVar[list[str] | None] = ContextVar("remarks", default=None)


def remark(message: str, stacklevel: int) -> None:
    """Warn, unless a result that has notes of its own is collecting them."""
    if (collected := _remarks.get()) is None:
        warnings.warn(message, FcmsegWarning, stacklevel=stacklevel + 1)
    else:
        collected.append(message)


@contextmanager
def remarks() -> Iterator[list[str]]:
    token = _remarks.set(collected := list[str]())
    try:
        yield collected
    finally:
        _remarks.reset(token)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs {module}: install fcmseg with its "{extra}" extra'
        ) from error
