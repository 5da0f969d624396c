"""The M-step: each method's parameters from the sufficient statistics of a pass, and its gradient.

References
----------
Gustafson and Kessel (1979), "Fuzzy clustering with a fuzzy covariance matrix", IEEE Conference on
Decision and Control, 761-766.
Krishnapuram and Keller (1993), "A possibilistic approach to clustering", IEEE Transactions on
Fuzzy Systems 1(2), 98-110.
"""

import math
from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_kernel
from fcmseg.base.settings.methods import METHODS, MethodName
from fcmseg.engine.clusters import NEAR_SINGULAR, Clusters
from fcmseg.engine.kernels.plan import COST, MASS, OBJECTIVE, SHIFT
from fcmseg.engine.points import Block, Points, RowPoints
from fcmseg.engine.solver.hamerly import Bounds, hamerly_pass, prefers_hamerly
from fcmseg.engine.solver.lbfgs import GRADIENT, POSITION, STEP

_TINY = np.finfo(np.float64).tiny
_MIN_RIDGE_SHARE = 1e-3  # A smaller ridge would be lost to rounding.


def sufficient_statistics(
    points: Points, clusters: Clusters, *, costs: bool = False, bounds: Bounds | None = None
) -> Array:
    """The sufficient statistics of one pass. Earlier passes' `bounds` only save time."""
    if prefers_hamerly(clusters):
        return hamerly_pass(points, clusters, bounds)
    sums_pass = clusters.sums_pass(points.survey.frame, costs=costs)
    if not isinstance(points, RowPoints):
        return points.reduce(sums_pass)
    records = 0 if clusters.covariances is None else 3 * clusters.covariances.nbytes
    return points.reduce(sums_pass, bytes_each=records, joined=True)


def objective_on(points: Points, clusters: Clusters) -> float:
    return float(sufficient_statistics(points, clusters)[0, OBJECTIVE])


def spreads_of(clusters: Clusters, sums: Array) -> Array:
    """Each cluster's mean squared distance, from sums that include costs."""
    if clusters.traits.gives_typicalities:
        assert clusters.spreads is not None
        return clusters.spreads
    if clusters.traits.is_mixture:  # In its own norm a Gaussian spreads one unit along each axis.
        return np.full(clusters.c, float(clusters.centers.shape[1]))
    return sums[:, COST] / np.maximum(sums[:, MASS], _TINY)


def specialize(method: MethodName, start: Clusters, points: Points) -> Clusters:
    """Give spherical clusters the further parameters of `method`, from their own memberships."""
    if METHODS[method].is_plain:
        return start
    c, d = start.centers.shape
    if METHODS[method].is_shaped:  # Only a pass with covariances sums the scatter.
        start = replace(start, method="gk", covariances=np.tile(np.eye(d), (c, 1, 1)))
    return _estimate_rest(method, start, sufficient_statistics(points, start, costs=True), points)


def from_memberships(method: MethodName, m: float, memberships: Array, points: Points) -> Clusters:
    """The textbook's first half step: clusters from memberships of shape (n, c)."""
    peaks, mean = memberships.max(axis=0).astype(np.float64), points.survey.mean

    def raised_memberships(block: Block) -> Array:
        # Each cluster's scale cancels, except in the mixing proportions.
        return block.weighted((memberships[block.rows] / (1 if m == 1 else peaks)).T ** m)

    def moments(block: Block) -> Array:
        weight = raised_memberships(block)
        return np.column_stack([weight.sum(axis=1), np.einsum("ji,ik->jk", weight, block.X - mean)])

    summed = points.reduce(moments)
    start = Clusters(m=m, centers=mean + summed[:, 1:] / np.maximum(summed[:, :1], _TINY))
    if METHODS[method].is_plain:
        return start

    def sums(block: Block) -> Array:
        record = np.zeros((start.c, SHIFT + len(mean) + len(mean) ** 2))
        weights = raised_memberships(block)
        for row, weight, center in zip(record, weights, start.centers, strict=True):
            scatter = np.einsum("i,ik,il->kl", weight, block.X - center, block.X - center)
            row[MASS], row[COST] = weight.sum(), scatter.trace()
            row[SHIFT + len(mean) :] = scatter.flat
        return record

    return _estimate_rest(method, start, points.reduce(sums), points)


