"""Finding a run's inputs, and giving each a name of its own."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from fcmseg.base.errors import InputError
from fcmseg.base.summary import SUMMARY_NAME, read_summary
from fcmseg.load.names import (
    files_of,
    is_readable_name,
    is_series,
    is_zarr_name,
    split_position,
    stem,
    suffix,
)
from fcmseg.load.privacy import HIDDEN_STEM, PrivateNames
from fcmseg.write.locks import LOCK_NAME
from fcmseg.write.staging import AREA_NAME

TABLE_NAME, REPORT_NAME, STATE_NAME = "results.tsv", "report.html", ".fcmseg-study.json"
_RESERVED = (TABLE_NAME, REPORT_NAME, STATE_NAME, SUMMARY_NAME, AREA_NAME, LOCK_NAME)
_LONGEST_NAME = 200  # Bytes. File systems allow 255, and an extension or a number may follow.


def find_inputs(given: Iterable[Path], out: Path) -> list[Path]:
    """Files as given and the images within folders, each once. Results are not inputs.

    A folder that cannot be read, or that was given and holds no image, stays in the list, so that
    it fails like any unreadable input.
    """
    by_identity: dict[Path, Path] = {}
    for path in given:
        files = list(_walk(path, out.resolve(), ())) if is_folder(path) else []
        for file in files or [path]:
            by_identity.setdefault(_identity(file), file)
    return list(by_identity.values())


def absolute(path: Path) -> Path:
    """Without following links: in a git-annex dataset, only the link bears the file's name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def is_folder(path: Path) -> bool:
    """Whether this holds inputs. A Zarr store or a DICOM series is one itself."""
    return os.path.isdir(path) and not (is_zarr_name(path) or is_series(path))  # noqa: PTH112


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, socket or device, whose reader may wait for ever."""
    return os.path.exists(path) and not (path.is_file() or path.is_dir())  # noqa: PTH110


def as_text(name: str) -> str:
    """A file's name as it reads in UTF-8. Under an ASCII locale, Python leaves it as bytes."""
    return name.encode(errors="surrogateescape").decode(errors="surrogateescape")


def as_file_name(text: str) -> str:
    """The reverse of `as_text`."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


def _identity(path: Path) -> Path:
    """The same for both halves of a pair, and through any link to their folder."""
    with suppress(OSError):
        path = path if is_zarr_name(path) or split_position(path)[1] else files_of(path)[0]
    return Path(os.path.realpath(path.parent), path.name)


def _walk(folder: Path, out: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """`above` holds where the enclosing folders really lie, so that no link leads in circles."""
    above = (*above, folder.resolve())
    try:
        entries = [entry for entry in sorted(folder.iterdir()) if not is_stream(entry)]
        written = {name for entry in entries if is_summary(entry) for name in _maps_of(entry)}
        entries = [entry for entry in entries if entry.name not in written]
        kept = [entry for entry in entries if is_folder(entry) or is_readable_name(entry)]
    except OSError:
        yield folder
        return
    for entry in kept:
        if not is_folder(entry):
            yield entry
        elif not entry.name.startswith((".", "__MACOSX")):
            real = entry.resolve()
            if real != out and not any(outer.is_relative_to(real) for outer in above):
                yield from _walk(entry, out, above)


def is_summary(path: Path) -> bool:
    """Whether this is the name of a summary, in a result's own folder or in a BIDS dataset."""
    name = path.name
    return name == SUMMARY_NAME or (name.startswith("sub-") and name.endswith(f"_{SUMMARY_NAME}"))


def _maps_of(summary: Path) -> Collection[str]:
    """The maps of a result. Other images beside them are the user's, and count."""
    with suppress(OSError, InputError):
        return read_summary(summary).get("files") or ()
    return ()


def name_fault(name: str) -> str | None:
    """Why a name that the user chose cannot be a result's folder."""
    if re.search(r"[/\\\x00-\x1f]", name) or not name.strip(". "):
        return f"{name!r} is not a plain folder name: leave out slashes and control characters"
    if folded(name) in _RESERVED:
        return f"{name!r} is the name of one of fcmseg's own files"
    return None


