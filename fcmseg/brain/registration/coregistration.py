"""Coregister a further scan to the first, and resample it."""

from typing import Any

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.preprocessing.binning import downsample
from fcmseg.brain.registration.affine import search_affines
from fcmseg.brain.registration.rigid import FINEST_MM, Volume, register
from fcmseg.brain.result import Brain


def resampled(
    brain: Brain, first: Image, image: Image, scan: Array, background: float
) -> tuple[Array, dict[str, Any]] | None:
    """The channel at the voxels of the brain's box, NaN beyond its own, and how it was moved.

    None if it cannot be registered.
    """
    assert brain.registration
    region, scale = brain.scan.region, brain.registration.warp.scale
    # Both scans get axes in mm: the box's, and the channel's own in the order of its memory.
    spacing, steps = np.array(region.spacing), np.array(image.spacing or (1.0,) * 3)[::-1]
    size = FINEST_MM / scale
    fixed = Volume(region.packing.unpack(brain.scan.rows[0]), spacing, np.zeros(3)).coarser(size)
    moving = Volume(scan.T, steps, np.zeros(3))
    fixed_to_world = first.to_world @ brain.crop.to_voxels() @ np.diag([*1 / spacing, 1])
    moving_to_world = image.to_world[:, [2, 1, 0, 3]] @ np.diag([*1 / steps, 1])
    stated = np.linalg.solve(moving_to_world, fixed_to_world)

    points = (np.array(region.grid.points) * spacing[:, None])[:, region.weights > 0]
    starts = [stated, _by_the_atlas(brain, moving, background, stated, points.mean(axis=1))]
    matrix, information = register(fixed, moving.coarser(size), points, starts, scale)
    if information < PARAMETERS.least_channel_information:
        return None
    shifts = np.linalg.norm((matrix - stated)[:3, :3] @ points + (matrix - stated)[:3, 3:], axis=0)
    if shifts.mean() * scale < PARAMETERS.least_motion_mm:
        matrix, shifts = stated, np.zeros(1)

    values = moving.on_grid(matrix @ np.diag([*spacing, 1]), region.inside.shape)
    to_first = fixed_to_world @ np.linalg.inv(moving_to_world @ matrix)
    return values, {"to_first": to_first.round(6).tolist(), "motion_mm": float(shifts.mean())}


def _by_the_atlas(
    brain: Brain, moving: Volume, background: float, stated: Array, center: Array
) -> Array:
    """A start that needs no header but for its handedness: both scans' maps to the atlas."""
    assert brain.registration
    small, foreground = downsample(
        moving.values, moving.values != background, None, moving.spacing.tolist(), background
    )
    other = next(search_affines(small, foreground))[0].affine
    own = brain.registration.warp.affine
    own[:, 3] += own[:, :3] @ [axis[0] for axis in brain.registration.axes]
    if np.linalg.det(other[:, :3] @ stated[:3, :3] @ own[:, :3]) < 0:
        other[0] *= -1
    linear = np.linalg.solve(other[:, :3], own[:, :3])
    left, _, right = np.linalg.svd(linear @ np.linalg.inv(stated[:3, :3]))
    start = np.eye(4)
    start[:3, :3] = left @ right @ stated[:3, :3]
    landed = linear @ center + np.linalg.solve(other[:, :3], own[:, 3] - other[:, 3])
    start[:3, 3] = landed - start[:3, :3] @ center
    return start
