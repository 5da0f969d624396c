"""Everything runs with default options. Dice is the mean over CSF, GM and WM.

The 1 mm scans come from `simulate_mri.py`, which adds Rician noise and a bias field to BrainWeb's
phantom. N4 + Atropos is antspyx with two levels of N4, a k-means start, a smoothing of 0.2 and
five iterations; it is timed once, as a process that reads the scan and writes its maps. FSL FAST
cannot be installed from a registry, so its Dice is quoted from one run of version 5.0.9.

The phantom's labels count the pallidum and much of the thalamus as WM, which fcmseg counts as GM.
The targets against FAST and plain FCM allow 0.005 for that.
"""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

import fcmseg
from benchmarks.harness import Bench, Cost, Row, command_cost, speed_row
from benchmarks.tools import simulate_mri
from fcmseg.base.image import Array

TITLE = "Brain MRI"

Simulate = Callable[..., nibabel.Nifti1Image]

_ATROPOS = """
import sys, ants
scan = ants.image_read(sys.argv[1])
mask = (scan != 0).clone("float")  # N4 misreads a mask of bytes, and scores far lower.
corrected = ants.n4_bias_field_correction(scan, mask, convergence={"iters": [50, 50], "tol": 1e-7})
result = ants.atropos(a=corrected, x=mask, i="Kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
for number, image in enumerate([result["segmentation"], *result["probabilityimages"]]):
    ants.image_write(image, f"{sys.argv[2]}/atropos_{number}.nii.gz")
"""


def measure(bench: Bench) -> Iterator[Row]:
    simulate = partial(simulate_mri.simulate, bench.data / "mri")
    truth = _voxels(_scan(bench, "brainweb_1mm_labels"))
    yield from _beside_the_peers(bench, simulate, truth)
    yield _beside_plain_fcm(simulate, truth)
    yield from _other_contrasts(simulate, truth)
    yield from _fractions(bench)
    yield from _real_scans(bench, simulate_mri.bias_field)


def _scan(bench: Bench, name: str) -> Path:
    return bench.data / "mri" / f"{name}.nii.gz"


def _voxels(path: Path) -> Array:
    image: Any = nibabel.load(path)
    return np.asarray(image.dataobj)


def _dice(labels: Array, truth: Array) -> Array:
    pairs = [(labels == tissue, truth == tissue) for tissue in (1, 2, 3)]
    return np.array([2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in pairs])


def _atropos(bench: Bench, scan: Path) -> tuple[Array, Cost]:
    python = os.environ.get("ANTS_PYTHON", sys.executable)
    cost = command_cost([python, "-c", _ATROPOS, scan, bench.scratch], repeats=1)
    return _voxels(bench.scratch / "atropos_0.nii.gz"), cost


def _beside_the_peers(bench: Bench, simulate: Simulate, truth: Array) -> Iterator[Row]:
    path = bench.scratch / "simulated.nii.gz"
    for noise, bias, seed, fast, lead in [(3, 20, 1, 0.970, -0.002), (9, 40, 2, 0.885, 0.01)]:
        nibabel.save(simulate(noise, bias, seed), path)
        labels, their_cost = _atropos(bench, path)
        ours, theirs = (_dice(one, truth).mean() for one in (fcmseg.segment(path).labels, labels))
        gain = ours - max(theirs, fast)
        yield Row(
            f"Dice at {noise}% noise and {bias}% bias",
            f"{ours:.3f}",
            f"N4 + Atropos {theirs:.3f}, FAST {fast:.3f}",
            f"{gain:+.3f}",
            f"≥ {lead:+.3f}",
            bool(gain >= lead),
        )
        yield _fuzzy(path, truth, theirs)
    cost = bench.fcmseg(path)
    yield speed_row("The command, 1 mm brain", cost.seconds, "N4 + Atropos", their_cost.seconds, 15)
    ours_mb, theirs_mb = f"{cost.megabytes:.0f} MB", f"N4 + Atropos {their_cost.megabytes:.0f} MB"
    yield Row("Its peak memory", ours_mb, theirs_mb, "", "≤ 500 MB", cost.megabytes <= 500)