def _estimate_rest(method: MethodName, start: Clusters, sums: Array, points: Points) -> Clusters:
    mass = np.maximum(sums[:, MASS], _TINY)
    if METHODS[method].gives_typicalities:
        least = (points.epsilon / points.survey.frame.scale) ** 2
        eta = np.maximum(sums[:, COST] / mass, max(least, _TINY))
        return Clusters(method=method, m=start.m, centers=start.centers, spreads=eta)
    is_mixture = METHODS[method].is_mixture
    return Clusters(
        method=method,
        m=start.m,
        centers=start.centers,
        covariances=_covariances(start, sums, mass, points, not is_mixture),
        priors=_proportions(mass) if is_mixture else None,
    )


def _proportions(mass: Array) -> Array:
    return np.maximum(mass / mass.sum(), _TINY)


def _ridge(points: Points) -> Array:
    # Inverting loses more digits in more dimensions.
    share = 1e-6 if points.dtype == np.float32 else min(1e-10 * points.dimension**2, 1e-6)
    return share * points.survey.variances


def is_degenerate(clusters: Clusters, points: Points) -> bool:
    """Whether a Gaussian has collapsed onto tied values, where the likelihood has no bound."""
    if not clusters.traits.is_mixture:
        return False
    assert clusters.covariances is not None
    unexplained = np.linalg.cholesky(clusters.covariances).diagonal(axis1=1, axis2=2) ** 2
    singular = unexplained < 4 * _ridge(points)
    singular = singular[:, ~singular.all(axis=0)]  # The data itself may lack rank.
    return bool((singular.any(axis=1) & ~singular.all(axis=1)).any())


def _covariances(
    clusters: Clusters, sums: Array, mass: Array, points: Points, by_size: bool
) -> Array:
    """Covariances about the present centers, with a ridge that keeps them invertible.

    The ridge is a share of each feature's own variance, plus a bound on the pass's rounding.
    """
    d, survey = points.dimension, points.survey
    scatter = sums[:, SHIFT + d :] / mass[:, None]
    own = scatter[:, :: d + 1]
    epsilon = 2.0**-52 if clusters.is_ill_conditioned else points.epsilon
    rounding = 2 * epsilon * (d * own + (survey.high - survey.low) * np.sqrt(own))
    scatter = scatter.reshape(-1, d, d)
    own += _ridge(points) * (_sizes_if_rank_deficient(scatter, points) if by_size else 1) + rounding
    scatter += scatter.mT
    scatter /= 2
    return scatter


def _sizes_if_rank_deficient(scatter: Array, points: Points) -> Array | float:
    """Where the data lacks rank, each cluster's variance as a share of the data's; else 1.

    There the ridge is all of an ellipsoid's thickness. Unless that keeps step with its other axes,
    "gk" would fix volumes that differ within the data, and a redundant column would change the fit.
    """
    variances = points.survey.variances
    axes = np.linalg.eigvalsh(scatter / np.outer(np.sqrt(variances), np.sqrt(variances)))
    least = _ridge(points)[0] / variances[0]
    rank = (axes > least).sum(axis=1).max()
    if rank in (0, points.dimension):
        return 1.0
    sizes = np.exp(np.log(np.maximum(axes[:, -rank:], least)).mean(axis=1, keepdims=True))
    return np.maximum(sizes, _MIN_RIDGE_SHARE)


def alternating_update(
    clusters: Clusters, sums: Array, free: Array, points: Points, *, gradient: bool
) -> tuple[Array, float, int]:
    """The step that alternating optimization (for a mixture, EM) takes from these clusters.

    Parameters
    ----------
    clusters, sums
        The present parameters, and the sufficient statistics there.
    free
        For each center, whether it may move.
    points
        The data.
    gradient
        Whether to compute the gradient even with covariances, where it is large.

    Returns
    -------
    update
        POSITION, STEP and GRADIENT, each with a row for each cluster: its center, then any Cholesky
        factor of its covariance, then any log mixing proportion, all as lengths. The gradient is
        that of J / 2 or, for a mixture, of the negative log-likelihood.
    longest
        The length of the longest row of the step.
    empty
        A free cluster without points, or -1.
    """
    update, longest, empty = center_update(clusters.centers, sums, free)
    if clusters.covariances is None:
        return update, longest, empty
    (c, d), shifts = clusters.centers.shape, update[STEP]
    cholesky, mass = clusters.cholesky_factors[0], np.maximum(sums[:, MASS], _TINY)
    is_mixture = clusters.priors is not None
    has_constant_feature = bool((points.survey.low == points.survey.high).any())
    may_lack_rank = clusters.is_ill_conditioned or has_constant_feature
    scatter = _covariances(clusters, sums, mass, points, may_lack_rank and not is_mixture)

    rows = np.empty((2 + gradient, c, d + d * d + is_mixture))
    if gradient:
        rows[GRADIENT] = _covariance_gradient(clusters, scatter, shifts, mass, points)
    rows[:GRADIENT, :, :d] = update[:GRADIENT]
    rows[POSITION, :, d : d + d * d] = cholesky.reshape(c, -1)
    scatter -= shifts[:, :, None] * shifts[:, None]
    rows[STEP, :, d : d + d * d] = np.linalg.cholesky(scatter).reshape(c, -1)
    rows[STEP, :, d : d + d * d] -= cholesky.reshape(c, -1)
    if clusters.priors is not None:
        unit, logarithms = points.survey.unit, np.log(clusters.priors)
        rows[POSITION, :, -1] = logarithms * unit
        rows[STEP, :, -1] = (np.log(_proportions(mass)) - logarithms) * unit
    return rows, math.sqrt(np.einsum("jk,jk->j", rows[STEP], rows[STEP]).max()), -1


