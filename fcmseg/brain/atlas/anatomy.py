"""What the atlas knows: its classes, and how likely each is at each place of an average head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from fcmseg.base.image import Array

FILE = Path(__file__).with_name("head.npz")

AROUND = ("air", "soft tissue", "fat", "marrow", "bone", "eye", "blood")
VENTRICLES = ("lateral ventricle", "temporal horn", "third ventricle", "fourth ventricle")
FLUID = ("outer CSF", *VENTRICLES, "choroid plexus")
CORTEX = ("cerebral cortex", "cerebellar cortex", "hippocampus", "amygdala")
NUCLEI = ("caudate", "accumbens", "putamen", "thalamus", "pallidum")
GRAY = (*CORTEX, *NUCLEI)
STEM = ("brain stem", "ventral diencephalon")
WHITE = ("cerebral white matter", "cerebellar white matter", *STEM)
CAVITY = (*FLUID, *GRAY, *WHITE)
TISSUE_GROUPS = (FLUID, GRAY, WHITE)
CLASSES = (*AROUND, *CAVITY)

Groups = Sequence[Sequence[str]]


def alone(names: Sequence[str]) -> Groups:
    return [(name,) for name in names]


# Classes in one group share one signal. Left free, a ventricle could settle on anything bright.
SUBSTANCES: Groups = (*alone(AROUND), *TISSUE_GROUPS)
PARTS: Groups = (
    *alone((*AROUND, "outer CSF", "choroid plexus", "putamen", "thalamus", "pallidum")),
    VENTRICLES,
    ("cerebral cortex", "hippocampus", "amygdala"),
    ("cerebellar cortex",),
    ("caudate", "accumbens"),
    WHITE[:2],
    STEM,
)


@dataclass(frozen=True, eq=False)
class Level:
    """The atlas at one sharpness, in mm: x to the right, y to the front and z up.

    Each node of a grid holds a code, which stands for one mixture of classes. Whatever depends
    on the mixture is then a small table, and reading it at a point takes eight look-ups. The
    grid is mirrored at its first plane, which is the midline.
    """

    codes: Array  # uint16
    mixtures: Array  # (codes, classes)
    origin: Array
    spacing: Array

    def shares(self, groups: Groups) -> Array:
        """Each group's probability under each code, shaped `(codes, groups)`."""
        return self.mixtures @ membership(groups)


@dataclass(frozen=True, eq=False)
class Atlas:
    """Each level is as blurred as heads differ after the stage of the fit that uses it."""

    coarse: Level
    medium: Level
    fine: Level


def membership(groups: Groups) -> Array:
    """1 where a class is in a group, shaped `(classes, groups)`."""
    return np.array([[name in group for group in groups] for name in CLASSES], np.float32)


@cache
def load_atlas() -> Atlas:
    with np.load(FILE) as stored:
        fields = ("codes", "mixtures", "origin", "spacing")
        levels = ("coarse", "medium", "fine")
        return Atlas(*(Level(*(stored[f"{level}_{f}"] for f in fields)) for level in levels))
