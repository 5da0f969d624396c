"""Affine registration of the atlas by a multi-start search. Headers are too often wrong to help.

Many starts get a few Gauss-Newton steps on the likelihood of `atlas.likelihood`, and ever fewer
get more (successive halving). The search runs once for a head and once for a stripped brain.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import attrgetter

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.atlas.classes import (
    GRAY,
    HEAD_GROUPS,
    STRIPPED_GROUPS,
    WHITE,
    Level,
    load_atlas,
)
from fcmseg.brain.atlas.likelihood import (
    BLANK,
    MISSING,
    joint_histogram,
    likelihood_ratios,
    log_likelihood,
    mixture_table,
    tissue_information,
)
from fcmseg.brain.parameters import PARAMETERS, AffineStage
from fcmseg.brain.registration.starts import initial_affines
from fcmseg.brain.registration.warp import BinnedScan

# Two affine maps count as one if they put these points of the atlas within this distance.
_LANDMARKS, _SAME_MM = np.array([[50, 0, 0], [0, 60, -60], [0, 0, 40]]), 8
_BLOCK = 24_000  # Points times candidates.
_SCORE = attrgetter("score")


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One kind of head, and the candidates for its position, best first."""

    affines: Array  # From the scan's axes to the atlas, shaped (candidates, 3, 4).
    is_stripped: bool
    widening: int = 0  # Of the atlas's ventricles, in mm.
    score: float = 0  # The best candidate's log-posterior, in nats a point.

    @property
    def affine(self) -> Array:
        return self.affines[0]

    def best(self, count: float) -> "Hypothesis":
        """The `count` best candidates, without those that have converged to a better one."""
        some = self.affines[: 4 * round(count)]
        marks = np.linalg.solve(some[..., :3], _LANDMARKS - some[..., 3:]).reshape(len(some), -1)
        gaps = reduce(np.maximum, (np.abs(mark[:, None] - mark) for mark in marks.T))
        gaps *= np.abs(some[0, :, :3]).max()
        is_new = ~np.tril(gaps < _SAME_MM, -1).any(axis=1)
        return replace(self, affines=some[is_new][: round(count)])

    def observed(self, bins: Array) -> Array:
        """Around a head, a blank is as dark as air and no more: masks of the air are loose."""
        return bins if self.is_stripped else np.maximum(bins, BLANK + 1)


def search_affines(scan: BinnedScan, foreground: Mask) -> Iterator[list[Hypothesis]]:
    """Find the affine maps under which the atlas explains a scan best.

    Parameters
    ----------
    scan
        The downsampled scan.
    foreground
        Its points that are not air.

    Yields
    ------
    list of Hypothesis
        For a head and for a stripped brain, the likelier first: the usual atlas, and then one with
        wider ventricles if that does better.
    """
    p, points = PARAMETERS, np.stack(np.meshgrid(*scan.axes, indexing="ij")).astype(np.float32)
    order = np.random.default_rng(0).permutation(np.flatnonzero(scan.bins != MISSING))

    def on_points(one: Hypothesis, stage: AffineStage, places: Array) -> Hypothesis:
        some = np.sort(places[: stage.points])
        rows = np.vstack([points.reshape(3, -1)[:, some], np.ones(len(some), np.float32)])
        return _improved(one, stage, rows, one.observed(scan.bins.ravel()[some]), scan.count)

    def above_neck(one: Hypothesis, stage: AffineStage, affine: Array) -> Hypothesis:
        places = order[: 2 * stage.points]
        heights = affine[2, :3] @ points.reshape(3, -1)[:, places] + affine[2, 3]
        places = places[heights >= min(p.skull_base_mm, np.median(heights))]
        return on_points(replace(one, affines=affine[None]), stage, places)

    def improved(one: Hypothesis, stage: AffineStage) -> Hypothesis:
        if stage.with_neck:
            return on_points(one, stage, order)
        fits = map_blocks(partial(above_neck, one, stage), one.affines)
        fits.sort(key=_SCORE, reverse=True)
        return replace(fits[0], affines=np.array([fit.affine for fit in fits]))

    starts, suit_stripped = initial_affines(points[:, foreground])
    kinds = [Hypothesis(starts, False), Hypothesis(starts[suit_stripped], True)]
    *coarse, sizing, final = p.search_stages
    for stage in coarse:
        kinds = [improved(kind.best(stage.share * len(starts)), stage) for kind in kinds]
        kinds = [kind for kind in kinds if kind.score > max(map(_SCORE, kinds)) - p.hopeless_gap]
    count = 1 + sizing.share * len(starts)
    kinds = [improved(_with_other_sizes(kind.best(count)), sizing) for kind in kinds]
    for usual in sorted(kinds, key=_SCORE, reverse=True):
        best = usual
        for widening in p.widenings_mm:
            wider = improved(replace(usual.best(1), widening=widening), sizing)
            if wider.score < usual.score - p.widening_patience:
                break
            best = max(best, wider, key=_SCORE)
        yield [improved(one.best(1), final) for one in dict.fromkeys([usual, best])]


