"""The whole command with `mni`, `parcels` and `thickness`, beside ANTs' SyN alone, on two threads.

SyN registers the stripped, cropped scan to the template with antspyx's defaults. CerebrA is moved
by it, and each voxel of fcmseg's cortex takes the nearest parcel. ANTS_PYTHON names an interpreter
that has antspyx. SYN_HEADS says on how many of the five heads to run, by default one.
"""

import csv
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.brain.morphometry import HELD_OUT, TUNED
from benchmarks.harness import Bench, Row, speed_row
from benchmarks.tools.scores import parcel_dice

TITLE = "Morphometry beside SyN"

_ANTS = """
import sys, time, ants
template, scan, atlas, out = sys.argv[1:]
template, scan, atlas = map(ants.image_read, (template, scan, atlas))
cropped = [
    ants.crop_image(one, ants.get_mask(one, 1, None, 0).iMath("MD", 4)) for one in (template, scan)
]
start = time.perf_counter()
warp = ants.registration(*cropped, "SyN", outprefix=out + "/syn", random_seed=1)
print(time.perf_counter() - start)
moved = ants.apply_transforms(scan, atlas, warp["invtransforms"], "nearestNeighbor")
ants.image_write(moved, out + "/syn_atlas.nii")
corrected = ants.image_read(out + "/corrected.nii.gz")
ants.image_write(
    ants.apply_transforms(template, corrected, [out + "/to_mni.nii.gz"]), out + "/ants_warped.nii"
)
"""


def measure(bench: Bench) -> Iterator[Row]:
    templates, ours, theirs = bench.data / "template", [], []
    for name in (*HELD_OUT, *TUNED)[: int(os.environ.get("SYN_HEADS", 1))]:
        scan = bench.data / "labelled" / f"{name}_t1.nii.gz"
        maps = "default,corrected,mni,parcels,thickness"
        cost = bench.fcmseg(scan, "--save", maps, "--threads", 2, repeats=1 if ours else 3)
        out = bench.scratch / "out" / f"{name}_t1"
        files = templates / "mni2009c_asym_t1.nii.gz", scan, templates / "cerebra.nii.gz", out
        printed = subprocess.check_output(
            [os.environ.get("ANTS_PYTHON", sys.executable), "-c", _ANTS, *files],
            env=os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "2"},
        )
        if not ours:
            yield speed_row("A 1 mm brain", cost.seconds, "SyN", float(printed), 5)
            peak = cost.megabytes
            yield Row("Its peak memory", f"{peak:.0f} MB", target="≤ 1,000 MB", met=peak <= 1000)
            warped = _voxels(out / "mni_corrected.nii.gz")
            error = np.abs(_voxels(out / "ants_warped.nii") - warped)[warped > 0].mean()
            error /= warped[warped > 0].mean()
            case = "ANTs' warp by our field differs from ours by"
            yield Row(case, f"{error:.3%}", target="≤ 0.5%", met=error <= 0.005)

        truth = _voxels(bench.data / "labelled" / f"{name}_parcels.nii.gz")
        parcels = _voxels(out / "parcels.nii.gz")
        moved = _nearest_parcels(_voxels(out / "syn_atlas.nii"), templates / "cerebra.tsv")
        ours.append(parcel_dice(parcels, truth))
        theirs.append(parcel_dice(moved * (parcels > 1000), truth))
    gain, case = np.mean(ours) - np.mean(theirs), f"Parcel Dice, heads: {len(ours)}"
    scores = f"{np.mean(ours):.3f}", f"SyN {np.mean(theirs):.3f}", f"{gain:+.3f}"
    yield Row(case, *scores, "≥ +.02", gain >= 0.02)


def _voxels(path: Path) -> np.ndarray:
    return np.asarray(nibabel.load(path).dataobj)


def _nearest_parcels(cerebra: np.ndarray, table: Path) -> np.ndarray:
    """FreeSurfer's number of the nearest cortical parcel. The table has the right's for both."""
    numbers = np.zeros(256, np.int16)
    with table.open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if (right := int(row["mindboggle mapping"])) > 2000:
                numbers[int(row["label"])] = right - 1000 * (row["hemi"] == "L")
    parcels = numbers[np.rint(cerebra).astype(np.uint8)]
    return parcels[tuple(ndimage.distance_transform_edt(parcels == 0, None, False, True))]
