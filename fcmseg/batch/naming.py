"""Finding a run's inputs, and giving each a name of its own."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from fcmseg.load.names import files_of, is_readable_name, stem
from fcmseg.summary import SUMMARY_NAME


def find_inputs(given: Iterable[Path], out: Path) -> list[Path]:
    """Files as given and the images within folders, each once. Results are not inputs.

    A folder without images stays in the list, so that it fails like any unreadable input.
    """
    found: dict[str, Path] = {}
    for path in given:
        for file in (list(_walk(path, out.resolve())) if path.is_dir() else []) or [path]:
            found.setdefault(os.path.abspath(files_of(file)[0]), file)  # noqa: PTH100 (keeps links)
    return list(found.values())


def _walk(folder: Path, out: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if not entry.is_dir():
            yield from [entry] if is_readable_name(entry) else []
        elif not (entry.name.startswith(".") or entry.is_symlink() or _holds_results(entry, out)):
            yield from _walk(entry, out)


def _holds_results(folder: Path, out: Path) -> bool:
    summary = folder / SUMMARY_NAME
    is_result = summary.is_file() and b'"format_version"' in summary.read_bytes()
    return is_result or folder.resolve() == out


def distinct_names(paths: list[Path]) -> list[str]:
    """Stems. Those that clash keep as much of their folders, or extension, as tells them apart."""
    candidates = [_ever_longer_names(path) for path in paths]
    names = [next(candidate) for candidate in candidates]
    while True:
        # Folded, because the output may lie on a disk that ignores case.
        counts = Counter(name.casefold() for name in names)
        clashing = [i for i, name in enumerate(names) if counts[name.casefold()] > 1]
        if not clashing:
            return names
        places = Counter((paths[i].parent, names[i].casefold()) for i in clashing)
        for i in clashing:
            if places[paths[i].parent, names[i].casefold()] == 1:
                names[i] = next(candidates[i], f"{names[i]}_{i + 1}")
            elif extension := paths[i].name.removeprefix(stem(paths[i])).replace(".", "_"):
                names[i] += f"_{i + 1}" if names[i].endswith(extension) else extension
            else:
                names[i] += f"_{i + 1}"


def _ever_longer_names(path: Path) -> Iterator[str]:
    name = stem(path)
    yield name
    for folder in reversed(Path(os.path.abspath(path)).parts[1:-1]):  # noqa: PTH100
        yield (name := f"{folder}_{name}")
