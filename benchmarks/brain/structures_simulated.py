"""The scans come from `simulate_head.py`, in FreeSurfer's protocol. Both atlases are built without
their four heads. Dice is the mean over ten structures and the heads.

SAMSEG 0.4a0 takes minutes a scan, so its figures are quoted from one run on one of the heads. Its
atlas was probably built from these people, which flatters it.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

import fcmseg
from benchmarks.brain.heads import HEADS, atlas_without
from benchmarks.harness import Bench, Row
from benchmarks.tools import scores, simulate_head
from fcmseg.brain.atlas import structures

TITLE = "Structures of simulated heads"

_CONTRASTS = {"t1": "SAMSEG 0.863", "t2": "SAMSEG 0.870", "pd": "", "flair": ""}


def measure(bench: Bench) -> Iterator[Row]:
    with atlas_without(bench), _structure_atlas_without(bench):
        dice = np.array([[_dice(bench, head, one) for head in HEADS] for one in _CONTRASTS])
    for (contrast, peer), mean in zip(_CONTRASTS.items(), dice.mean(axis=(1, 2)), strict=True):
        yield Row(contrast.upper(), f"{mean:.3f}", peer, "", "≥ 0.89", mean >= 0.89)
    for name, means in zip(scores.STRUCTURES, dice.mean(axis=1).T, strict=True):
        yield Row(f"{name.capitalize()}, in that order", " / ".join(f"{m:.2f}" for m in means))


@contextmanager
def _structure_atlas_without(bench: Bench) -> Iterator[None]:
    atlas = bench.scratch / "structures.npz"
    script = Path(__file__).parents[2] / "atlas" / "build_structures.py"
    sources = bench.data / "heads", bench.data / "template"
    options = "--without", *HEADS, "-o", atlas
    subprocess.run(list(map(str, [sys.executable, script, *sources, *options])), check=True)
    structures.load_structure_atlas.cache_clear()
    with patch.object(structures, "FILE", atlas):
        yield
    structures.load_structure_atlas.cache_clear()


def _dice(bench: Bench, head: str, contrast: str) -> list[float]:
    scan, _, labels = simulate_head.simulate(str(bench.data / "heads" / f"{head}.nii.gz"), contrast)
    labeled, truth = fcmseg.segment(scan).structures, np.asarray(labels.dataobj)
    some = (labeled > 0) | (truth > 0)
    return list(scores.structure_dice(labeled[some], truth[some]).values())
