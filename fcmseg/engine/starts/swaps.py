"""Swap search: leave a local minimum by moving centers further than an iteration can.

There are three kinds of move. After each, the caller refits, and keeps the result if it is better.

- `split_merge_search` removes the center of least utility and splits the cluster that gains most,
  as in I-k-means−+. It finds clusters that are distinct.
- `candidate_swaps` replaces one center by one of a list of candidates, as in the local search of
  Kanungo et al., ranked by the reformulated fuzzy objective. It serves a few overlapping clusters.
- `breathing_search` adds many centers and then removes as many, as in breathing k-means. It serves
  data with no clusters at all, such as a photo's colors.

References
----------
Ismkhan (2018), "I-k-means−+: An iterative clustering algorithm based on an enhanced version of the
k-means", Pattern Recognition 79, 402-413.
Kanungo et al. (2004), "A local search approximation algorithm for k-means clustering",
Computational Geometry 28, 89-112.
Hathaway and Bezdek (1995), "Optimization of clustering criteria by reformulation", IEEE
Transactions on Fuzzy Systems.
Fritzke (2020), "Breathing k-means", arXiv:2006.15666.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array
from fcmseg.engine.clusters import Clusters, squared_distances
from fcmseg.engine.kernels.plan import DISTANCES, TWO_NEAREST
from fcmseg.engine.model import Model
from fcmseg.engine.points import RowPoints

_MIN_GAIN_RATIO = 0.2  # A swap is tried if its gain is this share of its cost: neighbors adapt.
_MAX_TRIALS = 3  # Single swaps that are tried on one fit.
_IMPROVEMENT = 0.03, 0.1  # The range of what counts, in an average cluster's part of the objective.
_CHANCE_POINTS = 3  # Any center that moves takes this many points' errors with it.
_POWER_STEPS, _TWO_MEANS_STEPS = 2, 2  # To find a cluster's principal axis, and then its halves.
_MAX_CANDIDATES = 16
_SAME_CANDIDATE = 0.1  # A squared distance, in units of the data's variance.
_BREATH_SIZES = 0.4, 0.3, 0.2, 0.1  # In turn, the share of the centers that is added and removed.
_TINY = np.finfo(np.float64).tiny


def two_nearest(points: RowPoints, centers: Array) -> tuple[Array, Array, Array]:
    """Each point's nearest center, and its squared distances to that and to the next.

    The distances are those of the scaled data: see `Frame`.
    """
    run = Clusters(m=1, centers=centers).pointwise_pass(points.survey.frame, TWO_NEAREST)
    labels, first, second = run(points.block(slice(0, points.count)))
    return labels.astype(np.min_scalar_type(len(centers))), first, second


def removal_order(utilities: Array, neighbors: Array) -> list[int]:
    """Centers by rising utility, without the neighbor that takes over the points of each."""
    order: list[int] = []
    frozen = np.zeros(len(utilities), bool)
    for j in np.argsort(utilities, kind="stable").tolist():
        if not frozen[j]:
            order.append(j)
            frozen[neighbors[j]] = True
    return order


@dataclass(frozen=True)
class SplitMerge:
    """What splitting and removing each cluster would do to the sum of squared distances.

    Attributes
    ----------
    centers, halves
        Shape (c, d), and the two centers that a split would give each, shape (2, c, d).
    gains
        What a split would save.
    costs
        What a removal would add: the center's utility or, if less, Ward's cost of a merger.
    neighbors
        With which each would merge most cheaply.
    """

    centers: Array
    halves: Array
    gains: Array
    costs: Array
    neighbors: Array

    @classmethod
    def of(cls, sample: RowPoints, centers: Array) -> "SplitMerge":
        block, frame, c = sample.block(slice(0, sample.count)), sample.survey.frame, len(centers)
        labels, first, second = two_nearest(sample, centers)
        weights = block.weighted(np.ones(len(labels))) * frame.weight_scale
        masses = np.bincount(labels, weights, c)
        ward = squared_distances(centers, centers) * frame.scale**2 * np.outer(masses, masses)
        ward /= np.add.outer(masses, masses) + _TINY
        np.fill_diagonal(ward, np.inf)
        costs = np.minimum(np.bincount(labels, weights * (second - first), c), ward.min(axis=1))

        order = labels.argsort(kind="stable")
        sizes = np.bincount(labels, minlength=c)
        used, halves, gains = sizes > 0, np.stack([centers, centers]), np.zeros(c)
        offsets = block.X.take(order, axis=0).T - np.repeat(centers.T, sizes, axis=1)
        offsets = np.ascontiguousarray(offsets) * frame.scale
        shifts, gains[used] = _bisect(offsets, weights[order], sizes[used])
        halves[:, used] += shifts.mT / frame.scale
        return cls(centers, halves, gains, costs, ward.argmin(axis=1))

    def apply(self, split: list[int], removed: list[int]) -> Array:
        """The centers without those removed, and with two for each that is split."""
        kept = np.delete(self.centers, split + removed, axis=0)
        return np.concatenate([kept, *self.halves[:, split]])

    def split_order(self) -> list[int]:
        return np.argsort(-self.gains, kind="stable").tolist()

    def removal_order(self) -> list[int]:
        return removal_order(self.costs, self.neighbors)

    def swaps(self, min_gain_ratio: float) -> Iterator[Array]:
        """Centers to refit from: all swaps that gain more than they cost, then single ones."""
        to_split, to_remove = self.split_order(), self.removal_order()
        split: list[int] = []
        removed: list[int] = []
        for i, j in zip(to_split, to_remove, strict=False):
            if self.gains[i] <= self.costs[j]:
                break
            if i != j and i not in removed and j not in split:
                split.append(i)
                removed.append(j)
        if len(split) > 1:
            yield self.apply(split, removed)
        pairs = [
            (self.costs[j] - self.gains[i], i, j)
            for i in to_split[:_MAX_TRIALS]
            for j in to_remove[:_MAX_TRIALS]
            if i != j and self.gains[i] > min_gain_ratio * self.costs[j]
        ]
        for _, i, j in sorted(pairs)[:_MAX_TRIALS]:
            yield self.apply([i], [j])


def _bisect(offsets: Array, weights: Array, sizes: Array) -> tuple[Array, Array]:
    """2-means within each cluster, started across its principal axis.

    `offsets` has a column for each point, sorted by cluster. Returns the halves' means, shape
    (2, d, clusters), and what each split saves.
    """
    starts = np.cumsum(sizes) - sizes

    def summed(values: Array) -> Array:
        return np.add.reduceat(values, starts, axis=-1)

    def along(axes: Array) -> Array:
        return np.einsum("ki,ki->i", offsets, np.repeat(axes, sizes, axis=1))

    weighted, mass = offsets * weights, summed(weights)
    moment = summed(weighted)
    squared = np.einsum("ki,ki->i", offsets, offsets) * (weights > 0)
    is_farthest = squared == np.repeat(np.maximum.reduceat(squared, starts), sizes)
    axes = offsets[:, np.maximum.reduceat(is_farthest * np.arange(len(squared)), starts)]
    for _ in range(_POWER_STEPS):
        axes = summed(weighted * along(axes))
        axes /= np.abs(axes).max(axis=0) + _TINY
    threshold = (axes * moment).sum(axis=0) / (mass + _TINY)
    for _ in range(_TWO_MEANS_STEPS + 1):
        beyond = along(axes) > np.repeat(threshold, sizes)
        far_mass, near_mass = summed(weights * beyond), summed(weights * ~beyond)
        far_moment = summed(weighted * beyond)
        far = far_moment / (far_mass + _TINY)
        near = (moment - far_moment) * (near_mass > 0) / (near_mass + _TINY)
        axes = far - near
        threshold = (axes * (far + near)).sum(axis=0) / 2
    gains = np.square(axes).sum(axis=0) * far_mass * near_mass / (mass + _TINY)
    return np.stack([near, far]), gains


def split_merge_search(
    sample: RowPoints, best: Model, refit: Callable[[Clusters], Model], *, only_sure: bool = False
) -> list[Model]:
    """Split one cluster and remove another, until that no longer lowers the objective.

    Parameters
    ----------
    sample, best
        The points, and their fit so far.
    refit
        Iterates from a start.
    only_sure
        Try only the swaps that gain more than they cost even before refitting.

    Returns
    -------
    list of Model
        The last fit that was an improvement, and then the trials that failed to improve on it.
    """
    improvement = np.clip(_CHANCE_POINTS * best.c / sample.count, *_IMPROVEMENT) / best.c
    ratio = 1.0 if only_sure else _MIN_GAIN_RATIO
    while True:
        models = [best]
        for start in SplitMerge.of(sample, best.centers).swaps(ratio):
            models.append(model := refit(Clusters(m=best.m, centers=start)))
            if model.objective < best.objective * (1 - improvement):
                best = model
                break
        else:
            return models


def candidate_swaps(sample: RowPoints, fit: Clusters, candidates: Array) -> Iterator[Array]:
    """Yield the fit's centers with one replaced by a candidate, the most promising swap first.

    In the reformulated objective a point adds (sum over the centers of d^(-2 / (m - 1)))^(1 - m),
    so what a center more or less would change is known without a pass for each.
    """
    block, survey = sample.block(slice(0, sample.count)), sample.survey
    power = 1.0 if fit.m > 1.5 else 4.0  # Near enough to rank by, and within float32's range.

    def inverse_powers(centers: Array) -> Array:
        squared = Clusters(m=1, centers=centers).pointwise_pass(survey.frame, DISTANCES)(block)
        return (squared + 1e-8) ** -power

    def objectives(summed: Array) -> Array:
        return block.weighted(summed ** (-1 / power)).sum(axis=1)

    novelty = squared_distances(candidates, fit.centers).min(axis=1)
    candidates = candidates[np.argsort(-novelty, kind="stable")[:_MAX_CANDIDATES]]
    present, added = inverse_powers(fit.centers), inverse_powers(candidates)
    total = present.sum(axis=0, dtype=np.float64)
    alike = squared_distances(candidates, candidates) < _SAME_CANDIDATE * survey.spread**2
    tried = np.zeros(len(candidates), bool)
    for k in np.argsort(objectives(total.astype(present.dtype) + added), kind="stable"):
        if not tried[k]:
            tried |= alike[k]
            centers = fit.centers.copy()
            centers[objectives(total - present + added[k]).argmin()] = candidates[k]
            yield centers


def breathing_search(
    points: RowPoints,
    centers: Array,
    refit: Callable[[Array], Array],
    *,
    fixed: int,
    rounds: int,
    seed: int,
) -> Array:
    """Add centers where the error lies, refit, remove those of least utility, and refit again.

    Parameters
    ----------
    points, centers
        The points, and their centers so far.
    refit
        Iterates from any number of centers.
    fixed
        How many of the first centers are never removed.
    rounds, seed
        How often to try, and what seeds the choice of the added centers.

    Returns
    -------
    ndarray
        As many centers, whose sum of squared distances is no higher.
    """
    block, random = points.block(slice(0, points.count)), np.random.default_rng(seed)
    errors = block.weighted(two_nearest(points, centers)[1])
    for turn in range(rounds):
        extra = max(1, round((len(centers) - fixed) * _BREATH_SIZES[turn % len(_BREATH_SIZES)]))
        ends = np.cumsum(errors)
        draws = (np.arange(extra) + random.random(extra)) / extra * ends[-1]  # Stratified.
        trial = refit(np.concatenate([centers, block.X[np.searchsorted(ends, draws)]]))

        labels, first, second = two_nearest(points, trial)
        utilities = np.bincount(labels, block.weighted(second - first), len(trial))
        utilities[:fixed] = np.inf
        between = squared_distances(trial, trial)
        np.fill_diagonal(between, np.inf)
        removed = removal_order(utilities, between.argmin(axis=1))[:extra]
        trial = refit(np.delete(trial, removed, axis=0))

        trial_errors = block.weighted(two_nearest(points, trial)[1])
        if trial_errors.sum() < errors.sum():
            centers, errors = trial, trial_errors
    return centers
