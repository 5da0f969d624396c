"""FANNY: fuzzy clustering from dissimilarities alone, started from PAM's BUILD medoids.

References
----------
Kaufman and Rousseeuw (1990), Finding Groups in Data: An Introduction to Cluster Analysis. Wiley.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.base.errors import FcmsegWarning, InputError, OptionError, TooFewPointsError
from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks
from fcmseg.engine.arguments import check_enough_rows, check_numbers
from fcmseg.engine.clusters import memberships_from
from fcmseg.engine.points import as_matrix
from fcmseg.engine.selection.fuzzifier import FUZZIFIERS
from fcmseg.engine.silhouette import widths_from_sums
from fcmseg.engine.survey import refuse_non_finite
from fcmseg.engine.validity import normalized_coefficient

Metric = str | Callable[[Array, Array], float]

_MOST_ROWS = 20_000  # Their dissimilarities take 3.2 GB.
_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True, eq=False)
class FuzzyPartition:
    """What `fanny` found. It has no centers, and so cannot place new points.

    Attributes
    ----------
    memberships
        Shape (n, c). Clusters are numbered in the order in which their first members appear.
    labels
        Shape (n,), from 0: where each point's membership is largest.
    silhouettes
        Shape (n,), by the same dissimilarity.
    """

    memberships: Array = field(repr=False)
    labels: Array = field(repr=False)
    silhouettes: Array = field(repr=False)
    m: float
    objective: float
    n_iter: int
    converged: bool

    @property
    def silhouette(self) -> float:
        return float(self.silhouettes.mean())

    @property
    def partition_coefficient(self) -> float:
        """Dunn's coefficient, from 1/c to 1."""
        return float(np.square(self.memberships).sum(axis=1).mean())

    @property
    def normalized_partition_coefficient(self) -> float | None:
        return normalized_coefficient(self.partition_coefficient, self.memberships.shape[1])


def fanny(
    X: ArrayLike,
    c: int,
    *,
    m: float | None = None,
    metric: Metric = "euclidean",
    tol: float = 1e-9,
    max_iter: int = 2000,
) -> FuzzyPartition:
    """Cluster by dissimilarities, with the objective of R's `cluster::fanny`.

    Each cluster adds the sum over all i, j of u_i^m u_j^m d(i, j), divided by twice the sum of
    u_j^m. With "sqeuclidean" that is fuzzy c-means. Time and memory grow with n squared.

    Parameters
    ----------
    X
        Features of shape (n, d) or, with `metric="precomputed"`, dissimilarities: a symmetric
        (n, n) matrix or SciPy's condensed form.
    c
        The number of clusters.
    m
        R's `memb.exp`, above 1. By default 2, lowered as far as is needed to keep clusters from
        coinciding.
    metric
        "euclidean", "manhattan", "sqeuclidean", "precomputed", or any name or function that
        `scipy.spatial.distance.pdist` takes.
    tol
        Stop when no membership changes by more than this.
    max_iter
        The most iterations.

    Returns
    -------
    FuzzyPartition

    Examples
    --------
    >>> fanny([0, 1, 2, 10, 11, 12], c=2).labels.tolist()
    [0, 0, 0, 1, 1, 1]
    """
    check_numbers(c=c, m=m, tol=tol, max_iter=max_iter)
    if m == 1:
        raise OptionError("fanny needs `m` above 1, not `m=1`")
    pairs = _dissimilarities(X, metric.lower() if isinstance(metric, str) else metric)
    check_enough_rows(c, len(pairs))
    to_medoids = pairs[:, _build_medoids(pairs, c)]
    for exponent in FUZZIFIERS if m is None else [float(m)]:
        state = _State.at(memberships_from(to_medoids.T, exponent).T, pairs, exponent)
        state, n_iter, converged = _descend(state, pairs, exponent, tol, max_iter, m is None)
        if not state.coincides:
            break
    else:
        message = f"some clusters coincide at m={exponent:g}; leave `m` out to find one that works"
        warnings.warn(message, FcmsegWarning, stacklevel=2)

    one_hot = state.memberships.argmax(axis=1)[:, None] == np.arange(c)
    first_members = np.where(one_hot.any(axis=0), one_hot.argmax(axis=0), len(one_hot))
    order = np.argsort(first_members, kind="stable")
    one_hot, labels = one_hot[:, order], one_hot[:, order].argmax(axis=1)
    widths = widths_from_sums(pairs @ one_hot.astype(np.float64), labels, one_hot.sum(axis=0))
    memberships = state.memberships[:, order]
    return FuzzyPartition(memberships, labels, widths, exponent, state.objective, n_iter, converged)


