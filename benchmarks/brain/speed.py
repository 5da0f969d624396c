"""The whole command on two threads. SAMSEG 0.4a0 is quoted from one run on the same scan and
machine. The 0.5 mm head is the 1 mm one with each voxel split in eight.
"""

from collections.abc import Iterator

import nibabel
import numpy as np

from benchmarks.harness import Bench, Row, duration, floor_row, speed_row
from benchmarks.tools import simulate_head

TITLE = "The speed of whole heads"

_SAMSEG_SECONDS, _SAMSEG_MB = 344.0, 5981
_MOST_MB = 1024 + 300  # The default budget, and Python itself.


def measure(bench: Bench) -> Iterator[Row]:
    scan, path = (
        simulate_head.simulate(bench.data / "heads" / "07.nii.gz")[0],
        bench.scratch / "head.nii.gz",
    )
    nibabel.save(scan, path)
    cost = bench.fcmseg(path, "--threads", 2)
    yield speed_row("A simulated 1 mm head", cost.seconds, "SAMSEG", _SAMSEG_SECONDS, 60)
    peak, peer = f"{cost.megabytes:.0f} MB", f"SAMSEG {_SAMSEG_MB} MB"
    yield Row("Its peak memory", peak, peer, "", "≤ 800 MB", cost.megabytes <= 800)
    more = bench.fcmseg(path, "--threads", 2, "--save", "default,structures")
    yield speed_row("With its structures", more.seconds, "SAMSEG", _SAMSEG_SECONDS, 100)

    t1, t2, flair = (
        bench.data / "clinical" / f"head01_visit2_{c}.nii.gz" for c in ("t1", "t2", "flair")
    )
    one = bench.fcmseg(t1, "--threads", 2)
    three = bench.fcmseg(t1, "--threads", 2, "--channel", t2, "--channel", flair)
    yield floor_row(
        "A clinical T1 with its raw T2 and FLAIR", three.seconds, "T1 alone", one.seconds, 2
    )

    fine = np.asarray(scan.dataobj).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    path = bench.scratch / "fine.nii"
    nibabel.save(nibabel.Nifti1Image(fine, scan.affine @ np.diag([0.5, 0.5, 0.5, 1])), path)
    for case, *more in (
        ("A 0.5 mm head of 512³ voxels",),
        ("With every map", "--save", "all"),
        ("With a 1 mm channel", "--channel", bench.scratch / "head.nii.gz"),
    ):
        cost = bench.fcmseg(path, "--threads", 2, *more, repeats=1)
        figures = f"{duration(cost.seconds)}, {cost.megabytes:.0f} MB"
        yield Row(case, figures, "", "", f"≤ {_MOST_MB} MB", cost.megabytes <= _MOST_MB)
