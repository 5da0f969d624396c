"""What a path stands for. Needs neither NumPy nor any format's library."""

import os
import re
from contextlib import suppress
from os import PathLike
from os.path import isdir, isfile, lexists
from pathlib import Path
from typing import IO

from fcmseg.base.summary import SUMMARY_NAME

StrPath = str | PathLike[str]

SERIES = "series"  # Without a number: the only structural one in its folder.
_OTHER_HALF = {".hdr": ".img", ".img": ".hdr", ".hdr.gz": ".img.gz", ".img.gz": ".hdr.gz"}
SCAN_SUFFIXES = (".nii", ".nii.gz", ".nii.bz2", ".mgz", ".mgh", *_OTHER_HALF)
TIFF_SUFFIXES = (
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".qptiff", ".ndpi"),
    *(".ome.tif", ".ome.tiff", ".ome.btf", ".ome.tf2", ".ome.tf8"),
)
POSITION = "position"
_GIS_SIDE_FILE = ".aux.xml"
_ZARR_SUFFIXES = (".ome.zarr", ".zarr")
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_SUFFIXES = (
    *SCAN_SUFFIXES,
    *_ZARR_SUFFIXES,
    *TIFF_SUFFIXES,
    ".npy",
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".heic", ".heif", ".hif"),
    *(".webp", ".avif", ".gif", ".bmp", ".tga", ".qoi", ".pbm", ".pgm", ".ppm", ".pnm"),
)


def suffix(path: StrPath) -> str:
    """The whole of a known extension in lower case, such as ".nii.gz", or else ""."""
    name = split_position(path)[0].name.lower()
    return max(filter(name.endswith, _SUFFIXES), key=len, default="")


def stem(path: StrPath) -> str:
    """A file's name without its extension: "T1.v2" for "scans/T1.v2.NII.GZ"."""
    known, (file, position) = suffix(path), split_position(path)
    name = file.name[: -len(known)] if known else file.stem
    name = name if name.strip(".") else "image"  # As a folder's name, ".." would lead outside.
    return f"{name}_{POSITION}-{position}" if position else name


def split_position(path: StrPath) -> tuple[Path, int | None]:
    """The file and the number in "plate.ome.tif/position-2". Any other path has no number."""
    path = path if isinstance(path, Path) else Path(path)
    named = re.fullmatch(rf"{POSITION}-([1-9]\d*)", path.name)
    if named and path.parent.name.lower().endswith(TIFF_SUFFIXES) and not isdir(path.parent):  # noqa: PTH112
        return path.parent, int(named[1])
    return path, None


def input_name(path: Path) -> str:
    """The name by which summaries and tables know an input."""
    file, position = split_position(path)
    return f"{file.name}/{path.name}" if position else path.name


def is_zarr_name(path: StrPath) -> bool:
    """Whether this is a Zarr store or a part of one: a folder, but a single input."""
    marks = (Path(path, mark) for mark in _ZARR_MARKS)
    return suffix(path) in _ZARR_SUFFIXES or any(map(isfile, marks))  # isfile never raises.


def is_readable_name(path: StrPath) -> bool:
    """Whether a file found in a folder is an input. Of a pair, the .hdr is; hidden files aren't."""
    known = suffix(path) or (".zarr" if is_zarr_name(path) else "")
    if not known or Path(path).name.startswith(".") or known.startswith(".img"):
        return False
    return known not in _OTHER_HALF or _other_half(Path(path)).exists()


def is_zip_name(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".zip"


def is_series(path: StrPath) -> bool:
    """Whether this names a DICOM series within a folder or zip, as "visit.zip/series-5" does."""
    named = re.fullmatch(rf"{SERIES}(-\d+){{0,2}}", Path(path).name)
    # Its own result has that very path where results are written beside the DICOM files.
    return bool(named) and (not lexists(path) or isfile(Path(path, SUMMARY_NAME)))  # noqa: PTH113


def exists(path: StrPath) -> bool:
    """Whether an input is still there. A series counts as long as its folder or zip does."""
    return lexists(Path(path).parent if is_series(path) else split_position(path)[0])


def is_dicom(path: StrPath) -> bool:
    """Whether this can only be read as DICOM: a series, a folder, a zip, or one of its files."""
    if is_series(path) or isdir(path):  # noqa: PTH112 (never raises)
        return exists(path) and not is_zarr_name(path)
    return isfile(path) and (is_zip_name(path) or is_dicom_file(Path(path)))  # noqa: PTH113


def is_dicom_file(file: Path) -> bool:
    with suppress(OSError):
        if not suffix(file) and file.is_file():
            with file.open("rb") as stream:
                return starts_as_dicom(stream)
    return False


def starts_as_dicom(stream: IO[bytes]) -> bool:
    """Old files lack the mark, and begin with one of the first tags of group 8."""
    start = stream.read(132)
    stream.seek(0)
    return start[128:] == b"DICM" or (start[:2] == b"\x08\0" and start[3:4] == b"\0")


def files_of(path: StrPath) -> list[Path]:
    """Every file that is read for this input: both halves of a pair, and side files that count."""
    path = split_position(path)[0]
    if suffix(path).endswith((".tif", ".tiff")) and nodata_beside(path):
        return [path, Path(f"{path}{_GIS_SIDE_FILE}")]
    if path.suffix.lower() == ".shp":
        beside = (path.with_suffix(ending) for ending in (".dbf", ".DBF", ".prj", ".PRJ"))
        return [path, *filter(isfile, beside)]
    if suffix(path) not in _OTHER_HALF:
        return [path]
    pair = sorted([path, _other_half(path)])
    placement = _with_suffix(path, ".mat")
    return [*pair, placement] if placement.exists() else pair


def placing_files(path: StrPath) -> dict[str, Path]:
    """The side files with which a GIS places a raster, under "world", "prj" and "aux"."""
    known = suffix(path)
    if not known or known.startswith((".ome", *SCAN_SUFFIXES, ".npy")):
        return {}
    base, extension = os.fspath(path)[: -len(known)], known[1:]
    endings = {"world": (f".{extension[0]}{extension[-1]}w", f"{known}w", ".wld"), "prj": (".prj",)}
    names = {
        kind: [base + spelled for ending in own for spelled in (ending, ending.upper())]
        for kind, own in endings.items()
    }
    files = {kind: next(filter(isfile, own), None) for kind, own in names.items()}
    with suppress(OSError):  # A GIS also keeps mere statistics there.
        aux = f"{path}{_GIS_SIDE_FILE}"
        if isfile(aux) and re.search(rb"<(SRS|WKT|GeoTransform)\b", Path(aux).read_bytes()):  # noqa: PTH113
            files["aux"] = aux
    return {kind: Path(name) for kind, name in files.items() if name}


def nodata_beside(path: StrPath) -> str | None:
    """A TIFF's nodata value, where ArcGIS or GDAL has put it in a side file."""
    if not isfile(side := f"{path}{_GIS_SIDE_FILE}"):  # noqa: PTH113
        return None
    from xml.etree import ElementTree

    with suppress(OSError, ElementTree.ParseError):
        return ElementTree.parse(side).findtext(".//NoDataValue")
    return None


def _other_half(path: Path) -> Path:
    return _with_suffix(path, _OTHER_HALF[suffix(path)])


def _with_suffix(path: Path, new: str) -> Path:
    cut = len(path.name) - len(suffix(path))
    return path.with_name(path.name[:cut] + (new.upper() if path.name[cut:].isupper() else new))