def center_update(centers: Array, sums: Array, free: Array) -> tuple[Array, float, int]:
    """`alternating_update` for clusters that have only centers."""
    update = np.empty((3, *centers.shape))
    return update, *_update_centers(centers, sums, free, update)


def _covariance_gradient(
    clusters: Clusters, scatter: Array, shifts: Array, mass: Array, points: Points
) -> Array:
    (c, d), (_, whitening, log_volumes) = clusters.centers.shape, clusters.cholesky_factors
    is_mixture = clusters.priors is not None
    excess = whitening @ scatter @ whitening.mT
    diagonal = excess.reshape(c, -1)[:, :: d + 1]
    diagonal -= 1 if is_mixture else diagonal.mean(axis=1, keepdims=True)  # "gk" fixes volumes.
    weight = -mass if is_mixture else -mass * np.exp(log_volumes * (2 / d))
    scaled = whitening.mT * weight[:, None, None]
    parts = [scaled @ (whitening @ shifts[:, :, None]), scaled @ excess * np.tri(d)]
    if clusters.priors is not None:
        parts.append((clusters.priors * mass.sum() - mass) / points.survey.unit)
    return np.hstack([part.reshape(c, -1) for part in parts])


def guard_covariances(update: Array, plain_step: Array, points: Points) -> None:
    """Where a covariance would near the ridge, take the `plain_step`, which cannot pass it."""
    c, d = len(plain_step), points.dimension
    cholesky = (update[POSITION] + update[STEP])[:, d : d + d * d].reshape(c, d, d)
    variances = np.square(cholesky).sum(axis=2)
    least = np.sqrt(np.maximum(100 * _ridge(points), NEAR_SINGULAR * variances))
    singular = (cholesky.diagonal(axis1=1, axis2=2) < least).any(axis=1)
    update[STEP, singular, : d + d * d] = plain_step[singular, : d + d * d]


def with_parameters(clusters: Clusters, position: Array, points: Points) -> Clusters:
    """The clusters whose parameters are the rows of `position`, laid out as in an update."""
    method, m = clusters.method, clusters.m
    if clusters.covariances is None:
        return Clusters(method=method, m=m, centers=position, spreads=clusters.spreads)
    c, d = clusters.centers.shape
    cholesky, priors = position[:, d : d + d * d].reshape(c, d, d), None
    if clusters.priors is not None:
        priors = _proportions(
            np.exp((position[:, -1] - position[:, -1].max()) / points.survey.unit)
        )
    centers = position[:, :d].copy()
    return Clusters(
        method=method, m=m, centers=centers, covariances=cholesky @ cholesky.mT, priors=priors
    )


@lean_kernel
def _update_centers(centers: Array, sums: Array, free: Array, update: Array) -> tuple[float, int]:
    c, d = centers.shape
    longest, empty = 0.0, -1
    for j in range(c):
        length, moves = 0.0, free[j] and sums[j, MASS] > 0
        empty = j if free[j] and not moves else empty
        for k in range(d):
            step = sums[j, SHIFT + k] / sums[j, MASS] if moves else 0.0
            update[POSITION, j, k], update[STEP, j, k] = centers[j, k], step
            update[GRADIENT, j, k] = -step * sums[j, MASS]
            length += step * step
        longest = length if length > longest else longest
    return math.sqrt(longest), empty
