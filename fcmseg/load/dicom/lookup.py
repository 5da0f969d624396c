"""From what the user named to the series that it stands for."""

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from fcmseg.base.errors import FcmsegError, FcmsegWarning, InputError
from fcmseg.load.dicom.files import files_in, zips_in
from fcmseg.load.dicom.series import Series, sorted_into_series
from fcmseg.load.names import (
    SCAN_SUFFIXES,
    SERIES,
    StrPath,
    is_dicom,
    is_series,
    is_zip_name,
    suffix,
)

_MOST_LISTED = 12


def with_series(files: Sequence[Path], given: Sequence[Path]) -> list[Path]:
    """A run's inputs: the `files` that were found for what was `given`, and the series in that."""
    within: dict[Path, list[Path]] = {}
    slices = {path for path in given if _is_slice(path)}
    if len(slices) > 1:  # As from *.dcm, which also catches the localizer's.
        for folder in sorted({path.parent for path in slices}):
            own = {path for path in slices if path.parent == folder}
            within |= dict.fromkeys(own, _structural_in(folder, own))
    within = {place: within[place] if place in within else series_in(place) for place in given}
    series = {os.path.realpath(one): one for paths in within.values() for one in paths}
    # A disc comes with a viewer, whose icons and previews are no inputs.
    discs = {
        folder
        for one in series.values()
        for folder in one.parents
        if (folder / "DICOMDIR").exists()
    }

    def is_input(file: Path) -> bool:
        if file in within:
            return not within[file]
        return discs.isdisjoint(file.parents) or suffix(file) in SCAN_SUFFIXES

    return [*filter(is_input, files), *series.values()]


def series_in(place: StrPath) -> list[Path]:
    """The structural series in a folder and its zips, or in a zip. It warns of the other series.

    A file or a series stands for one series. Where DICOM yields none, the result is a path whose
    reading says why, so that a batch reports it under a name that is no patient's.
    """
    place = Path(place)
    if is_series(place) or not (place.is_dir() or is_zip_name(place)):
        return [as_series(place)] if is_dicom(place) else []
    direct = _structural_in(place)
    if place.is_dir():
        return [*direct, *(path for one in zips_in(place) for path in _structural_in(one))]
    return direct or [place / SERIES]


def places_in(folder: Path) -> set[Path]:
    """The folders and zips in and below a folder that hold DICOM, whether structural or not."""
    places = {*zips_in(folder)}
    with suppress(FcmsegError):
        places.update(file.path.parent for file in files_in(folder))
    return places


def uid_hashes(paths: Iterable[Path]) -> dict[Path, str]:
    """The `Series.uid_hash` of those paths that are series and can be read."""
    hashes = {}
    for place in {path.parent for path in paths if is_series(path)}:
        with suppress(FcmsegError):
            hashes.update({one.path: one.uid_hash for one in sorted_into_series(files_in(place))})
    return hashes


def _is_slice(path: Path) -> bool:
    return path.is_file() and not is_zip_name(path) and is_dicom(path)


def _structural_in(place: Path, only: Collection[Path] = ()) -> list[Path]:
    """`only` narrows it to the series that these files belong to."""
    try:
        every = sorted_into_series(files_in(place))
    except FcmsegError:
        return [place / SERIES]
    every = [one for one in every if not only or any(file.path in only for file in one.files)]
    structural = [one.path for one in every if not one.other_kind]
    if every and not structural:
        return [place / SERIES]
    for note in _skipped(every):
        warnings.warn(note, FcmsegWarning, stacklevel=3)
    return structural


def as_series(path: Path) -> Path:
    """The one path that stands for this series, whatever names it. Other paths stay."""
    if not is_dicom(path):
        return path
    with suppress(FcmsegError):
        if path.is_dir() and not is_series(path) and not files_in(path):
            return path
        return find_series(path)[0].path
    return path if is_series(path) else path / SERIES


def find_series(path: StrPath) -> tuple[Series, tuple[str, ...]]:
    """The series of this name or file, or the only structural one there; and notes on the rest."""
    path = Path(path)
    place, name = (path.parent, path.name) if is_series(path) else (path, SERIES)
    is_slice = _is_slice(place)
    every = sorted_into_series(files_in(place.parent if is_slice else place))
    if not every:
        kind = "this folder" if place.is_dir() else "it"
        raise InputError(f"{kind} holds no DICOM series; name a file, or unpack it if it is a zip")
    if is_slice:
        fitting = [one for one in every if any(file.path == place for file in one.files)]
    elif name == SERIES:
        fitting = [one for one in every if not one.other_kind]
    else:
        fitting = [one for one in every if one.path == path]
        fitting = fitting or [one for one in every if one.path.name == name]
    if len(fitting) == 1:
        return fitting[0], _skipped(every) if name == SERIES and not is_slice else ()
    if len({one.path.name for one in fitting}) < len(fitting):
        raise InputError("it holds the series of several visits; name the folder of one")
    lack = "several structural series" if fitting else f"no {name}"
    lack = "no structural series" if lack == f"no {SERIES}" else lack
    listed = [*map(_described, fitting or every)]
    raise InputError(
        f"it holds {lack}; add one of these to the path of the folder or zip: "
        + ", ".join(listed[:_MOST_LISTED] + ["..."] * (len(listed) > _MOST_LISTED))
    )


def _described(series: Series) -> str:
    echo = series.files[0].number("EchoTime")
    measured = f"{series.slices} slices" + (f", echo time {echo:g} ms" if echo else "")
    return f"{series.path.name} ({series.other_kind or measured})"


def _skipped(every: list[Series]) -> tuple[str, ...]:
    """One note for all the planes of a localizer."""
    notes: dict[tuple[str, str], str] = {}
    for one in every:
        if kind := one.other_kind:
            key = one.files[0].text("SeriesInstanceUID"), kind
            notes.setdefault(key, f"{one.path.name} is {kind}, and was skipped.")
    return tuple(notes.values())
