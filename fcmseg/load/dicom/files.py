"""The DICOM files in a folder or a zip, with the few tags that sort them."""

import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any

from fcmseg.base.errors import InputError, import_extra
from fcmseg.load.faults import reading
from fcmseg.load.names import (
    is_dicom_file,
    is_readable_name,
    is_zarr_name,
    is_zip_name,
    starts_as_dicom,
)

_TEXTS = (
    *("SeriesInstanceUID", "SOPInstanceUID", "StudyDate", "StudyTime", "SeriesDescription"),
    *("Modality", "ImageType", "ScanningSequence", "AcquisitionContrast", "ConcatenationUID"),
    *("EchoPlanarPulseSequence", "ProtocolName", "SequenceName", "PulseSequenceName"),
    *("Manufacturer", "PhotometricInterpretation", "ComplexImageComponent"),
)
_NUMBERS = (
    *("SeriesNumber", "InstanceNumber", "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel"),
    *("ImagePositionPatient", "ImageOrientationPatient", "SpacingBetweenSlices"),
    *("EchoTime", "InversionTime", "DiffusionBValue"),
)
_GE_COMPONENT, _GE_COMPONENTS = 0x0043102F, {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_DAMAGED_ZIP = "the zip is damaged, cut short or encrypted; copy it again, or unpack it"


@dataclass(frozen=True)
class File:
    """A file on disk, or the `member` of a zip. Tags that it lacks are empty."""

    path: Path
    member: str | None
    texts: dict[str, tuple[str, ...]]
    numbers: dict[str, tuple[float, ...]]

    def text(self, tag: str) -> str:
        return "\\".join(self.texts[tag])

    def number(self, tag: str, default: float = 0) -> float:
        return next(iter(self.numbers[tag]), default)


def zips_in(folder: Path) -> list[Path]:
    return [path for path in _walk(folder) if is_zip_name(path)]


def files_in(place: Path) -> list[File]:
    """Those of a zip, or those in and below a folder, but not those in the folder's zips."""
    paths = (path for path in _walk(place) if not is_zip_name(path)) if place.is_dir() else [place]
    listed: list[File] = []
    for path in paths:
        with suppress(OSError):  # A slice that cannot be read shows as a gap in its series.
            status = path.stat()
            listed += _read(path, status.st_ino, status.st_size, status.st_mtime_ns)
    return listed


def holds_dicom(folder: Path) -> bool:
    """Whether a DICOM file lies in this very folder."""
    with suppress(OSError):
        return any(map(is_dicom_file, folder.iterdir()))
    return False


def contents(files: Sequence[File]) -> Iterator[bytes]:
    try:
        if files[0].member is None:
            yield from (file.path.read_bytes() for file in files)
        else:
            with zipfile.ZipFile(files[0].path) as archive:
                yield from (archive.read(str(file.member)) for file in files)
    except Exception:  # Its message would name the file.
        raise InputError("one of its files is damaged or gone; copy it again") from None


def _walk(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or is_zarr_name(parent):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if not is_readable_name(path) and path.is_file())


@lru_cache(maxsize=1 << 16)
def _read(path: Path, *version: int) -> tuple[File, ...]:
    if not is_zip_name(path):
        with path.open("rb") as stream:
            return tuple(_header(stream, path, None))
    members: list[File] = []
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    members += _header(member, path, name)
    except ImportError:
        raise
    except Exception:  # Its message would name a member.
        raise InputError(_DAMAGED_ZIP) from None
    return tuple(members)


def _header(stream: IO[bytes], path: Path, member: str | None) -> list[File]:
    """Nothing for another kind of file, a damaged one, or an index such as DICOMDIR."""
    if not starts_as_dicom(stream):
        return []
    pydicom = import_extra("pydicom", "dicom", "reading DICOM")
    with suppress(InputError), reading(None):
        tags = _tags()
        wanted = [*tags.values(), _GE_COMPONENT]
        dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True, specific_tags=wanted)
        texts = {name: _values(dataset.get_item(tags[name]), str) for name in _TEXTS}
        numbers = {name: _values(dataset.get_item(tags[name]), float) for name in _NUMBERS}
        if "".join(texts["Manufacturer"]).upper().startswith("GE") and _GE_COMPONENT in dataset:
            stored = dataset.get_item(_GE_COMPONENT).value or b"\0"  # A small 16-bit number.
            if component := _GE_COMPONENTS.get(max(stored)):
                texts["ComplexImageComponent"] = (component,)
        if texts["SeriesInstanceUID"] or numbers["Rows"]:
            return [File(path, member, texts, numbers)]
    return []


@cache
def _tags() -> dict[str, Any]:
    from pydicom.tag import Tag

    return {name: Tag(name) for name in (*_TEXTS, *_NUMBERS)}


def _values(element: Any, kind: type) -> tuple[Any, ...]:
    if element is None or not element.is_raw:  # pydicom has converted only the empty ones.
        return ()
    return _converted(element._replace(value_tell=0), kind)


@lru_cache(maxsize=256)  # Most elements are the same in every slice.
def _converted(raw: Any, kind: type) -> tuple[Any, ...]:
    from pydicom.dataelem import convert_raw_data_element

    with suppress(ValueError, TypeError):  # Anonymizers leave words where numbers belong.
        if (element := convert_raw_data_element(raw)).VM:
            return tuple(map(kind, element.value if element.VM > 1 else [element.value]))
    return ()
