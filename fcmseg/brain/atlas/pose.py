"""Find how a head lies in a scan, from its content alone: headers are too often wrong."""

import itertools
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.atlas.anatomy import (
    BARE,
    GRAY,
    SUBSTANCES,
    WHITE,
    WIDENINGS_MM,
    Groups,
    Level,
    load_atlas,
)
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
_ROUNDS = {1: (1000, 4, 0.01), 1 / 12: (2500, 8, 0.02), 1 / 72: (8000, 8, 0.04)}
_SIZING, _FINAL = (8000, 6, 0.05), (20_000, 4, 0.05)
_INDEPENDENT = 400  # Neighbors err alike, so any number of points count as this many.
_ZOOM_STEP = 0.08
_BOLDNESS = 2.0  # Far from the best pose, slopes differ more than the fit curves.
_MANY = 2500
# In nats a point: the price of a signal of its own and of wider ventricles, and when to give up.
_PER_GROUP, _PER_MM, _HOPELESS, _WORSE = 0.003, 0.002, 0.12, 0.03
_LARGE_HEADS = (0.85, 0.9), (0.05, 0)  # By zoom, the price of being larger than adults are.
_BRIGHT_BONE = 0.2
_MERIT = attrgetter("merit")
_TOGETHER = 24_000  # Points times poses, in one block.


@dataclass(frozen=True, eq=False)
class Pose:
    """One kind of head, and the places where it may lie, best first."""

    affines: Array  # From the sample's axes to the atlas, shaped (places, 3, 4).
    groups: Groups  # The classes that share a signal.
    widening: int = 0  # Of the atlas's ventricles.
    fit: float = 0  # In nats a point, over all of the scan.
    merit: float = 0

    @property
    def affine(self) -> Array:
        return self.affines[0]

    def best(self, count: float) -> "Pose":
        return replace(self, affines=self.affines[: round(count)])


def find_poses(sample: Sample, solid: Mask) -> list[Pose]:
    """Where the usual atlas explains the sample best, and then a widened one, if it does better.

    Many starts are tried briefly, and ever fewer for longer. The atlas is symmetric, so a mirrored
    scan needs no starts of its own. `solid` tells the points that are not air.
    """
    points = np.stack(np.meshgrid(*sample.axes, indexing="ij")).astype(np.float32)
    order = np.random.default_rng(0).permutation(np.flatnonzero(sample.bins != UNSEEN))

    def improved(pose: Pose, sharpness: str, count: int, steps: int, give: float) -> Pose:
        level, some = getattr(load_atlas(pose.widening), sharpness), np.sort(order[:count])
        rows = np.vstack([points.reshape(3, -1)[:, some], np.ones(len(some), np.float32)])
        bins, shares = sample.bins.ravel()[some], level.shares(pose.groups)
        parts = map_blocks(
            lambda own: _climb(
                level, shares, pose.affines[own], rows, bins, sample.count, steps, give
            ),
            blocks(len(pose.affines), max(_TOGETHER // count, 1)),
        )
        affines, fits = map(np.concatenate, zip(*parts, strict=True))
        merits = fits - _PER_GROUP * len(pose.groups) - _PER_MM * pose.widening
        merits -= np.interp(np.cbrt(abs(np.linalg.det(affines[..., :3]))), *_LARGE_HEADS)
        if count >= _MANY:  # The scalp and the air outnumber the brain, but say less of the pose.
            counts = tally(level, affines.astype(np.float32) @ rows, bins, sample.count)
            merits += [information(level, one) for one in counts]
            merits -= _BRIGHT_BONE * _bright_bone(counts, shares, pose.groups)
        ranks = np.argsort(-merits, kind="stable")
        return replace(pose, affines=affines[ranks], fit=fits[ranks[0]], merit=merits[ranks[0]])

    # Given a skull, the atlas would shrink until that explained the cortex of a stripped brain.
    starts, centered = _starts(points[:, solid])
    kinds = [Pose(starts, SUBSTANCES), Pose(starts[centered], BARE)]
    for share, effort in _ROUNDS.items():
        kinds = [improved(kind.best(share * len(starts)), "coarse", *effort) for kind in kinds]
        kinds = [kind for kind in kinds if kind.merit > max(map(_MERIT, kinds)) - _HOPELESS]
    usual = best = max((improved(_resized(kind), "medium", *_SIZING) for kind in kinds), key=_MERIT)
    for widening in WIDENINGS_MM:
        wider = improved(replace(usual.best(1), widening=widening), "medium", *_SIZING)
        if wider.merit < usual.merit - _WORSE:
            break
        best = max(best, wider, key=_MERIT)
    return [improved(pose.best(1), "medium", *_FINAL) for pose in dict.fromkeys([usual, best])]


def _bright_bone(counts: Array, shares: Array, groups: Groups) -> Array | float:
    """The share of the bone that is brighter than most of the brain, for each pose's counts.

    Bone is dark in any contrast. Without that, it may settle on the scalp and CSF on the skull.
    """
    if ("bone",) not in groups:
        return 0
    overall = counts.sum(axis=2) / counts.sum(axis=(1, 2))[:, None]
    histograms = learn_signals(counts, shares) * overall[..., None]
    is_bright = histograms[..., [groups.index(GRAY), groups.index(WHITE)]].sum(2).cumsum(1) >= 1
    return (histograms[..., groups.index(("bone",))] * is_bright).sum(axis=1)


def _resized(pose: Pose) -> Pose:
    """The two best places, and the first in other sizes: a layer can settle on the next one."""
    others = [pose.affine * zoom for zoom in (0.93, 1.07)]
    return replace(pose, affines=np.array([*pose.affines[:2], *others]))


def _starts(solid: Array) -> tuple[Array, Mask]:
    """Each way to lay the axes on the atlas's, nodding either way, as a brain and as a head.

    Also which of them suit a stripped brain, whose middle is known.
    """
    solid = solid[:, :: 1 + solid.shape[1] // 3000].astype(float)
    low, high = np.quantile(solid, [0.002, 0.998], axis=1)
    extents = np.maximum(high - low, 1e-6)
    sizes = [(extent / np.median(extents), top) for extent, top in _SIZES_MM]
    shifts: tuple[float, ...] = ()
    if extents.min() < _SLAB * np.median(extents):  # It may be from anywhere, and hides its size.
        sizes, shifts = [*sizes, (1.0, _SIZES_MM[1][1])], _SHIFTS_MM
    found, centered = [], []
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
            centered += [top == _SIZES_MM[0][1] and n not in (1, 2) for n in range(len(centers))]
    return np.array(found), np.array(centered)


def _climb(
    level: Level,
    shares: Array,
    poses: Array,
    rows: Array,
    bins: Array,
    count: int,
    steps: int,
    give: float,
) -> tuple[Array, Array]:
    """Gauss-Newton steps for several poses at once, and how well each then fits."""
    weight = _INDEPENDENT / len(bins)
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
    return (uneven @ np.eye(3, 4)).reshape(-1, 12)


def _uneven_part() -> Array:
    """The matrix that keeps of a step only what changes shapes."""
    steps = np.eye(12).reshape(12, 3, 4)[..., :3]
    even = np.trace(steps, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
    uneven = (steps + steps.transpose(0, 2, 1)) / 2 - even
    return (uneven @ np.eye(3, 4)).reshape(12, 12)


_UNEVEN = _uneven_part()
_DAMPING = np.diag(np.tile([_ZOOM_STEP**-2] * 3 + [10.0**-2], 3))
