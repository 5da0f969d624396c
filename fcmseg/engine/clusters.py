"""The parameters of a set of clusters, and the pass that compares points with them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.base import jit
from fcmseg.base.errors import InputError
from fcmseg.base.former_names import moved
from fcmseg.base.image import Array
from fcmseg.base.jit import ahead
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import map_blocks
from fcmseg.base.settings.methods import METHODS, Method, MethodName
from fcmseg.engine.kernels.fused import run_pass
from fcmseg.engine.kernels.plan import (
    COST,
    DISTANCES,
    FUZZY,
    GAUSSIAN,
    HARD,
    LABELS,
    OBJECTIVE,
    POSSIBILISTIC,
    SOFT,
    STEP,
    SUMS,
    TWO_NEAREST,
    Plan,
)
from fcmseg.engine.points import Block, RowPoints, as_matrix, in_order
from fcmseg.engine.survey import Frame, refuse_non_finite

_NO_WHITENING, _NO_CONSTANTS = np.empty((0, 0, 0)), np.empty(0)
_NO_OUTPUT = {np.dtype(dtype): np.empty((0, 0), dtype) for dtype in (np.float32, np.float64)}
_FLOAT32_LIMIT, _FLOAT64_LIMIT = 1e12, 1e140  # Scaled values whose squares are safely finite.
NEAR_SINGULAR = 1e-3  # The share of a feature's variance that those before it leave unexplained.
_WIDE_CLUSTERS, _WIDE_FEATURES = 8, 48
_MEDIAN_OF = 15
_NUMPY_PAIR_VALUES = 1 << 18  # Values that NumPy compares sooner than a kernel compiles.
_OUTLIER_VARIANCES = 9  # Three radii: a typicality of 0.1 at m=2.


@dataclass(frozen=True, kw_only=True, eq=False)
class Clusters:
    """All that is needed to give points their memberships.

    Attributes
    ----------
    method, m
        The membership rule and its fuzzifier. A Gaussian mixture has m=1.
    centers
        Shape (c, d), float64.
    spreads
        Each cluster's mean squared distance, weighted by u^m. Under "pcm" this is eta.
    covariances
        Shape (c, d, d), under "gk" and "gmm".
    priors
        The mixing proportions, under "gmm".
    columns
        The names of a DataFrame's columns, by which those of another DataFrame are matched.
    """

    method: MethodName = "fcm"
    m: float
    centers: Array
    spreads: Array | None = None
    covariances: Array | None = None
    priors: Array | None = None
    columns: tuple[str, ...] | None = None

    @property
    def c(self) -> int:
        return len(self.centers)

    @property
    def traits(self) -> Method:
        return METHODS[self.method]

    @cached
    def cholesky_factors(self) -> tuple[Array, Array, Array]:
        """Each covariance's Cholesky factor, the factor's inverse and its log determinant."""
        assert self.covariances is not None
        root = np.linalg.cholesky(self.covariances)
        return root, np.linalg.inv(root), np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether some covariance is so nearly singular that only float64 can sum it."""
        if self.covariances is None:
            return False
        unexplained = self.cholesky_factors[0].diagonal(axis1=1, axis2=2) ** 2
        return bool(
            (unexplained < NEAR_SINGULAR * self.covariances.diagonal(axis1=1, axis2=2)).any()
        )

    @property
    def is_wide(self) -> bool:
        return self.covariances is None and is_wide(*self.centers.shape)

    def memberships(self, X: ArrayLike) -> Array:
        """Return how much each row of X belongs to each cluster, shape (n, c).

        Rows sum to one, except under "pcm", where they are typicalities.
        """
        return self._assign(X, SOFT, self.c).T

    def distances(self, X: ArrayLike) -> Array:
        """Return the distance from each row of X to each center, shape (n, c).

        Euclidean, except under "gk" and "gmm", where each cluster has its own norm.
        """
        return self._assign(X, DISTANCES, self.c).T

    def predict(self, X: ArrayLike) -> Array:
        """Return the cluster, from 0, in which each row of X has its largest membership."""
        return self._assign(X, LABELS, 1)[0].astype(np.intp)

    def entropy(self, X: ArrayLike) -> Array:
        """Return the entropy of each row's memberships in nats: 0 if crisp, ln c if all equal."""
        return entropy_of(normalize_typicalities(self._assign(X, SOFT, self.c)))

    def outliers(self, X: ArrayLike) -> Array:
        """Return which rows of X lie more than three cluster radii from every center."""
        assert self.spreads is not None
        return np.all(self.distances(X) > np.sqrt(_OUTLIER_VARIANCES * self.spreads), axis=1)

    def require_dimension(self, dimension: int) -> None:
        if dimension != (expected := self.centers.shape[1]):
            raise InputError(
                f"X has {dimension} column{'s' * (dimension > 1)}, but the centers have {expected}"
                + "; pass a single point as [point]" * (dimension == 1)
            )

    def sums_pass(self, frame: Frame, *, costs: bool = False) -> Callable[[Block], Array]:
        """Return the pass that turns a block into its sufficient statistics, which add up."""
        run = self._bind_pass(frame, SUMS if costs else STEP)
        squared_unit = self._distance_unit(frame) ** 2

        def sums(block: Block) -> Array:
            record = run(block, None)
            if self.traits.is_mixture:
                return record
            record[0, OBJECTIVE] *= squared_unit
            if costs:
                record[:, COST] *= squared_unit
            return record

        return sums

    def pointwise_pass(self, frame: Frame, task: int) -> Callable[[Block], Array]:
        """Return the pass that gives a block's SOFT, DISTANCES, LABELS or TWO_NEAREST, by column.

        Distances are squared, and in the units of `frame`.
        """
        run, fits = self._bind_pass(frame, task), _fits_float32(frame)
        height = {LABELS: 1, TWO_NEAREST: 3}.get(task, self.c)

        def values(block: Block) -> Array:
            out = np.empty((height, len(block.X)), block.X.dtype if fits else np.float64)
            run(block._replace(start=0), out)
            return out

        return values

    def _distance_unit(self, frame: Frame) -> float:
        return 1.0 if self.traits.is_mixture else 1 / frame.scale

    def _own_frame(self) -> Frame:
        radius = (
            0.0 if self.spreads is None or self.traits.is_mixture else self.spreads.max() ** 0.5
        )
        return Frame.around(self.centers.min(axis=0) - radius, self.centers.max(axis=0) + radius)

    def _among_centers(self, frame: Frame) -> Frame:
        """Products lose least about an origin amid the points. A median ignores far centers."""
        some = np.sort(self.centers[:: math.ceil(self.c / _MEDIAN_OF)], axis=0)
        middle = (some[len(some) // 2] + some[(len(some) - 1) // 2]) / 2
        radius = 1 / frame.scale
        return frame._replace(origin=middle.clip(frame.origin - radius, frame.origin + radius))

    def _bind_pass(self, frame: Frame, task: int) -> Callable[[Block, Array | None], Array]:
        rule, whitening, constants = self._rule(frame.scale)
        needs_float64 = task in (STEP, SUMS) and self.is_ill_conditioned
        needs_float64 |= not _fits_float32(frame)
        kind = "mahalanobis" if len(whitening) else "possibilistic" if len(constants) else "plain"
        if self.is_wide:
            kind, frame = "wide", self._among_centers(frame)
        ahead.wait()
        plan = Plan(*frame, self.centers, whitening, constants, rule, float(self.m), task)

        def run(block: Block, out: Array | None) -> Array:
            if needs_float64:
                block = Block.of(*block, np.float64)
            out = _NO_OUTPUT[block.X.dtype] if out is None else out
            return run_pass(kind, block.X, block.weights, plan, out, block.start)

        return run

    def _rule(self, scale: float) -> tuple[int, Array, Array]:
        """The kernel's membership rule, whitening and constants, for data times `scale`."""
        rule = HARD if self.m == 1 else FUZZY
        if self.traits.gives_typicalities:
            assert self.spreads is not None
            return POSSIBILISTIC, _NO_WHITENING, self.spreads * scale**2
        if self.covariances is None:
            return rule, _NO_WHITENING, _NO_CONSTANTS
        d = self.centers.shape[1]
        _, whitening, log_volumes = self.cholesky_factors
        if self.priors is None:
            return rule, whitening * np.exp(log_volumes / d)[:, None, None], _NO_CONSTANTS
        constants = 2 * (log_volumes - np.log(self.priors)) + d * math.log(2 * math.pi)
        return GAUSSIAN, whitening / scale, constants

    def _assign(self, X: ArrayLike, task: int, height: int) -> Array:
        points = RowPoints.over(as_matrix(in_order(X, self.columns)), clusters=self.c)
        self.require_dimension(points.dimension)
        frame = self._own_frame()
        run = self._bind_pass(frame, task)
        out = np.empty((height, points.count), points.dtype)
        unit, origin = self._distance_unit(frame), float(np.abs(frame.origin).max())

        def fill(rows: slice) -> None:
            block = points.block(rows)
            extent = max(-float(block.X.min()), float(block.X.max()), origin)
            if not extent * frame.scale < _FLOAT64_LIMIT:
                refuse_non_finite(block.start, block.X)
                raise InputError(f"X holds {extent:g}, too far from the centers to be compared")
            if extent * frame.scale < _FLOAT32_LIMIT and _fits_float32(frame):
                run(block, out)
                result = out[:, rows]
            else:
                result = self.pointwise_pass(frame, task)(Block.of(*block, np.float64))
            if task == DISTANCES:
                np.multiply(np.sqrt(result, out=result), np.float64(unit), out=out[:, rows])
            elif result.base is not out:
                out[:, rows] = result

        map_blocks(fill, points.slices)
        return out


def is_wide(c: int, d: int) -> bool:
    """Whether the pass for so many spherical clusters and features is faster as matrix products."""
    return c >= _WIDE_CLUSTERS and d >= _WIDE_FEATURES


def _fits_float32(frame: Frame) -> bool:
    return 1e-30 < frame.scale < 1e30


def memberships_from(costs: Array, m: float) -> Array:
    """The fuzzy c-means rule, for costs of shape (c, n) that are no plain squared distances.

    Where the least is zero or negative, it wins. Ties share.
    """
    least = costs.min(axis=0)
    terms = (costs == least).astype(costs.dtype)
    if m > 1:
        np.divide(least.clip(0), costs, out=terms, where=(costs > least) & (costs > 0))
        terms **= 1 / (m - 1)
    return terms / terms.sum(axis=0)


def normalize_typicalities(typicalities: Array) -> Array:
    """Scale values of shape (c, n) so that each point's sum to one."""
    floored = np.maximum(typicalities, np.finfo(typicalities.dtype).tiny)
    return floored / floored.sum(axis=0)


def entropy_of(memberships: Array) -> Array:
    """Each point's entropy in nats, from memberships of shape (c, n)."""
    logarithms = np.maximum(memberships, np.finfo(memberships.dtype).tiny)
    return np.abs(np.einsum("ji,ji->i", memberships, np.log(logarithms, out=logarithms)))


def squared_distances(first: Array, second: Array) -> Array:
    """The squared distance from each of the first centers to each of the second."""
    if len(first) * second.size > _NUMPY_PAIR_VALUES:
        return _pairwise_squared(*(np.array(own, np.float64, order="C") for own in (first, second)))
    offsets = first[:, None] - second
    return np.einsum("ijk,ijk->ij", offsets, offsets)


@jit.kernel
def _pairwise_squared(first: Array, second: Array) -> Array:
    squared = np.zeros((len(first), len(second)), np.float64)
    for i in range(len(first)):
        for j in range(len(second)):
            summed = 0.0
            for k in range(first.shape[1]):
                summed += (first[i, k] - second[j, k]) * (first[i, k] - second[j, k])
            squared[i, j] = summed
    return squared


def __getattr__(name: str) -> object:
    return moved(__name__, name)  # The pickles of 0.1.0 look here for `Model`.
