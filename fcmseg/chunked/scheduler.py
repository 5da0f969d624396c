"""A `dask.distributed` cluster that shares this machine's files."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from fcmseg.base.errors import InputError, import_extra
from fcmseg.base.parallel import limits, memory_budget
from fcmseg.base.version import __version__
from fcmseg.chunked.tasks import explaining_lost_workers, hashing_on_workers

distributed = import_extra("distributed", "dask", "--scheduler")

Task = TypeVar("Task")

_MOST_PENDING = 4096


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Inside, chunks are read, clustered, written and fingerprinted on the cluster's workers."""
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}); check --scheduler"
        ) from error
    with client, hashing_on_workers():
        for worker, version in client.run(_version, on_error="return").items():
            if version != __version__:
                installed = f"fcmseg {version}" if isinstance(version, str) else "no working fcmseg"
                raise InputError(
                    f"the worker at {worker} has {installed}; install {__version__} there"
                )
        yield client


def _version() -> str:
    return __version__


def map_remotely(
    client: Any, attempt: Callable[[Any, Task], Any], job: Any, tasks: Sequence[Task]
) -> Iterator[tuple[Task, Any]]:
    """Call `attempt(job, task)` on the workers, and yield each task with its result or error.

    A worker has a folder of its own, so paths go out absolute, and come back as they were given.
    """
    here = Path.cwd()
    shared = client.submit(_as_is, _Parcel(_moved(job, here.joinpath)), pure=False)
    waiting, pending, finishing = iter(tasks), {}, distributed.as_completed()

    def send(count: int) -> None:
        for task in islice(waiting, count):
            parcel = _Parcel(_moved(task, here.joinpath))
            future = client.submit(_call, attempt, shared, parcel, memory_budget(), pure=False)
            pending[future.key] = task
            finishing.add(future)

    send(_MOST_PENDING)
    for future in finishing:
        send(1)
        task = pending.pop(future.key)
        try:
            with explaining_lost_workers():
                result = _as_given(future.result(), task, here)
        except Exception as error:
            result = error
        yield task, result


class _Parcel:
    """Keeps Dask from taking a dataclass apart in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _as_is(parcel: _Parcel) -> _Parcel:
    return parcel


def _call(attempt: Callable[[Any, Any], Any], job: _Parcel, task: _Parcel, memory: int) -> Any:
    with limits(1, memory):
        return attempt(job.content, task.content)


def _as_given(result: Any, task: Any, here: Path) -> Any:
    folder = f"{here}{os.sep}"
    result = _moved(result, lambda path: Path(str(path).removeprefix(folder)))
    return replace(
        result,
        path=task.path,
        message=result.message.replace(str(here / task.path), str(task.path)),
    )


def _moved(value: Any, move: Callable[[Path], Path]) -> Any:
    """A copy in which `move` has been applied to each path within dataclasses and sequences."""
    if isinstance(value, Path):
        return move(value)
    if type(value) in (tuple, list):
        return type(value)(_moved(item, move) for item in value)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    parts = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    return replace(value, **{name: _moved(part, move) for name, part in parts.items()})
