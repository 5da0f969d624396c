"""Register the atlas to a scan: locate the head, crop a box around the brain, and warp."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Image, Mask
from fcmseg.brain.atlas.classes import INTRACRANIAL, ROUGH_GROUPS, Atlas, Groups, Level, load_atlas
from fcmseg.brain.atlas.likelihood import BLANK, MISSING, priors_at
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.preprocessing.binning import downsample
from fcmseg.brain.preprocessing.crop import Crop
from fcmseg.brain.registration.affine import Hypothesis, search_affines
from fcmseg.brain.registration.warp import Axes, BinnedScan, Warp, fit_warp
from fcmseg.spatial.morphology import dilate
from fcmseg.spatial.samples import SampleGrid
from fcmseg.spatial.tiles import bounding_box

_MARGIN = 0.07  # Of the longest side. The blank around a stripped brain shows its outline.


@dataclass(frozen=True, eq=False)
class Registration:
    """A box around the brain, and where its voxels lie in the atlas."""

    crop: Crop
    axes: Axes  # The box's voxels in the coordinates that the warp takes.
    warp: Warp
    widening: int  # Of the atlas's ventricles, in mm.

    @property
    def atlas(self) -> Atlas:
        return load_atlas(self.widening)

    def from_world(self, image: Image) -> Array:
        """The 3×3 matrix that turns the directions of the image's header into the atlas's."""
        to_world = image.to_world @ self.crop.to_voxels()
        return self.warp.affine[:, :3] * self.crop.spacing @ np.linalg.pinv(to_world[:3, :3])

    def axes_of(self, indices: Sequence[Array | slice]) -> Axes:
        """The axes of the grid that has these indices along each axis of the box."""
        return [axis[index] for axis, index in zip(self.axes, indices, strict=True)]

    def priors(self, level: Level, groups: Groups, grid: SampleGrid) -> Array:
        """Each group's prior at the points of a sample, shaped `(groups, points)`."""
        points = self.warp.at(self.axes_of(grid.indices))[:, grid.inside]
        return priors_at(level, np.ascontiguousarray(points), level.priors(groups))

    def lattice(self, millimeters: float) -> tuple[slice, ...]:
        """The box's voxels on a grid of about this spacing in the atlas."""
        steps = np.rint(millimeters / self.warp.scale / np.array(self.crop.spacing)).clip(1)
        return tuple(slice(int(step) // 2, None, int(step)) for step in steps)


@dataclass(frozen=True, eq=False)
class Location:
    """A rough registration."""

    registration: Registration
    near: Mask  # The voxels of its box that may be intracranial, or just outside.
    is_stripped: bool


def locate_brain(
    scan: Array, filled: Mask, excluded: Mask | None, spacing: Sequence[float], background: float
) -> Iterator[list[Location]]:
    """Register the atlas roughly to a downsampled scan.

    Parameters
    ----------
    scan
        The first channel, as stored.
    filled, excluded
        The voxels that are not blank, and those that take no part.
    spacing, background
        The voxel size, and the value of a blank voxel.

    Yields
    ------
    list of Location
        Those that only a bias-corrected scan can decide between, and then a less likely set.
    """
    crop = Crop.around(filled, scan, spacing, _MARGIN)
    hidden = None if excluded is None else crop.view(excluded)
    small, foreground = downsample(
        crop.view(scan), crop.view(filled), hidden, crop.spacing, background
    )
    for hypotheses in search_affines(small, foreground):
        yield [_located(one, small, crop, filled) for one in hypotheses]


def _located(hypothesis: Hypothesis, scan: BinnedScan, crop: Crop, filled: Mask) -> Location:
    p, atlas = PARAMETERS, load_atlas(hypothesis.widening)
    warp = Warp.from_affine(hypothesis.affine, scan.axes)
    groups = [INTRACRANIAL, ("fat", "soft tissue")]
    brain, scalp = priors_at(atlas.coarse, warp.at(scan.axes), atlas.coarse.priors(groups))
    near = dilate(brain > p.near_priors[0])
    is_stripped = np.average(scan.bins == BLANK, weights=scalp * near + 1e-9) > p.blank_scalp

    box = bounding_box(near)
    axes = [axis[side] for axis, side in zip(scan.axes, box, strict=True)]
    scan = BinnedScan(axes, np.where(near, scan.bins, np.uint8(MISSING))[box], scan.count)
    warp = Warp.from_affine(warp.affine, axes)
    warp = fit_warp(warp, atlas.medium, ROUGH_GROUPS, scan, p.rough_warp)

    brain = priors_at(atlas.medium, warp.at(axes), atlas.medium.priors([INTRACRANIAL]))[0]
    # Some tools that strip a brain keep much fluid around it.
    near = dilate(np.pad(brain > p.near_priors[1], 1), 2 * int(is_stripped))
    voxels = [np.arange(n) * step for n, step in zip(crop.shape, crop.spacing, strict=True)]
    nodes = [_nearest(axis, positions) for axis, positions in zip(axes, voxels, strict=True)]
    spans = zip(nodes, bounding_box(near), bounding_box(crop.view(filled)), strict=True)
    box = tuple(
        slice(
            *np.searchsorted(node, [side.start, side.stop])
            .clip(max(full.start - 2, 0), full.stop + 2)
            .tolist()
        )
        for node, side, full in spans
    )
    for axis, (node, side) in enumerate(zip(nodes, box, strict=True)):
        near = near.take(node[side], axis)
    axes = [positions[side] for positions, side in zip(voxels, box, strict=True)]
    registration = Registration(crop.within(box), axes, warp, hypothesis.widening)
    return Location(registration, near, bool(is_stripped))


def _nearest(nodes: Array, positions: Array) -> Array:
    """The node that each position is nearest to, from 1. Beyond each end there is one more."""
    step = np.ptp(nodes) / max(len(nodes) - 1, 1) or 1
    return np.searchsorted(np.r_[nodes - step / 2, nodes[-1] + step / 2], positions)
