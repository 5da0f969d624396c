"""Real scans with default options. `head01` and `head03` are whole heads of two people with MS, in
slices of 3 to 4 mm; `ms07` and `ms19` are stripped. SAMSEG is quoted from one run on the scan
that the row names or, with *, on other people of those sets.

The reference masks are the data set's own, and are loose. That of `head01` holds bone and sinuses.
That of `head03` leaves out about 170 ml of GM and WM, so the share of it that fcmseg's mask covers
is given too. Wider ventricles are painted over the scan, and over its own labels. The
constants for lesions were chosen on `ms07` and `ms19`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from scipy import ndimage

import fcmseg
from benchmarks.harness import Bench, Row
from benchmarks.tools import scores
from fcmseg.base.image import Array

TITLE = "Clinical scans"

_SAMSEG_MASKS = {"head01": "0.947 on the second T2", "head03": "0.865 on the T1"}
_SAMSEG_AGREEMENT = {"ms19_flair": "0.761", "ms07_flair": "0.83*", "ms07_t2": "0.83*"}


def measure(bench: Bench) -> Iterator[Row]:
    folder = bench.data / "clinical"
    for person in ("head01", "head03"):
        yield from _whole_heads(folder, person)
    for person in ("ms07", "ms19"):
        yield from _contrasts(folder, person)
        yield _lesions(folder, person)
    yield from (_wide_ventricles(folder, contrast) for contrast in ("t1", "t2", "flair"))
    yield _glioma(folder)
    yield _channels(folder)
    healthy = [*(bench.data / "mri").glob("*_t1_head.nii.gz"), folder / "forrest_t1_dicom.zip"]
    most = max(fcmseg.segment(path).summary["quality"]["lesion_volume_ml"] for path in healthy)
    case = f"Lesions in {len(healthy)} healthy T1 heads, at most"
    yield Row(case, f"{most:.1f} ml", "", "", "< 2 ml", most < 2)


def _voxels(path: Path) -> Array:
    image: Any = nibabel.load(path)
    return np.asarray(image.dataobj)


def _whole_heads(folder: Path, person: str) -> Iterator[Row]:
    dice, covered, volumes = [], [], []
    for path in sorted(folder.glob(f"{person}_*_mask.nii.gz")):
        result, mask = fcmseg.segment(str(path).replace("_mask.nii", ".nii")), _voxels(path) > 0
        dice.append(scores.overlap(result.labels > 0, mask))
        covered.append(np.mean(result.labels[mask] > 0))
        volumes.append(sum(tissue["volume_ml"] for tissue in result.summary["classes"][1:]))
    case, span = f"`{person}`, {len(dice)} scans: mask Dice", f"{min(dice):.3f}–{max(dice):.3f}"
    cover = f"covers ≥ {min(covered):.1%}"
    yield Row(case, span, f"SAMSEG {_SAMSEG_MASKS[person]}", cover, "≥ 0.95", min(dice) >= 0.95)
    spread = np.ptp(volumes) / np.mean(volumes)
    yield Row(
        "The range of their GM + WM", f"{spread:.1%}", "SAMSEG 5.2%*", "", "≤ 5%", spread <= 0.05
    )


def _contrasts(folder: Path, person: str) -> Iterator[Row]:
    t1 = fcmseg.segment(folder / f"{person}_t1.nii.gz").labels
    for contrast, least in (("t2", 0.83), ("flair", 0.83), ("t1gd", 0.88)):
        labels = fcmseg.segment(folder / f"{person}_{contrast}.nii.gz").labels
        dice = scores.tissue_dice(labels, t1)[1:].mean()
        theirs = _SAMSEG_AGREEMENT.get(f"{person}_{contrast}")
        peer = f"SAMSEG {theirs}" if theirs else ""
        case = f"`{person}_{contrast}` against the T1: GM and WM Dice"
        yield Row(case, f"{dice:.3f}", peer, "", f"≥ {least}", dice >= least)


def _lesions(folder: Path, person: str) -> Row:
    t1, flair, truth = (folder / f"{person}_{name}.nii.gz" for name in ("t1", "flair", "lesion"))
    lesions, marked = fcmseg.segment(t1, channels=[flair]).lesions, _voxels(truth) > 0
    dice = scores.overlap(lesions > 0.5, marked)
    volumes = f"{lesions.sum() / 1000:.1f} of {marked.sum() / 1000:.1f} ml"
    return Row(
        "Its lesions from T1 + FLAIR: Dice", f"{dice:.2f}", "", volumes, "≥ 0.6", dice >= 0.6
    )


def _glioma(folder: Path) -> Row:
    t1, flair = (fcmseg.segment(folder / f"glioma_{name}.nii.gz") for name in ("t1", "flair"))
    share = float(np.mean(flair.labels[np.isin(t1.structures, (4, 43))] == 1))
    case = "`glioma_flair`: CSF among the lateral ventricles of its T1"
    lesions = f"{flair.summary['quality']['lesion_volume_ml']:.0f} ml of lesion"
    return Row(case, f"{share:.0%}", "", lesions, "≥ 70%", share >= 0.7)


def _wide_ventricles(folder: Path, contrast: str) -> Row:
    scan: Any = nibabel.load(folder / f"ms19_{contrast}.nii.gz")
    usual, lowest = fcmseg.segment(scan), []
    gap = ndimage.distance_transform_edt(~np.isin(usual.structures, (4, 43)))
    fluid = usual.centers[0, 0] * np.random.default_rng(0).normal(1, 0.05, gap.shape)
    for millimeters in (8, 14):
        wide = (gap < millimeters) & (usual.labels > 0)
        painted = nibabel.Nifti1Image(np.where(wide, fluid, scan.get_fdata()), scan.affine)
        dice = scores.tissue_dice(fcmseg.segment(painted).labels, np.where(wide, 1, usual.labels))
        lowest.append(dice[1:].min())
    case = f"`ms19_{contrast}` with ventricles 8 / 14 mm wider: the lower of GM's and WM's Dice"
    return Row(case, " / ".join(f"{one:.2f}" for one in lowest))


def _channels(folder: Path) -> Row:
    t1, *others = (folder / f"head01_visit2_{name}.nii.gz" for name in ("t1", "t2", "flair"))
    _, gm, wm = scores.tissue_dice(
        fcmseg.segment(t1, channels=others).labels, fcmseg.segment(t1).labels
    )
    case = "A T1 with its raw T2 and FLAIR against the T1 alone: GM / WM Dice"
    return Row(case, f"{gm:.3f} / {wm:.3f}", "", "", "≥ 0.87", min(gm, wm) >= 0.87)
