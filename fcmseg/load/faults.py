"""Turns what the libraries raise into plain errors, and keeps what they say off the terminal."""

import errno
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fcmseg.base.errors import FcmsegError, InputError
from fcmseg.load.limits import CUT_SHORT

# These say nothing about the file's content.
_SYSTEM_FAULTS = (errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ESTALE, errno.ELOOP)

# Both filters below act only inside `reading`, and only on its thread. `catch_warnings` or a
# logger's level would also silence the other threads of the host program.
_logged: ContextVar[list[str] | None] = ContextVar("logged", default=None)


class _MatchesWhileReading(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _logged.get() is not None


class _WhileReading(Warning, metaclass=_MatchesWhileReading):
    pass


def _hold_back(record: logging.LogRecord) -> bool:
    logged = _logged.get()
    if logged is not None:
        logged.append(record.getMessage())
    return logged is None


for _library in ("imagecodecs", "nibabel.global", "tifffile", "PIL.TiffImagePlugin"):
    logging.getLogger(_library).addFilter(_hold_back)


def library_log() -> str:
    """What the libraries have logged about the input that is being read."""
    return "\n".join(_logged.get() or ())


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Read `source` quietly. An error inside comes out with the path in front."""
    prefix = f"{os.fspath(source)}: " if isinstance(source, str | os.PathLike) else ""
    if not warnings.filters or warnings.filters[0][2] is not _WhileReading:
        warnings.simplefilter("ignore", _WhileReading)
    token = _logged.set([])
    try:
        yield
    except FcmsegError as error:
        raise type(error)(f"{prefix}{error}") from error.__cause__
    except (FileNotFoundError, ImportError):
        raise
    except Exception as error:  # On a damaged file, decoders raise errors of every type.
        raise InputError(prefix + _explain(error)) from error
    finally:
        _logged.reset(token)


def another_grid(role: str, actual: str, wanted: str) -> InputError:
    return InputError(
        f"{role} is on another grid than the image: {actual}, against {wanted}; "
        "resample it onto the image's grid"
    )


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "what its header describes does not fit in memory; crop it or scale it down"
    if isinstance(error, EOFError):
        return CUT_SHORT
    if isinstance(error, PermissionError):
        return "permission denied; make the file readable"
    if isinstance(error, OSError) and error.errno in _SYSTEM_FAULTS:
        return f"cannot be read: {os.strerror(error.errno).lower()}"
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    return f"is damaged or of a kind that cannot be read ({detail}); copy or export it again"
