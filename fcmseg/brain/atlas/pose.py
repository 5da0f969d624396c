"""Find how a head lies in a scan, from its content alone: headers are too often wrong."""

import itertools

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.atlas.anatomy import SUBSTANCES, Atlas, Level
from fcmseg.brain.atlas.reading import (
    UNSEEN,
    fit_table,
    fits_and_slopes,
    information,
    learn_signals,
    tally,
)
from fcmseg.brain.atlas.warp import Sample

# The middle one of the three extents, and the height of the top, of the atlas's brain and head.
_SIZES_MM = ((142, 68), (190, 82))
_SLAB, _SHIFTS_MM = 0.65, (-45.0, -22.0, 22.0, 45.0)
_PITCHES = (-0.3, 0.3)
# The share of the starts that go on, their points and steps, and how unevenly they may stretch.
_ROUNDS = ((1, 1000, 4, 0.01), (1 / 12, 2500, 8, 0.02), (1 / 72, 8000, 8, 0.04))
_FINAL = (20_000, 6, 0.05)
_INDEPENDENT = 400  # Neighbors err alike, so any number of points count as this many.
_ZOOM_STEP = 0.08
_BOLDNESS = 2.0  # Far from the best pose, slopes differ more than the fit curves.
_MANY = 2500
_TOGETHER = 24_000  # Points times poses, in one block.


def find_pose(atlas: Atlas, sample: Sample, solid: Mask) -> Array:
    """The affine map from the sample's axes to the atlas, shaped (3, 4).

    Many starts are tried briefly, and ever fewer for longer. The atlas is symmetric, so a mirrored
    scan needs no starts of its own. `solid` tells the points that are not air.
    """
    points = np.stack(np.meshgrid(*sample.axes, indexing="ij")).astype(np.float32)
    poses = _starts(points[:, solid])
    seen = np.flatnonzero(sample.bins != UNSEEN)
    order = np.random.default_rng(0).permutation(seen)

    def improve(level: Level, poses: Array, count: int, steps: int, give: float) -> Array:
        some = np.sort(order[:count])
        rows = np.vstack([points.reshape(3, -1)[:, some], np.ones(len(some), np.float32)])
        bins = sample.bins.ravel()[some]
        parts = map_blocks(
            lambda block: _climb(level, poses[block], rows, bins, sample.count, steps, give),
            blocks(len(poses), max(_TOGETHER // count, 1)),
        )
        poses, fits = map(np.concatenate, zip(*parts, strict=True))
        if count >= _MANY:  # The scalp and the air outnumber the brain, but say less of the pose.
            counts = tally(level, poses.astype(np.float32) @ rows, bins, sample.count)
            fits = fits + np.array([information(level, one) for one in counts])
        return poses[np.argsort(-fits, kind="stable")]

    total = len(poses)
    for share, count, steps, give in _ROUNDS:
        poses = improve(atlas.coarse, poses[: round(share * total)], count, steps, give)
    return improve(atlas.medium, poses[: total // 144], *_FINAL)[0]


def _starts(solid: Array) -> Array:
    """Each way to lay the axes on the atlas's, nodding either way, as a brain and as a head."""
    solid = solid[:, :: 1 + solid.shape[1] // 3000].astype(float)
    low, high = np.quantile(solid, [0.002, 0.998], axis=1)
    extents = np.maximum(high - low, 1e-6)
    sizes = [(extent / np.median(extents), top) for extent, top in _SIZES_MM]
    shifts: tuple[float, ...] = ()
    if extents.min() < _SLAB * np.median(extents):  # It may be from anywhere, and hides its size.
        sizes, shifts = [*sizes, (1.0, _SIZES_MM[1][1])], _SHIFTS_MM
    found = []
    for order, signs, pitch in itertools.product(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=2), _PITCHES
    ):
        cos, sin = np.cos(pitch), np.sin(pitch)
        turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        turn = turn @ (np.eye(3)[list(order)] * np.array([1, *signs])[:, None])
        turned = turn @ solid
        summit, middle = turned[2].max(), turned.mean(axis=1)
        for zoom, top in sizes:
            # A head on a neck is hung from its top, which may also be a cut through the brain.
            crown = turned[:2, turned[2] > summit - 110 / zoom].mean(axis=1)
            centers = [middle, *(np.r_[crown, summit - height / zoom] for height in (top, 0))]
            centers += [middle + turn[:, extents.argmin()] * shift / zoom for shift in shifts]
            found += [zoom * np.column_stack([turn, -center]) for center in centers]
    return np.array(found)


def _climb(
    level: Level, poses: Array, rows: Array, bins: Array, count: int, steps: int, give: float
) -> tuple[Array, Array]:
    """Gauss-Newton steps for several poses at once, and how well each then fits."""
    shares, weight = level.shares(SUBSTANCES), _INDEPENDENT / len(bins)
    reach = np.ones((len(poses), 4, len(bins)), np.float32)
    for step in range(steps + 1):
        reach[:, :3] = places = poses.astype(np.float32) @ rows
        if step % 2 == 0:
            table = fit_table(learn_signals(tally(level, places, bins, count), shares, 3), shares)
        fits, slopes = fits_and_slopes(level, places, bins, table)
        strain = _strain(poses) / give
        if step == steps:
            break
        # A step moves each place by a small affine map of the atlas's own coordinates.
        effects = (slopes[:, :, None] * reach[:, None]).reshape(len(poses), 12, -1)
        curvature = weight / _BOLDNESS * (effects @ effects.transpose(0, 2, 1))
        curvature = curvature + _UNEVEN / give**2 + _DAMPING
        pull = weight * effects.sum(axis=2) - strain / give
        moves = np.linalg.solve(curvature, pull[..., None]).reshape(-1, 3, 4)
        poses = poses + moves[..., :3] @ poses
        poses[..., 3] += moves[..., 3]
    return poses, fits.mean(axis=1) - np.square(strain).sum(axis=1) / 2 / _INDEPENDENT


def _strain(poses: Array) -> Array:
    """How far each pose is from keeping shapes, as the 12 numbers of the step that did it."""
    left, stretches, _ = np.linalg.svd(poses[..., :3])
    logs = np.log(stretches)
    uneven = (left * (logs - logs.mean(axis=1, keepdims=True))[:, None]) @ left.transpose(0, 2, 1)
    return np.pad(uneven, [(0, 0), (0, 0), (0, 1)]).reshape(-1, 12)


def _uneven_part() -> Array:
    """The matrix that keeps of a step only what changes shapes."""
    steps = np.eye(12).reshape(12, 3, 4)[..., :3]
    even = np.trace(steps, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
    uneven = (steps + steps.transpose(0, 2, 1)) / 2 - even
    return np.pad(uneven, [(0, 0), (0, 0), (0, 1)]).reshape(12, 12)


_UNEVEN = _uneven_part()
_DAMPING = np.diag(np.tile([_ZOOM_STEP**-2] * 3 + [10.0**-2], 3))
