"""The one runner: a job for each input, side by side, where one failure stops nothing else."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from fcmseg.errors import FcmsegError
from fcmseg.parallel import limits, map_blocks, memory_budget, thread_count

_MEMORY_PER_FILE_BYTE = 100  # A JPEG unpacks some twentyfold, and a job holds a few copies.


class Task(Protocol):
    @property
    def path(self) -> Path:
        """The input, as the user gave it."""


AnyTask = TypeVar("AnyTask", bound=Task)


@dataclass(frozen=True)
class Outcome:
    """What became of one input. `message` says why it failed or was skipped."""

    path: Path
    status: Literal["done", "skipped", "failed"]
    output: Path | None = None
    summary: Mapping[str, Any] = field(default_factory=dict)
    message: str = ""


def run(
    tasks: Sequence[AnyTask], job: Callable[[AnyTask], Outcome], report: Callable[[Outcome], None]
) -> None:
    """Run `job` on each task, and `report` each outcome as it comes, from any thread.

    Inputs run side by side as far as threads and memory allow, so that reading, clustering and
    writing overlap, and they share the threads and the budget.
    """
    largest = max((_size(task.path) for task in tasks), default=0) * _MEMORY_PER_FILE_BYTE
    at_once = max(min(len(tasks), thread_count(), memory_budget() // max(largest, 1)), 1)
    threads, memory = thread_count() // at_once, memory_budget() // at_once

    def one(task: AnyTask) -> None:
        with limits(threads, memory):
            report(attempt(job, task))

    with limits(at_once):
        map_blocks(one, tasks)


def attempt(job: Callable[[AnyTask], Outcome], task: AnyTask) -> Outcome:
    """Run one job, and turn its failure into a message that names the input."""
    try:
        return job(task)
    except Exception as error:
        if os.environ.get("FCMSEG_DEBUG"):
            raise
        message = explain(error)
        named = message.startswith(f"{task.path}:")
        return Outcome(task.path, "failed", message=message if named else f"{task.path}: {message}")


def explain(error: Exception) -> str:
    """One plain line for any error."""
    if isinstance(error, FcmsegError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {(error.strerror or 'cannot be read').lower()}; check the path"
    if isinstance(error, MemoryError):
        return "out of memory; lower --max-memory or --threads"
    return f"internal error ({error!r}); set FCMSEG_DEBUG=1 for a traceback to report"


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0
