"""Compute the structure atlas from label maps and the MNI template.

    python atlas/build_structures.py HEADS TEMPLATE [--without NAME ...] [-o FILE]

HEADS holds SynthSeg's label maps. TEMPLATE holds CerebrA, the symmetric T1 that shows its anatomy,
and MNI152NLin2009cAsym. The label maps are registered to the head atlas, and then to their own
mirrored mean. CerebrA is registered to that mean by its labels, and takes the T1 along. The priors
are the average of both sources, which follow different protocols.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.processing import resample_from_to
from scipy import ndimage

from fcmseg.base.image import Array
from fcmseg.brain.anatomy.freesurfer import TRAINING_NUMBERS
from fcmseg.brain.atlas.classes import (
    FLUID,
    INTRACRANIAL,
    NUCLEI,
    STEM,
    VENTRICLES,
    alone,
    load_atlas,
)
from fcmseg.brain.atlas.structures import FILE, LEVELS, SPACING_MM, box_grid
from fcmseg.brain.registration.demons import Stage, register
from fcmseg.brain.registration.field import compose, resample, sample, warp
from fcmseg.spatial.filters import gaussian

TO_MM, SHAPE = box_grid(SPACING_MM)
CSF, CORTEX, WHITE = map(
    INTRACRANIAL.index, ("outer CSF", "cerebral cortex", "cerebral white matter")
)
LANDMARKS = ("cerebellar cortex", "amygdala", "hippocampus", "caudate", "putamen", "thalamus")
# The channels that are registered, with their weights. Classes that never touch share one.
CHANNELS = {
    ("outer CSF",): 0.7,
    ("lateral ventricle", "temporal horn", "choroid plexus"): 1,
    ("third ventricle", "fourth ventricle"): 1,
    ("cerebral cortex",): 0.6,
    ("cerebellar cortex", "caudate", "amygdala"): 1,
    ("hippocampus", "putamen"): 1,
    ("thalamus", "accumbens"): 1,
    ("pallidum", "brain stem"): 1,
    ("cerebral white matter",): 0.7,
    ("cerebellar white matter", "ventral diencephalon"): 1,
}
TO_CHANNELS = np.array(
    [w * np.isin(INTRACRANIAL, names) for names, w in CHANNELS.items()], np.float32
)
ROUNDS = [
    [Stage(4, 15, 1.2, 0.5, min_gradient=0.1), Stage(2, 15, 1.2, 0.5, min_gradient=0.1)],
    [Stage(2, 10, 1.2, 0.55, min_gradient=0.1), Stage(1, 6, 1.6, 0.65, min_gradient=0.1)],
]
# Stiffer, so that the T1's anatomy is not bent to fit the differences between the protocols.
CEREBRA_STAGES = [
    Stage(4, 15, 1.2, 0.5, min_gradient=0.1),
    Stage(2, 20, 1.6, 0.85, min_gradient=0.1),
]
T1_STAGES = [Stage(4, 15, 2, 0.7), Stage(2, 20, 2, 0.8)]  # The two T1s differ little.
# What CerebrA has a say in. It lacks the choroid plexus, and most of the cerebellum's white matter.
FROM_CEREBRA = (*VENTRICLES, "hippocampus", "amygdala", *NUCLEI, *STEM)
CEREBRA_SHARE = 0.5
BIAS_MM = 12
DOMAIN_BLUR_MM, DOMAIN_PRIOR = 2.5, 0.02


def classes_of(numbers: Array) -> Array:
    """FreeSurfer's numbers as indices of `INTRACRANIAL`. All else is outer CSF."""
    table = np.full(numbers.max() + 600, CSF, np.uint8)
    for index, name in enumerate(INTRACRANIAL):
        table[list(TRAINING_NUMBERS[name])] = index
    return table[numbers]


def read(path: Path) -> Any:
    return nibabel.as_closest_canonical(nibabel.load(path))


def one_hot(classes: Array) -> Array:
    return (classes == np.arange(len(INTRACRANIAL))[:, None, None, None]).astype(np.float32)


def symmetric(volumes: Array) -> Array:
    return (volumes + volumes[:, ::-1]) / 2


def head_atlas_priors() -> Array:
    level = load_atlas(0).fine
    priors = np.moveaxis(level.priors(alone(INTRACRANIAL))[level.codes], -1, 0)
    priors[CSF] += 1 - priors.sum(axis=0)
    x, y, z = np.indices(SHAPE) * SPACING_MM + TO_MM[:3, 3, None, None, None]
    voxels = (np.stack([abs(x), y, z], axis=-1) - level.origin) / level.spacing
    return sample(priors, np.moveaxis(voxels, -1, 0))


