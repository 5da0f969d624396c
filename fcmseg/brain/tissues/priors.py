"""The classes of the tissue model, and their spatial priors: the atlas's, or the user's."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.brain.atlas.classes import AROUND, CORTEX, VENTRICLES, WHITE, load_atlas
from fcmseg.brain.atlas.likelihood import MISSING, interpolate
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.signals import CSF, GM, TISSUES, WM
from fcmseg.spatial.modes import nearest
from fcmseg.spatial.tiles import Tile

BONE = 3  # After the three tissues.


class TissueClass(NamedTuple):
    tissue: int
    atlas_classes: tuple[str, ...]
    has_own_signal: bool = False  # Otherwise it has its tissue's.


# Without the atlas there are only the first three.
CLASSES = {
    "CSF": TissueClass(CSF, ("outer CSF",)),
    "cortex": TissueClass(GM, CORTEX),
    "white matter": TissueClass(WM, WHITE),
    "bone": TissueClass(BONE, AROUND),
    "ventricles": TissueClass(CSF, VENTRICLES),
    "choroid plexus": TissueClass(CSF, ("choroid plexus",), has_own_signal=True),
    "caudate": TissueClass(GM, ("caudate", "accumbens"), has_own_signal=True),
    "putamen": TissueClass(GM, ("putamen",), has_own_signal=True),
    "pallidum": TissueClass(GM, ("pallidum",), has_own_signal=True),
    "thalamus": TissueClass(GM, ("thalamus",), has_own_signal=True),
}
# The pairs that a voxel may hold a mixture of.
INTERFACES = (
    ("CSF", "cortex"),
    ("cortex", "white matter"),
    ("CSF", "bone"),
    ("ventricles", "white matter"),
    ("ventricles", "caudate"),
    ("ventricles", "thalamus"),
)
TISSUE_OF = np.eye(4, dtype=np.float32)[[one.tissue for one in CLASSES.values()]]


@dataclass(frozen=True, eq=False)
class Priors:
    """The probability of the first three of `CLASSES`, or of all, a row each."""

    at_samples: Array
    in_tile: Callable[[Tile, slice], Array]  # The tile lies in these planes of the box.


def priors_of(brain: Brain, given: Array | None = None) -> Priors:
    """The user's maps, classes last; or else the atlas's; or else the same everywhere."""
    if given is not None:
        return _given(brain, given)
    if brain.registration:
        return _from_atlas(brain)
    return uniform_priors(len(brain.scan.homogeneity))


def uniform_priors(samples: int) -> Priors:
    ones = np.ones((3, 1), np.float32)
    return Priors(ones.repeat(samples, 1), lambda tile, planes: ones * tile.inside())


def _from_atlas(brain: Brain) -> Priors:
    assert brain.registration
    registration, grid = brain.registration, brain.scan.region.grid
    # The signal shows where widened ventricles end, but not always that their wall is white.
    level = load_atlas(0).fine.widened(registration.widening, PARAMETERS.widened_fluid_in_mixture)
    table = level.priors([one.atlas_classes for one in CLASSES.values()])[None]
    table[..., :3] += np.float32(PARAMETERS.prior_floor)

    def read(indices: list[Array] | tuple[Array, ...], inside: Array) -> Array:
        points = registration.warp.at(registration.axes_of(indices)).reshape(3, -1)
        rows = interpolate(level, points, np.where(inside, np.uint8(0), np.uint8(MISSING)), table)
        # Away from the cerebellum, what looks like cortex below the skull is muscle.
        is_neck = points[2] < PARAMETERS.skull_base_mm
        rows[GM, is_neck & (rows[GM] < 5 * PARAMETERS.prior_floor)] = 0
        return rows

    def in_tile(tile: Tile, planes: slice) -> Array:
        first, *others = tile.indices
        return read([first + planes.start, *others], tile.inside())

    sampled = read(grid.indices, grid.inside.ravel())[:, grid.inside.ravel()]
    return Priors(sampled, in_tile)


def _given(brain: Brain, maps: Array) -> Priors:
    """They are refused if the samples' labels suit another order."""
    assert brain.signals
    planes = np.array([brain.crop.view(prior) for prior in np.moveaxis(maps, -1, 0)], np.float32)
    np.nan_to_num(planes, copy=False).clip(0, out=planes)
    grid, labels = brain.scan.region.grid, nearest(brain.scan.samples, brain.signals.means)
    overlaps = np.eye(3)[labels].T @ grid.take(planes)
    best = max(itertools.permutations(range(3)), key=lambda order: overlaps[order, range(3)].sum())
    if overlaps[best, range(3)].sum() > 1.02 * overlaps.trace():
        seen = ", ".join(TISSUES[tissue] for tissue in best)
        raise InputError(f"`priors` must be in the order CSF, GM, WM, but these look like {seen}")
    planes /= np.maximum(planes.sum(axis=0), np.float32(1e-30))
    planes += np.float32(PARAMETERS.prior_floor)
    return Priors(grid.take(planes).T, lambda tile, some: tile.take(planes[:, some]))