def folded(name: str) -> str:
    """The same for all names that some disk takes for the same."""
    return unicodedata.normalize("NFC", as_text(name)).casefold()


def distinct_names(
    paths: Sequence[Path], taken: Iterable[str] = (), private: PrivateNames | None = None
) -> list[str]:
    """Name each input's result after its stem.

    Stems that clash keep as much of their folders, or extension, as tells them apart. A name
    depends neither on the order of the paths nor on the folders that they all lie in.

    Parameters
    ----------
    paths
        The inputs.
    taken
        Names that are not free.
    private
        What no name may hold. Numbers then tell the inputs apart.
    """
    paths = [_as_file(absolute(path)) for path in paths]
    used = {*_RESERVED, *map(folded, taken)}
    stems = [_public_stem(path, private) for path in paths]
    names = [*stems]
    for group in _clashing(stems):
        if any(is_series(paths[i]) for i in group):
            continue
        prefixes = _telling_folders([paths[i].parent for i in group])
        for i, folders in zip(group, prefixes, strict=True):
            public = (name for name in folders if not (private and private.occur_in(name)))
            names[i] = "_".join([*public, stems[i]])
            while len(os.fsencode(names[i])) > _LONGEST_NAME:
                names[i] = names[i][1:]
    twins = {i for group in _clashing(names) for i in group if _has_sibling(i, group, paths)}
    for i, path in enumerate(paths):
        if i in twins or folded(names[i]) in used:
            names[i] += suffix(path).replace(".", "_") if private else _extension(path)
    # What still clashes is numbered, and a plain stem has the first claim to itself.
    for i in sorted(range(len(paths)), key=lambda i: (names[i] != stems[i], paths[i])):
        names[i] = next(name for name in numbered(names[i]) if folded(name) not in used)
        used.add(folded(names[i]))
    return names


def numbered(name: str) -> Iterator[str]:
    """The name itself, then with _2, _3 and so on."""
    return (name if n == 1 else f"{name}_{n}" for n in count(1))


def _as_file(path: Path) -> Path:
    """A position is named as if it were a file beside its own."""
    file, position = split_position(path)
    return file.with_name(stem(path) + suffix(file)) if position else path


def _public_stem(path: Path, private: PrivateNames | None) -> str:
    is_private = private and not is_series(path) and private.occur_in(path.name)
    return HIDDEN_STEM if is_private else stem(path)


def possible_names(path: Path) -> set[str]:
    """Those that `distinct_names` may give this input, among whichever others. None is numbered."""
    path = _as_file(path)
    own, folders = stem(path), () if is_series(path) else absolute(path).parent.parts[1:]
    names = ["_".join([*folders[start:], own]) for start in range(len(folders) + 1)]
    return {*names, *(name + _extension(path) for name in names)}


def _extension(path: Path) -> str:
    return path.name.removeprefix(stem(path)).replace(".", "_")


def _clashing(names: Sequence[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for i, name in enumerate(names):
        groups[folded(name)].append(i)
    return [group for group in groups.values() if len(group) > 1]


def _has_sibling(i: int, group: list[int], paths: Sequence[Path]) -> bool:
    return any(j != i and paths[j].parent == paths[i].parent for j in group)


def _telling_folders(parents: list[Path]) -> list[tuple[str, ...]]:
    """The fewest innermost folders that tell these apart, and none that all have in common."""
    levels = zip(*(parent.parts for parent in parents), strict=False)
    common = len([*takewhile(lambda names: len(set(names)) == 1, levels)])
    below = [parent.parts[max(common, 1) :] for parent in parents]
    for depth in range(1, max(map(len, below))):
        kept = [parts[-depth:] for parts in below]
        if len({folded("_".join(parts)) for parts in kept}) == len(set(below)):
            return kept
    return below