def _fuzzy(path: Path, truth: Array, theirs: float) -> Row:
    ours = float(_dice(fcmseg.segment(path, method="fcm").labels, truth).mean())
    peer, gain = f"N4 + Atropos {theirs:.3f}", f"{ours - theirs:+.3f}"
    return Row("With `--method fcm`", f"{ours:.3f}", peer, gain, "higher", bool(ours > theirs))


def _beside_plain_fcm(simulate: Simulate, truth: Array) -> Row:
    results = []
    for seed, (noise, bias) in enumerate(itertools.product((0, 1, 3, 9), (0, 20, 60))):
        scan = simulate(noise, bias, seed)
        plain = fcmseg.segment(scan, preset="plain", mask=truth > 0)
        ours, theirs = (_dice(one.labels, truth).mean() for one in (fcmseg.segment(scan), plain))
        results.append((ours - theirs, ours, theirs))
    gain, ours, theirs = min(results)
    case = "Dice, least gain over 0–9% noise and 0–60% bias"
    peer = f"plain FCM {theirs:.4f}"
    return Row(case, f"{ours:.4f}", peer, f"{gain:+.4f}", "≥ −0.007", bool(gain >= -0.007))


def _other_contrasts(simulate: Simulate, truth: Array) -> Iterator[Row]:
    for contrast in ("t2", "pd", "flair"):
        result = fcmseg.segment(simulate(3, 20, 1, contrast))
        dice, named = _dice(result.labels, truth), result.summary["quality"]["contrast"]
        case = f"Dice on {contrast.upper()} at 3% noise and 20% bias"
        right = named == contrast and bool(dice.min() > 0.5)
        yield Row(case, f"{dice.mean():.3f}", "", f"read as {named}", "right names", right)


def _fractions(bench: Bench) -> Iterator[Row]:
    path, truth = _scan(bench, "brainweb_2mm_t1"), _voxels(_scan(bench, "brainweb_2mm_labels"))
    result = fcmseg.segment(path)
    ours, theirs = (_dice(one, truth).mean() for one in (result.labels, _atropos(bench, path)[0]))
    peers = f"N4 + Atropos {theirs:.3f}, FAST 0.903"
    yield Row("BrainWeb 2 mm, Dice", f"{ours:.3f}", peers, "", "≥ 0.92", bool(ours >= 0.92))
    yield _fuzzy(path, truth, theirs)

    maps = [_voxels(_scan(bench, f"brainweb_2mm_{name}")) for name in ("csf", "gm", "wm")]
    true, fractions = np.stack(maps, axis=-1)[truth > 0] / 255, result.soft[truth > 0]
    error = float(np.sqrt(np.mean(np.square(fractions - true))))
    yield Row("Its fractions, RMSE", f"{error:.3f}", "FAST 0.172", "", "≤ 0.14", error <= 0.14)
    excess = 100 * (fractions.sum(axis=0, dtype=float) / true.sum(axis=0) - 1)
    volumes = " / ".join(f"{one:+.1f}" for one in excess) + "%"
    met = bool(np.abs(excess).max() <= 5)
    yield Row("Its volumes, CSF / GM / WM", volumes, "FAST +16 / −7 / +5%", "", "within 5%", met)


def _real_scans(bench: Bench, bias_field: Callable[..., Array]) -> Iterator[Row]:
    colin: Any = nibabel.load(_scan(bench, "colin27_t1"))
    values, labels = colin.get_fdata(), fcmseg.segment(colin).labels
    changes = []
    for seed in range(5):
        field = bias_field(values > 0, 40, np.random.default_rng(seed))
        shaded = fcmseg.segment(nibabel.Nifti1Image(values * field, colin.affine))
        changes.append(float(np.mean((shaded.labels != labels)[values > 0])))
    case = "Colin27 times a 40% field, labels changed (worst of 5)"
    yield Row(case, f"{max(changes):.1%}", "", "", "< 3%", max(changes) < 0.03)

    labels = fcmseg.segment(_scan(bench, "nii2mesh_t1")).labels
    gm, wm = (_voxels(_scan(bench, f"nii2mesh_fast_{name}")) for name in ("gm", "wm"))
    gm, wm = gm / gm.max(), wm / wm.max()
    fast = (np.argmax([1 - gm - wm, gm, wm], axis=0) + 1) * (labels > 0)
    agreement = " / ".join(f"{one:.3f}" for one in _dice(labels, fast))
    yield Row("A real T1 scan, Dice with FAST's CSF / GM / WM", agreement)
