"""Cluster validity indices: how well a model describes some points.

References
----------
Bezdek (1981), Pattern Recognition with Fuzzy Objective Function Algorithms. Plenum Press.
Xie and Beni (1991), "A validity measure for fuzzy clustering", IEEE Transactions on Pattern
Analysis and Machine Intelligence 13(8), 841-847.
Fukuyama and Sugeno (1989), "A new method of choosing the number of clusters for the fuzzy c-means
method", 5th Fuzzy Systems Symposium, 247-250.
Calinski and Harabasz (1974), "A dendrite method for cluster analysis", Communications in
Statistics 3(1), 1-27.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import limits
from fcmseg.engine.arguments import check_model
from fcmseg.engine.clusters import Clusters, entropy_of, normalize_typicalities, squared_distances
from fcmseg.engine.kernels.plan import DISTANCES, LABELS, MASS, OBJECTIVE, SOFT
from fcmseg.engine.points import Block, Points, as_points, in_order
from fcmseg.engine.silhouette import Index, mean_silhouettes
from fcmseg.engine.solver.updates import sufficient_statistics
from fcmseg.engine.survey import Frame, Survey

_Pass = Callable[[Block], Array]
_LEAST_LOG_ODDS = -40  # Below this, squares would be subnormal in float32, and slow.


@dataclass(frozen=True)
class Validity:
    """Validity indices. One that is undefined, as most are for a single cluster, is None.

    Distances are Euclidean under every method, and typicalities are scaled to sum to one.

    Attributes
    ----------
    partition_coefficient
        The mean of the summed squared memberships, from 1/c to 1. Higher is crisper.
    normalized_partition_coefficient
        The same, stretched to run from 0 to 1.
    partition_entropy
        The mean entropy of the memberships in nats, from 0 to ln c. Lower is crisper.
    xie_beni
        J / (n times the least squared distance between centers). Lower is better.
    fukuyama_sugeno
        J minus the fuzzy scatter of the centers about the data's mean. Lower is better.
    calinski_harabasz
        The variance ratio of the hard labels. Higher is better.
    """

    partition_coefficient: float
    normalized_partition_coefficient: Index
    partition_entropy: float
    xie_beni: Index
    fukuyama_sugeno: float
    calinski_harabasz: Index
    _find_silhouettes: Callable[[], tuple[Index, Index]] = field(repr=False, compare=False)

    @cached
    def _silhouettes(self) -> tuple[Index, Index]:
        return self._find_silhouettes()

    @property
    def silhouette(self) -> Index:
        """The mean silhouette of the hard labels. Computed on first use, from all pairs of rows."""
        return self._silhouettes[0]

    @property
    def fuzzy_silhouette(self) -> Index:
        """The same, each point weighted by the gap between its two largest memberships."""
        return self._silhouettes[1]

    def as_dict(self, *, silhouettes: bool = True) -> dict[str, Index]:
        """Return the indices by name."""
        names = [entry.name for entry in fields(self) if entry.repr]
        names += ["silhouette", "fuzzy_silhouette"] if silhouettes else []
        return {name: getattr(self, name) for name in names}


def validity(
    X: ArrayLike | Points,
    model: Clusters,
    *,
    weights: ArrayLike | None = None,
    threads: int | None = None,
) -> Validity:
    """Measure how well `model` describes X.

    Parameters
    ----------
    X
        Shape (n, d). It need not be the data that the model was fitted to.
    model
        What `cluster` returned.
    weights
        Shape (n,). A weight of 3 counts as three copies of the row.
    threads
        By default, one for each core.

    Returns
    -------
    Validity

    Examples
    --------
    >>> from fcmseg import cluster
    >>> X = [0, 1, 2, 10, 11, 12]
    >>> round(validity(X, cluster(X, c=2)).partition_coefficient, 4)
    0.9865
    """
    check_model(model, Clusters)
    points = as_points(in_order(X, model.columns), weights, model.c)
    model.require_dimension(points.dimension)
    with limits(threads):
        return Validity(
            **partition_indices(points, model),  # type: ignore[arg-type]
            calinski_harabasz=_calinski_harabasz(points, model),
            _find_silhouettes=partial(_deferred_silhouettes, points, model, threads),
        )


def _deferred_silhouettes(
    points: Points, model: Clusters, threads: int | None
) -> tuple[Index, Index]:
    """X is not copied, so by now its owner may have written over it."""
    with limits(threads):
        then, now = points.survey, points.reduce(lambda block: Survey.of(*block))
        if not np.array_equal([then.mean, then.squares], [now.mean, now.squares]):
            raise InputError("X or its weights have changed since: call validity again")
        return mean_silhouettes(points, [model])[0]


def partition_indices(points: Points, model: Clusters) -> dict[str, Index]:
    """The indices that take time in proportion to n, by name."""
    survey, c = points.survey, model.c
    soft, squared = _pointwise_passes(model, survey.frame)
    is_plain = model.traits.is_plain  # Then the fit's own pass gives J and the masses faster.

    def sums(piece: Block) -> Array:
        u = normalize_typicalities(soft(piece)) if model.traits.gives_typicalities else soft(piece)
        rows = [np.einsum("ji,ji->i", u, u), entropy_of(u)]
        if not is_plain:
            raised = u**model.m
            rows += [np.einsum("ji,ji->i", raised, squared(piece)), *raised]
        return np.array([piece.weighted(row).sum() for row in rows], np.float64)

    summed = points.reduce(lambda block: np.sum([sums(one) for one in block.pieces(c)], axis=0))
    coefficient, entropy = (summed[:2] / survey.weight).tolist()
    if is_plain:
        record = sufficient_statistics(points, model)
        objective, masses = float(record[0, OBJECTIVE]), record[:, MASS]
    else:
        objective, masses = float(summed[2]) / survey.frame.scale**2, summed[3:]
    separation = float(masses @ np.square(model.centers - survey.mean).sum(axis=1))
    between = squared_distances(model.centers, model.centers)[~np.eye(c, dtype=bool)]
    closest = float(between.min(initial=math.inf))
    return {
        "partition_coefficient": coefficient,
        "normalized_partition_coefficient": normalized_coefficient(coefficient, c),
        "partition_entropy": entropy,
        "xie_beni": objective / survey.weight / closest if 0 < closest < math.inf else None,
        "fukuyama_sugeno": objective - separation,
    }


def _pointwise_passes(model: Clusters, frame: Frame) -> tuple[_Pass, _Pass]:
    """What gives a block's memberships, and its squared Euclidean distances in `frame`'s units.

    A brain's tissues are Gaussians with diagonal covariances, and were fitted without the fused
    pass. NumPy serves for them: compiling that pass would be half of a brain's first run.
    """
    if str(model.method) != "pve":
        euclidean = Clusters(m=model.m, centers=model.centers)
        return model.pointwise_pass(frame, SOFT), euclidean.pointwise_pass(frame, DISTANCES)
    assert model.covariances is not None and model.priors is not None
    deviations = np.sqrt(model.covariances.diagonal(axis1=1, axis2=2))
    constants = np.log(model.priors) - np.log(deviations).sum(axis=1)

    def squared(block: Block, factors: Array) -> Array:
        dtype = block.X.dtype
        offsets = np.ascontiguousarray(block.X.T) - model.centers[..., None].astype(dtype)
        offsets *= factors[..., None].astype(dtype)
        return np.square(offsets, out=offsets).sum(axis=1)

    def soft(block: Block) -> Array:
        logs = constants[:, None].astype(block.X.dtype) - squared(block, np.sqrt(0.5) / deviations)
        logs -= logs.max(axis=0)
        odds = np.exp(np.maximum(logs, _LEAST_LOG_ODDS, out=logs), out=logs)
        return odds / odds.sum(axis=0)

    return soft, partial(squared, factors=np.array(frame.scale))


def normalized_coefficient(coefficient: float, c: int) -> Index:
    return (c * coefficient - 1) / (c - 1) if c > 1 else None


def _calinski_harabasz(points: Points, model: Clusters) -> Index:
    survey, c = points.survey, model.c
    label = model.pointwise_pass(survey.frame, LABELS)

    def sums(block: Block) -> Array:
        labels = label(block)[0].astype(np.intp)
        offsets = (block.X - model.centers[labels]).T
        rows = np.ones(len(labels)), np.einsum("ki,ki->i", offsets, offsets), *offsets
        return np.column_stack([np.bincount(labels, block.weighted(row), c) for row in rows])

    summed = points.reduce(sums)
    used = summed[:, 0] > 0
    sizes, shifts = summed[used, 0], summed[used, 2:] / summed[used, :1]
    within = summed[:, 1].sum() - sizes @ np.square(shifts).sum(axis=1)
    between = sizes @ np.square(model.centers[used] + shifts - survey.mean).sum(axis=1)
    n = max(survey.weight, survey.count)  # Weights below one are shares, not counts.
    if len(sizes) < 2 or n <= len(sizes):
        return None
    within = max(within, between * np.finfo(np.float64).eps)  # A perfect fit stays finite.
    return float(between / within * (n - len(sizes)) / (len(sizes) - 1))
