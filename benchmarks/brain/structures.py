"""Eight stripped T1 scans of six people, aged 18 to 90, with structures that Neuromorphometrics'
experts drew for the MICCAI 2012 challenge. Two scans are rescans. Dice is the mean over ten
structures, whose ventricles include the choroid plexus.

The atlas was built from other people, but the model's constants were chosen on five of these six.
Scans 1004 and 1024 are of the sixth. SAMSEG 0.4a0 takes minutes a scan, so its figure is quoted
from two other scans of the same set.
"""

from collections.abc import Iterator

import nibabel
import numpy as np

import fcmseg
from benchmarks.harness import Bench, Row
from benchmarks.tools import scores
from fcmseg.base.image import Array

TITLE = "Structures of real brains"

_SCANS = ("1000", "1003", "1023", "1110", "1119", "1128", "1004", "1024")
_RESCANS = (("1003", "1023"), ("1004", "1024"))
_HELD_OUT = 2  # The last scans.
_PLEXUS, _CORTEX, _UNSCORED = (31, 63), (3, 42), 255


def measure(bench: Bench) -> Iterator[Row]:
    dice, cortex, ours, theirs, plexus = map(
        np.array, zip(*(_score(bench, scan) for scan in _SCANS), strict=True)
    )
    mean, held_out = dice.mean(), dice[-_HELD_OUT:].mean()
    yield Row("Mean Dice", f"{mean:.3f}", "SAMSEG 0.825", "", "≥ 0.845", mean >= 0.845)
    yield Row("The same, of the person who was held out", f"{held_out:.3f}")
    mean = cortex.mean()
    yield Row("Cerebral cortex", f"{mean:.3f}", "SAMSEG 0.77", "", "≥ 0.916", mean >= 0.916)

    r = np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(ours.T, theirs.T, strict=True)])
    case = "Mean correlation of the volumes with the experts'"
    yield Row(case, f"{r.mean():.2f}", "", "", "≥ 0.88", r.mean() >= 0.88)
    pairs = [[_SCANS.index(scan) for scan in pair] for pair in _RESCANS]
    own, experts = (
        np.mean(np.ptp(volumes[pairs], axis=1) / volumes[pairs].mean(axis=1))
        for volumes in (ours, theirs)
    )
    case = "Mean difference in volume between rescans"
    yield Row(case, f"{own:.1%}", f"experts {experts:.1%}", "", "≤ 2.5%", own <= 0.025)
    low, high = plexus.min(), plexus.max()
    size = f"{low:.1f}–{high:.1f} ml"
    yield Row("Choroid plexus, both sides", size, "", "", "0.5–3 ml", low >= 0.5 and high <= 3)

    ratios = (ours / theirs).mean(axis=0)
    for name, *figures in zip(scores.STRUCTURES, dice.mean(axis=0), ratios, r, strict=True):
        case = f"{name.capitalize()}: Dice / volume over the experts' / correlation"
        yield Row(case, " / ".join(f"{figure:.2f}" for figure in figures))


def _score(bench: Bench, scan: str) -> tuple[list[float], float, Array, Array, float]:
    """Dice of the structures and of the cortex, both sets of volumes, and the plexus's volume."""
    folder = bench.data / "labelled"
    structures = fcmseg.segment(folder / f"{scan}_t1.nii.gz").structures
    truth = np.asarray(nibabel.load(folder / f"{scan}_structures.nii.gz").get_fdata(), np.uint8)  # type: ignore[attr-defined]
    some = ((structures > 0) | (truth > 0)) & (truth != _UNSCORED)
    plexus = np.isin(structures, _PLEXUS).sum() / 1000
    structures, truth = structures[some], truth[some]
    dice = list(scores.expert_structure_dice(structures, truth).values())
    cortex = float(np.mean([scores.overlap(structures == side, truth == side) for side in _CORTEX]))
    structures[np.isin(structures, _PLEXUS)] = scores.STRUCTURES["lateral ventricle"][0]
    ours, theirs = (
        np.array([np.isin(labels, numbers).sum() for numbers in scores.STRUCTURES.values()])
        for labels in (structures, truth)
    )
    return dice, cortex, ours, theirs, plexus