def landmark_affine(numbers: Array, priors: Array) -> Array:
    """The matrix from the grid to a label map that best matches the centers of some structures."""
    some, sources, targets = numbers[::2, ::2, ::2], [], []
    for name in LANDMARKS:
        left = np.array(ndimage.center_of_mass(priors[INTRACRANIAL.index(name), : SHAPE[0] // 2]))
        sources += [(*left, 1), (SHAPE[0] - 1 - left[0], *left[1:], 1)]
        targets += [2 * np.argwhere(some == n).mean(axis=0) for n in TRAINING_NUMBERS[name]]
    return np.linalg.lstsq(np.array(sources), np.array(targets))[0].T


def pull(volumes: Array, affine: Array, displacement: Array) -> Array:
    """A stack on the grid, through a displacement and then a matrix."""
    return resample(volumes, affine, SHAPE, np.tensordot(affine[:, :3], displacement, 1))


def pull_classes(classes: Array, affine: Array, displacement: Array) -> Array:
    """The same for a label map, by its nearest voxels."""
    voxels = np.tensordot(affine[:, :3], np.indices(SHAPE) + displacement, 1)
    voxels += affine[:, 3, None, None, None]
    return ndimage.map_coordinates(classes, voxels, order=0, mode="nearest")


def align(classes: Array, priors: Array, stages: Sequence[Stage]) -> Array:
    moving = gaussian(TO_CHANNELS[:, classes], (0, 0.5, 0.5, 0.5))
    return register(np.tensordot(TO_CHANNELS, priors, 1), moving, stages)


def mean_of_heads(paths: Sequence[Path]) -> Array:
    priors, heads = head_atlas_priors(), []
    for path in paths:
        numbers = np.asarray(read(path).dataobj).astype(np.int16)
        heads.append((classes_of(numbers), landmark_affine(numbers, priors)))
    displacements = np.zeros((len(heads), 3, *SHAPE), np.float32)
    for stages in ROUNDS:
        total = np.zeros_like(priors)
        for head, displacement in zip(heads, displacements, strict=True):
            update = align(pull_classes(*head, displacement), priors, stages)
            displacement[:] = compose(displacement, update)
            total += one_hot(pull_classes(*head, displacement))
        priors = gaussian(symmetric(total) / len(heads), (0, 0.45, 0.45, 0.45))
    return priors


def read_template(folder: Path) -> tuple[Array, Array]:
    """CerebrA in FreeSurfer's numbers, and the T1 on it. Both fill the whole brain."""
    cerebra = read(folder / "cerebra.nii.gz")
    drawn_on, t1 = (
        resample_from_to(read(folder / name), cerebra, order=1).get_fdata(dtype=np.float32)
        for name in ("mni2009a_sym_t1.nii.gz", "mni2009c_asym_t1.nii.gz")
    )
    # The table has right-hand numbers. It gives the vermis its own, and the cerebellum's cortex 45.
    renamed, table = dict.fromkeys((45, 630, 631, 632), 47), np.zeros(256, np.int16)
    left_of = {own[1]: own[0] for own in TRAINING_NUMBERS.values() if len(own) == 2}
    with (folder / "cerebra.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            number = int(row["mindboggle mapping"])
            number = 0 if 60 < number < 630 or number > 1000 else renamed.get(number, number)
            table[int(row["label"])] = left_of.get(number, number) if row["hemi"] == "L" else number
    numbers = table[np.asarray(cerebra.dataobj).astype(np.uint8)]

    csf, gray = (np.median(drawn_on[numbers == number]) for number in (43, 53))
    white = np.quantile(drawn_on[(drawn_on > 0) & (numbers == 0)], 0.85)
    tissues = np.digitize(drawn_on, [(csf + gray) / 2, (gray + white) / 2])
    numbers = np.where(numbers > 0, numbers, np.array([24, 42, 41])[tissues])

    fixed, moving = (standardized(volume, classes_of(numbers)) for volume in (drawn_on, t1))
    return numbers, warp(moving, register(fixed, moving, T1_STAGES))


def standardized(t1: Array, classes: Array) -> Array:
    """A stripped T1 as a stack of one: without its bias field, 1 in white matter, CSF around it."""
    medians = np.array(ndimage.median(t1, classes, range(len(INTRACRANIAL))), np.float32)
    solid = (t1 > 0) & ~np.isin(INTRACRANIAL, (*FLUID, *NUCLEI))[classes]
    medians[INTRACRANIAL.index("cerebellar white matter")] = medians[WHITE]
    medians[INTRACRANIAL.index("cerebellar cortex")] = medians[CORTEX]
    local, expected = gaussian(np.stack([t1, medians[classes]]) * solid, (0, *[BIAS_MM] * 3))
    t1 = np.maximum(
        t1 * expected / (local + 1e-6), medians[INTRACRANIAL.index("lateral ventricle")]
    )
    return t1[None] / medians[WHITE]


def build(heads: Sequence[Path], template: Path) -> dict[str, Array]:
    priors, (numbers, t1) = mean_of_heads(heads), read_template(template)
    classes, affine = classes_of(numbers), landmark_affine(numbers, priors)
    start = pull_classes(classes, affine, np.zeros((3, *SHAPE), np.float32))
    displacement = align(start, priors, CEREBRA_STAGES)
    cerebra = symmetric(pull(one_hot(classes), affine, displacement))

    # The heads divide what is left over, with a halo where they leave nothing.
    others = ~np.isin(INTRACRANIAL, FROM_CEREBRA)
    shares = priors[others] + 0.05 * gaussian(priors[others], (0, 1.5, 1.5, 1.5))
    shares[others[:WHITE].sum()] += 1e-4
    cerebra[others] = shares / shares.sum(axis=0) * cerebra[others].sum(axis=0)
    priors += CEREBRA_SHARE * (cerebra - priors)

    deep = 1 - priors[[CSF, CORTEX, WHITE]].sum(axis=0, keepdims=True)
    volumes = {
        "priors": LEVELS * priors,
        "template": LEVELS * symmetric(pull(t1, affine, displacement)),
        "domain": gaussian(deep, (0, *[DOMAIN_BLUR_MM / SPACING_MM] * 3)) > DOMAIN_PRIOR,
    }
    return {name: np.rint(v[:, SHAPE[0] // 2 :]).astype(np.uint8) for name, v in volumes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Compute the structure atlas.")
    parser.add_argument("heads", type=Path)
    parser.add_argument("template", type=Path)
    parser.add_argument("--without", nargs="+", default=[], help="maps to leave out, such as 07")
    parser.add_argument("-o", "--output", type=Path, default=FILE)
    given = parser.parse_args()
    heads = [p for p in sorted(given.heads.glob("*.nii.gz")) if p.name[:2] not in given.without]
    np.savez_compressed(given.output, **build(heads, given.template))  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
