"""Files sorted into series, and what each series is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.fingerprints import fingerprint
from fcmseg.base.image import Array
from fcmseg.load.dicom.files import File, contents
from fcmseg.load.names import SERIES

_FEWEST_SLICES = 8
_SAME_PLACE = 0.01  # mm
# What a series is, by the words in its ImageType, or else by those in its description.
_KINDS = {
    "a localizer": ("LOCALIZER", r"locali[sz]er|scout|survey|\bloc\b"),
    "a diffusion series": ("DIFFUSION|ADC|EADC|TRACEW|FA", r"diff|\b(dwi|dti|dmri|adc)\b"),
    "a functional series": ("FMRI|PERFUSION|ASL", r"bold|fmri|perf|\b(func|p?c?asl)\b"),
    "a phase or field map": ("P|PHASE|I|IMAGINARY|FIELD_MAP", r"field ?map|\bfmap\b"),
    "an image of vessels": ("M(IN_?|AX_)?IP|PROJECTION IMAGE", r"angio|\b(tof|mra|mip|swi)\b"),
}
_STRUCTURAL_WORDS = r"\b(t1w?|t2w?|flair|mp ?2? ?rage)\b"


@dataclass(frozen=True)
class Series:
    """
    Attributes
    ----------
    path
        Its name, in the zip or in the innermost folder that holds all its files.
    files
        In the order of their slices.
    """

    path: Path
    files: tuple[File, ...]

    @property
    def slices(self) -> int:
        return sum(int(file.number("NumberOfFrames", 1)) for file in self.files)

    @property
    def is_multiframe(self) -> bool:
        """Then its geometry lies in nested tags, and is left to dcm2niix."""
        return self.slices > len(self.files)

    @property
    def other_kind(self) -> str | None:
        """What it is, unless it is a structural scan."""
        first = self.files[0]
        if first.text("Modality") not in ("MR", "CT", "OT", "") or not first.number("Rows"):
            return "no MR or CT image"
        placed = self.is_multiframe or first.numbers["ImagePositionPatient"]
        if first.number("SamplesPerPixel") > 1 or not placed:
            return "a screenshot"
        return _stated_kind(first) or self._measured_kind()

    def _measured_kind(self) -> str | None:
        first = self.files[0]
        if any(file.number("DiffusionBValue") for file in self.files):
            return "a diffusion series"
        is_epi = "EP" in first.text("ScanningSequence") or "MOSAIC" in first.texts["ImageType"]
        if is_epi or first.text("EchoPlanarPulseSequence") == "YES":
            return "a functional or diffusion series"
        if self.is_multiframe:
            repeats = len(self.files) > 1 and not first.text("ConcatenationUID")
        else:
            repeats = int((self._steps() < _SAME_PLACE).sum()) >= max(self.slices / 3, 1)
        if repeats:
            return "a series of several volumes"
        return "a localizer or a few slices" if self.slices < _FEWEST_SLICES else None

    def check_whole(self) -> None:
        """dcm2niix would interpolate what is missing."""
        steps = self._steps()
        steps = steps[steps >= _SAME_PLACE]
        if self.is_multiframe or not len(steps):
            return
        usual, stated = steps.min(), abs(self.files[0].number("SpacingBetweenSlices"))
        numbers = np.diff(sorted(file.number("InstanceNumber") for file in self.files))
        if 0 < 1.9 * stated < usual and (numbers > 1).all():  # Every other one is missing.
            usual = stated
        if missing := int((np.rint(steps / usual) - 1).sum()):
            raise InputError(
                f"{missing} of its {self.slices + missing} slices are missing; export it again"
            )

    def _steps(self) -> Array:
        return np.diff([_depth(file) for file in self.files])

    def identity(self) -> dict[str, str]:
        """As a summary records an input. It is the same in a zip, and under any file names."""
        return {"name": self.path.name, "fingerprint": fingerprint(contents(self.files))}


def sorted_into_series(files: Iterable[File]) -> list[Series]:
    """A series with several echoes or planes falls into several: series-5, series-5-2 and so on."""
    acquisitions = defaultdict(list)
    for file in files:
        acquisitions[file.number("SeriesNumber"), file.text("SeriesInstanceUID")].append(file)
    stacks: dict[Path, list[Series]] = defaultdict(list)
    for (number, _), own in sorted(acquisitions.items(), key=lambda item: _order(item[1][0])):
        home = own[0].path if own[0].member else _common_folder(own)
        path = home / f"{SERIES}-{abs(int(number))}"
        stacks[path] += [Series(path, stack) for stack in _stacks(own)]
    return [
        Series(path if n == 1 else path.with_name(f"{path.name}-{n}"), one.files)
        for path, alike in stacks.items()
        for n, one in enumerate(sorted(alike, key=lambda one: bool(one.other_kind)), 1)
    ]


def _order(file: File) -> tuple[float | str, ...]:
    return file.number("SeriesNumber"), *map(
        file.text, ("StudyDate", "StudyTime", "SeriesInstanceUID")
    )


def _common_folder(files: list[File]) -> Path:
    return Path(os.path.commonpath([file.path.parent for file in files]))


def _stacks(files: list[File]) -> Iterator[tuple[File, ...]]:
    """Parallel slices of one contrast and size, each once however many copies there are."""

    def contrast(file: File) -> tuple[float | str, ...]:
        tags = ("EchoTime", "InversionTime", "Rows", "Columns")
        return *map(file.number, tags), file.text("ImageType")

    def image(file: File) -> tuple[float, float, str]:
        return _depth(file), file.number("InstanceNumber"), file.text("SOPInstanceUID")

    for _, group in groupby(sorted(files, key=contrast), contrast):
        planes: dict[tuple[float, ...], list[File]] = {}
        for file in group:
            own = _plane(file)
            near = (one for one in planes if one == own or np.allclose(one, own, atol=1e-3))
            planes.setdefault(next(near, own), []).append(file)
        for plane in sorted(planes):
            distinct = {image(file): file for file in planes[plane]}
            yield tuple(distinct[key] for key in sorted(distinct))


def _plane(file: File) -> tuple[float, ...]:
    stated = file.numbers["ImageOrientationPatient"]
    return stated if len(stated) == 6 else (1, 0, 0, 0, 1, 0)


def _depth(file: File) -> float:
    """Where a slice lies along its normal, in mm."""
    a, b, c, d, e, f = _plane(file)
    x, y, z = (*file.numbers["ImagePositionPatient"], 0, 0, 0)[:3]
    return x * (b * f - c * e) + y * (c * d - a * f) + z * (a * e - b * d)


def _stated_kind(file: File) -> str | None:
    types = (*file.texts["ImageType"][2:], file.text("AcquisitionContrast"))
    for kind, (stated, _) in _KINDS.items():
        if any(re.fullmatch(stated, word.upper()) for word in types):
            return kind
    words = re.sub(r"[\W_]+", " ", file.text("SeriesDescription").lower())
    named = next((kind for kind, (_, said) in _KINDS.items() if re.search(said, words)), None)
    # A study's name, as in "fMRI T1", says less than the scan's own.
    return None if named != "a localizer" and re.search(_STRUCTURAL_WORDS, words) else named