def _dissimilarities(X: ArrayLike, metric: Metric) -> Array:
    from scipy.spatial.distance import cdist, is_valid_y, squareform

    matrix = as_matrix(X).astype(np.float64, copy=False)
    refuse_non_finite(0, matrix)
    if metric == "precomputed":
        is_condensed = np.ndim(X) == 1 and is_valid_y(matrix[:, 0])
        pairs = squareform(matrix[:, 0]) if is_condensed else matrix
        slack = 1e-6 * np.abs(pairs).max()
        if pairs.shape != pairs.T.shape or np.abs(pairs - pairs.T).max() > slack:
            raise InputError(f"dissimilarities must be a symmetric matrix; X is {np.shape(X)}")
        if pairs.min() < -slack or pairs.diagonal().max() > slack:
            raise InputError(
                "dissimilarities must not be negative and must be 0 on the diagonal: "
                "turn similarities s into 1 - s"
            )
        return pairs
    if len(matrix) > _MOST_ROWS:
        raise InputError(
            f"fanny compares all pairs and takes up to {_MOST_ROWS} rows, not {len(matrix)}: "
            "use fcmseg.cluster"
        )
    try:
        pairs = cdist(matrix, matrix, "cityblock" if metric == "manhattan" else metric)
    except (TypeError, ValueError) as error:
        raise OptionError(f"`metric` {metric!r} cannot be used: {error}") from error
    refuse_non_finite(0, pairs, f"the matrix of {metric} distances")
    np.fill_diagonal(pairs, 0)
    return pairs


def _build_medoids(pairs: Array, c: int) -> list[int]:
    """Pick, c times over, the point that lowers the summed distance to the nearest pick most."""
    picks: list[int] = []
    nearest, parts = np.full(len(pairs), np.inf), blocks(len(pairs), 64)
    while len(picks) < c:
        if nearest.max() <= 0:
            message = f"`c={c}` is more than the {len(picks)} distinct points in X: lower `c`"
            raise TooFewPointsError(message, len(picks))
        costs = np.concatenate([np.minimum(pairs[rows], nearest).sum(axis=1) for rows in parts])
        picks.append(int(np.where(nearest > 0, costs, np.inf).argmin()))
        nearest = np.minimum(nearest, pairs[picks[-1]])
    return picks


@dataclass(frozen=True)
class _State:
    """Memberships, seen as centers that are weighted means of the points."""

    memberships: Array
    distances: Array  # From each point to each center.
    objective: float
    coincides: bool

    @classmethod
    def at(cls, memberships: Array, pairs: Array, m: float) -> "_State":
        weights = memberships**m
        mass = weights.sum(axis=0)
        weights /= np.maximum(mass, _TINY)
        mean_distances = (weights.T @ pairs).T
        between = weights.T @ mean_distances
        spreads = between.diagonal() / 2
        separations = np.abs(between - spreads - spreads[:, None])
        close = np.triu(separations < 1e-3 * np.minimum.outer(spreads, spreads), 1)
        return cls(memberships, mean_distances - spreads, float(mass @ spreads), bool(close.any()))


def _descend(
    state: _State, pairs: Array, m: float, tol: float, max_iter: int, stop_if_coincident: bool
) -> tuple[_State, int, bool]:
    """Fixed-point iteration with backtracking, which only non-Euclidean dissimilarities need."""
    step_size = 1.0
    for n_iter in range(1, max_iter + 1):
        step = step_size * (memberships_from(state.distances.T, m).T - state.memberships)
        trial = _State.at(np.maximum(state.memberships + step, 0), pairs, m)
        if trial.objective <= state.objective * (1 + 1e-13):
            state, step_size = trial, min(2 * step_size, 1)
        else:
            step_size /= 4
        if np.abs(step).max() <= tol:
            return state, n_iter, True
        if stop_if_coincident and state.coincides:
            return state, n_iter, False
    return state, max_iter, False
