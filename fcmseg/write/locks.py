"""Locks that hold between threads, processes and machines, and leave no file behind."""

import errno
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

LOCK_NAME = ".fcmseg-lock"
_POLL_SECONDS = 0.003
_LONGEST_SOFT_WAIT = 600  # Seconds. The marker of a run that died on another machine never goes.
_NO_LOCKS_HERE = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)


def locked(folder: Path) -> AbstractContextManager[bool]:
    """Hold a folder against other runs. NFS shares only the locks on regular files."""
    return holding(folder / LOCK_NAME)


@contextmanager
def holding(file: Path, *, wait: bool = True) -> Iterator[bool]:
    """Lock `file`, which exists only meanwhile. Yields False if it is taken and we don't `wait`."""
    from filelock import Timeout

    with ExitStack() as stack:
        held = True
        try:
            _take(file, wait, stack)
        except Timeout:
            if wait:
                raise
            held = False
        yield held


def _take(file: Path, wait: bool, stack: ExitStack) -> None:
    from filelock import FileLock, SoftFileLock

    def check(descriptor: int) -> None:
        """The last holder removes the file, so ours may be one that nobody else will find."""
        # Opening asks an NFS server, where `stat` may answer from a cache.
        with suppress(FileNotFoundError), file.open("rb") as current:
            if os.path.sameopenfile(descriptor, current.fileno()):
                return
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    while True:
        try:
            lock = FileLock(file, mode=0o666, on_acquired=check)  # Colleagues share folders.
            stack.enter_context(lock.acquire(blocking=wait, poll_interval=_POLL_SECONDS))
            stack.callback(_remove, file)
            return
        except OSError as error:
            if error.errno in _NO_LOCKS_HERE:
                break
            if error.errno != errno.ESTALE:
                raise
    _remove(file)
    marker = SoftFileLock(file.with_name(f"{file.name}-held"), timeout=_LONGEST_SOFT_WAIT)
    stack.enter_context(marker.acquire(blocking=wait, poll_interval=_POLL_SECONDS))


def _remove(file: Path) -> None:
    with suppress(OSError):  # Windows refuses while it is open; there, filelock removes it.
        file.unlink()