def _improved(one: Hypothesis, stage: AffineStage, rows: Array, bins: Array, n: int) -> Hypothesis:
    """Optimize and rank the candidates on homogeneous points `rows`, whose `bins` are below `n`."""
    p, level = PARAMETERS, getattr(load_atlas(one.widening), stage.level)
    priors = level.priors(STRIPPED_GROUPS if one.is_stripped else HEAD_GROUPS)
    parts = map_blocks(
        lambda some: _gauss_newton(level, priors, one.affines[some], rows, bins, n, stage),
        blocks(len(one.affines), max(_BLOCK // stage.points, 1)),
    )
    affines, scores = map(np.concatenate, zip(*parts, strict=True))
    scores = scores - p.widening_penalty * one.widening
    scales = np.cbrt(abs(np.linalg.det(affines[..., :3])))
    scores -= np.interp(scales, p.large_scales, p.large_penalties)
    if stage is not p.search_stages[0]:
        counts = joint_histogram(level, affines.astype(np.float32) @ rows, bins, n)
        if not one.is_stripped:
            scores -= p.bone_penalty * _bright_bone(level, counts)
        # Scalp and air outnumber the brain but constrain it less, so the brain counts again.
        scores += [tissue_information(level, own) for own in counts]
    ranks = np.argsort(-scores, kind="stable")
    return replace(one, affines=affines[ranks], score=scores[ranks[0]])


def _bright_bone(level: Level, counts: Array) -> Array:
    """The share of the bone that is brighter than most of the brain, for each joint histogram.

    Bone is dark in any contrast. Without that prior it may settle on the scalp, and CSF on bone.
    """
    marginal = counts.sum(axis=2) / counts.sum(axis=(1, 2))[:, None]
    histograms = likelihood_ratios(counts, level.priors(HEAD_GROUPS)) * marginal[..., None]
    gray, white, bone = (histograms[..., HEAD_GROUPS.index(g)] for g in (GRAY, WHITE, ("bone",)))
    return (bone * ((gray + white).cumsum(axis=1) >= 1)).sum(axis=1)


def _with_other_sizes(one: Hypothesis) -> Hypothesis:
    """The best candidates, also smaller and larger: a layer of the head can settle on the next."""
    others = [one.affine * factor for factor in PARAMETERS.size_restarts]
    return replace(one, affines=np.array([*one.affines, *others]))


def _gauss_newton(
    level: Level,
    priors: Array,
    affines: Array,
    rows: Array,
    bins: Array,
    count: int,
    stage: AffineStage,
) -> tuple[Array, Array]:
    """Optimize several affine maps at once. Return them with their log-posteriors a point."""
    independent = PARAMETERS.independent_points
    weight, moved = independent / len(bins), np.ones((len(affines), 4, len(bins)), np.float32)
    for step in range(stage.steps + 1):
        moved[:, :3] = points = affines.astype(np.float32) @ rows
        if step % 2 == 0:
            counts = joint_histogram(level, points, bins, count)
            table = mixture_table(likelihood_ratios(counts, priors, 3), priors)
        logs, gradients = log_likelihood(level, points, bins, table)
        strain = _deviatoric_strain(affines) / stage.strain
        if step == stage.steps:
            break
        # A step composes the map with a small affine map of the atlas's own coordinates.
        jacobian = (gradients[:, :, None] * moved[:, None]).reshape(len(affines), 12, -1)
        # Far from the optimum, outer products of gradients overstate the curvature about twofold.
        hessian = weight / 2 * (jacobian @ jacobian.transpose(0, 2, 1))
        hessian = hessian + _DEVIATORIC / stage.strain**2 + _DAMPING
        gradient = weight * jacobian.sum(axis=2) - strain / stage.strain
        update = np.linalg.solve(hessian, gradient[..., None]).reshape(-1, 3, 4)
        affines = affines + update[..., :3] @ affines
        affines[..., 3] += update[..., 3]
    return affines, logs.mean(axis=1) - np.square(strain).sum(axis=1) / 2 / independent


def _deviatoric_strain(affines: Array) -> Array:
    """The logarithmic strain of each map without its change in volume, laid out like a step."""
    left, stretches, _ = np.linalg.svd(affines[..., :3])
    logs = np.log(stretches)
    strain = (left * (logs - logs.mean(axis=1, keepdims=True))[:, None]) @ left.transpose(0, 2, 1)
    return (strain @ np.eye(3, 4)).reshape(-1, 12)


def _deviatoric_projection() -> Array:
    """The matrix that keeps only the part of a step that changes shapes."""
    steps = np.eye(12).reshape(12, 3, 4)[..., :3]
    dilation = np.trace(steps, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
    return (((steps + steps.transpose(0, 2, 1)) / 2 - dilation) @ np.eye(3, 4)).reshape(12, 12)


_DEVIATORIC = _deviatoric_projection()
_DAMPING = np.diag(np.tile([0.08**-2] * 3 + [10.0**-2], 3))  # Steps of about 8% and 10 mm.
