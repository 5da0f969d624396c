"""Parcels, the warp to MNI space and cortical thickness, on real T1 scans and on phantoms.

Parcels are scored against the experts' of Mindboggle-101, within the cortex of both. Constants were
chosen on dkt01 to dkt03. The peer is `brain.morphometry_syn`. Thickness is measured on OASIS scans
of young adults (counted as 25) and of ages 45, 68 and 90, on which its constants were chosen, and
on the folded phantoms of `morphometry_phantom.py`.
"""

from collections.abc import Iterator

import nibabel
import numpy as np
from scipy import ndimage

import fcmseg
from benchmarks.brain.morphometry_phantom import folded_cortex, measured
from benchmarks.harness import Bench, Row
from benchmarks.tools.scores import parcel_dice
from fcmseg.brain.template.mni152 import GRID

TITLE = "Morphometry"

TUNED, HELD_OUT = ("dkt01", "dkt02", "dkt03"), ("dkt07", "dkt08")
_AGES = {"1000": 25, "1003": 25, "1004": 25, "1110": 45, "1119": 68, "1128": 90}
_RESCANS = {"1003": "1023", "1004": "1024"}
_LPS = np.array([-1, -1, 1])


def measure(bench: Bench) -> Iterator[Row]:
    yield from _parcels_and_warps(bench)
    yield from _real_thickness(bench)
    yield from _phantom_thickness()


def warp_figures(result: fcmseg.Segmentation, affine: np.ndarray) -> tuple[float, float, float]:
    """The least Jacobian, the mean way there and back in mm, and the worst change of a volume."""
    to_mni, from_mni = result.to_mni, result.from_mni
    maps = result.mni_csf, result.mni_gm, result.mni_wm
    some = np.argwhere(sum(maps)[1:-1, 1:-1, 1:-1] > 0) + 1
    slopes = [to_mni[*(some + step).T] - to_mni[*(some - step).T] for step in np.eye(3, dtype=int)]
    jacobian = np.linalg.det(np.eye(3) + np.stack(slopes, axis=1) * _LPS / 2)

    voxels = np.argwhere(result.labels > 0)[::11]
    there = nibabel.affines.apply_affine(affine, voxels) + from_mni[*voxels.T] * _LPS
    places = (there - GRID.origin).T
    back = np.transpose([ndimage.map_coordinates(one.T, places, order=1) for one in to_mni.T])
    error = np.linalg.norm(from_mni[*voxels.T] + back, axis=1)

    volumes = [one["volume_ml"] for one in result.summary["classes"]]
    changes = [one.sum(dtype=float) / 1000 / ml - 1 for one, ml in zip(maps, volumes, strict=True)]
    return float(jacobian.min()), float(error.mean()), float(np.abs(changes).max())


def _parcels_and_warps(bench: Bench) -> Iterator[Row]:
    dice, figures = {}, []
    for name in (*TUNED, *HELD_OUT, "1128"):
        scan = nibabel.load(bench.data / "labelled" / f"{name}_t1.nii.gz")
        result = fcmseg.segment(scan)
        if name.startswith("dkt"):
            truth = nibabel.load(bench.data / "labelled" / f"{name}_parcels.nii.gz")
            dice[name] = parcel_dice(result.parcels, np.asarray(truth.dataobj))
        if name in (*HELD_OUT, "1128"):
            figures.append(warp_figures(result, scan.affine))
    for case, names in ("Parcels, three tuned heads", TUNED), ("Two held-out heads", HELD_OUT):
        yield Row(case, f"{np.mean([dice[name] for name in names]):.3f}")
    mean = np.mean([*dice.values()])
    yield Row("All five", f"{mean:.3f}", target="≥ .83", met=mean >= 0.83)
    least, (_, error, change) = np.min(figures, axis=0)[0], np.max(figures, axis=0)
    yield Row("Least Jacobian in three brains", f"{least:.2f}", target="> 0", met=least > 0)
    yield Row("There and back, the worst", f"{error:.3f} mm", target="≤ 0.2 mm", met=error <= 0.2)
    yield Row("Change of a modulated volume", f"{change:.2%}", target="≤ 1%", met=change <= 0.01)


def _real_thickness(bench: Bench) -> Iterator[Row]:
    means, parcels = {}, {}
    for name in (*_AGES, *_RESCANS.values()):
        result = fcmseg.segment(bench.data / "labelled" / f"{name}_t1.nii.gz")
        result.save(bench.scratch / name, maps="thickness")
        means[name] = result.summary["quality"]["mean_thickness_mm"]
        if name in (*_RESCANS, *_RESCANS.values()):
            parcels[name] = result.parcel_table["thickness_mm"][result.parcel_table["label"] > 1000]
    young = [means[name] for name, age in _AGES.items() if age < 30]
    span, met = f"{min(young):.2f}–{max(young):.2f} mm", min(young) >= 2.3 and max(young) <= 3
    yield Row("Thickness of three young adults", span, target="2.3–3.0 mm", met=met)
    r = np.corrcoef([*_AGES.values()], [means[name] for name in _AGES])[0, 1]
    old = ", ".join(f"{means[name]:.2f} mm at {age}" for name, age in _AGES.items() if age >= 30)
    yield Row("Its correlation with age", f"{r:.2f}", "", old, "≤ −.8", r <= -0.8)
    pairs = [(parcels[first], parcels[second]) for first, second in _RESCANS.items()]
    change = np.mean([2 * np.abs(a - b) / (a + b) for a, b in pairs])
    yield Row("A parcel's, between rescans", f"{change:.2%}", target="≤ 2%", met=change <= 0.02)


def _phantom_thickness() -> Iterator[Row]:
    for case, gap in ("closed sulci", 0), ("0.6 mm sulci", 0.6), ("2 mm sulci", 2):
        errors = []
        for truth in (1.5, 2.5, 4):
            fractions, scored = folded_cortex(truth, gap)
            cortex = measured(fractions, (1, 1, 1))
            errors.append(np.abs(cortex.thickness - truth)[scored.ravel()[cortex.voxels]].mean())
        listed = ", ".join(f"{error:.2f}" for error in errors)
        case = f"A voxel's mean error at 1.5, 2.5 and 4 mm, {case}"
        yield Row(case, f"{listed} mm", target="≤ 0.15 mm", met=max(errors) <= 0.15)
