"""Fingerprints, which tell what a result was made from. Needs neither NumPy nor numba."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import xxhash

from fcmseg.base.parallel import map_blocks

Mapper = Callable[[Callable[[list[str]], str], list[list[str]]], Iterable[str]]

_READ_BYTES = 1 << 20
_FILES_A_CALL, _CALLS_AT_ONCE = 64, 1024
_LEFT_BY_FILE_MANAGERS = (".DS_Store", "Thumbs.db", "desktop.ini")

_mapper: ContextVar[Mapper] = ContextVar("mapper", default=map_blocks)


@contextmanager
def hashing_with(mapper: Mapper) -> Iterator[None]:
    """Have `mapper` read the folders' files, in place of this machine's threads."""
    token = _mapper.set(mapper)
    try:
        yield
    finally:
        _mapper.reset(token)


def fingerprint(parts: Iterable[Any]) -> str:
    """A 128-bit hash of buffers. It tells contents apart; it does not resist forgery."""
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def fingerprint_files(*paths: Path) -> str:
    def parts() -> Iterable[bytes]:
        for path in paths:
            with path.open("rb") as file:
                while part := file.read(_READ_BYTES):
                    yield part

    return fingerprint(parts())


def fingerprint_path(path: Path) -> str:
    """Of a file's content, or of the names and contents of all the files within a folder."""
    if not path.is_dir():
        return fingerprint_files(path)
    names, of_files = _names_within(path), partial(_of_files, path.absolute())
    batches = iter(lambda: list(islice(names, _FILES_A_CALL)), [])
    rounds = iter(lambda: list(islice(batches, _CALLS_AT_ONCE)), [])
    return fingerprint(part.encode() for some in rounds for part in _mapper.get()(of_files, some))


def _names_within(folder: Path, prefix: str = "") -> Iterator[str]:
    with os.scandir(folder) as entries:
        children = sorted((entry.name, entry.is_dir()) for entry in entries)
    for name, is_folder in children:
        if is_folder:
            yield from _names_within(folder / name, f"{prefix}{name}/")
        elif name not in _LEFT_BY_FILE_MANAGERS:
            yield prefix + name


def _of_files(folder: Path, names: list[str]) -> str:
    return fingerprint(os.fsencode(f"{name}\0{fingerprint_files(folder / name)}") for name in names)
