"""A pixel classifier as a model stores it: fuzzy memberships that feed a logistic regression.

It is a normalized radial basis function network (Moody and Darken 1989) with a linear term, whose
hidden units are the square roots of fuzzy c-means memberships at m = 1.25, which fall with the
fourth power of the distance. `strokes.training` fits it.

References
----------
Moody and Darken (1989). Fast learning in networks of locally-tuned processing units. Neural
Computation 1(2), 281-294.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_kernel, lean_routine
from fcmseg.engine.kernels.simd import (
    REGISTER_BYTES,
    WIDE,
    exp2,
    log2,
    maximum,
    minimum,
    store,
    wide_load,
    wide_zeros,
)
from fcmseg.features.filter_bank import FilterBank
from fcmseg.features.stored import stored_numbers, stored_rows

_LANES = WIDE * REGISTER_BYTES // 4
_LEAST_DISTANCE = 1e-3


@dataclass(frozen=True, kw_only=True, eq=False)
class PixelClassifier:
    """Every field is stored in summary.json. There are f features, k centers and c classes.

    Attributes
    ----------
    bank
        The features.
    mean, whitening
        `whitening @ (features - mean)` has a total variance of one in the training image.
    centers
        Shape (k, f), among the whitened features.
    weights
        Shape (c, f + k + 1): each class's score from the whitened features, the roots of the
        memberships, and a constant.
    smoothing
        The share, from 0 to 1, of a pixel's scores that comes from those around it.
    plane_means, plane_deviations
        Of the bank's planes in the training image, to which another image can be matched.
    shares
        How much of the training image is nearest to each center.
    radius
        A pixel that is farther than this from every center is unlike the training image.
    """

    bank: FilterBank
    mean: Array
    whitening: Array
    centers: Array
    weights: Array
    smoothing: float
    plane_means: Array
    plane_deviations: Array
    shares: Array
    radius: float

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], c: int, channels: int) -> "PixelClassifier":
        bank = FilterBank.from_json(stored["bank"], channels)
        f, planes = bank.count, len(bank.projection)
        centers = stored_rows("the classifier's centers", stored["centers"], f)
        smoothing, radius = stored_numbers(
            "smoothing and radius", [stored["smoothing"], stored["radius"]], 2
        )
        return cls(
            bank=bank,
            mean=np.array(stored_numbers("the classifier's mean", stored["mean"], f)),
            whitening=stored_rows("whitening", stored["whitening"], f, f),
            centers=centers,
            weights=stored_rows("weights", stored["weights"], f + len(centers) + 1, c),
            smoothing=smoothing,
            plane_means=np.array(stored_numbers("plane_means", stored["plane_means"], planes)),
            plane_deviations=np.array(
                stored_numbers("plane_deviations", stored["plane_deviations"], planes)
            ),
            shares=np.array(stored_numbers("the centers' shares", stored["shares"], len(centers))),
            radius=radius,
        )

    def scores(self, features: Array) -> Array:
        """Log probabilities up to a constant, shaped (c, n), from features shaped (f, n)."""
        count = features.shape[1]
        if count < _LANES:
            features = np.pad(features, [(0, 0), (0, _LANES - count)])
        lengths = np.square(self.centers).sum(axis=1)
        given = features, self.mean, self.whitening, self.centers, self.weights, lengths
        arrays = [np.require(one, np.float32, ["C", "W"]) for one in given]
        out = np.empty((len(self.weights), features.shape[1]), np.float32)
        work = np.ones((self.weights.shape[1] + len(self.mean) + 1) * _LANES, np.float32)
        skipped = -work.ctypes.data % REGISTER_BYTES // 4  # Aligned vectors load twice as fast.
        work = work[skipped : skipped - _LANES].reshape(-1, _LANES)
        _score(*[*arrays, work, out])
        return out[:, :count]

    def activations(self, features: Array) -> Array:
        """What the weights multiply, shaped (f + k + 1, n)."""
        return replace(self, weights=np.eye(sum(self.centers.shape) + 1)).scores(features)

    def nearest(self, features: Array) -> tuple[Array, Array]:
        """Each pixel's distance from the nearest center, and each center's share of the pixels."""
        whitened, roots = np.split(self.activations(features)[:-1], [len(self.mean)])
        nearest = roots.argmax(axis=0)
        counts = np.bincount(nearest, minlength=len(roots))
        gaps = np.linalg.norm(whitened - self.centers[nearest].T, axis=0)
        return gaps.clip(_LEAST_DISTANCE), counts / max(counts.sum(), 1)

    def matched(self, gains: Array, offsets: Array) -> "PixelClassifier":
        """The classifier that sees each plane as `gain * plane + offset`."""
        planes, powers, moves = self.bank.kinds
        factors = gains[planes] ** powers
        mean = (self.mean - offsets[planes] * moves) / factors
        return replace(self, mean=mean, whitening=self.whitening * factors)


@lean_routine
def _multiply(matrix: Array, rows: Array, out: Array, column: int) -> None:
    """`matrix @ rows`, to `out` from `column` on. Each load serves two rows of the matrix."""
    for first in range(0, len(matrix), 2):
        second = min(first + 1, len(matrix) - 1)
        upper, lower, one, other = matrix[first], matrix[second], wide_zeros(rows), wide_zeros(rows)
        for k in range(len(upper)):
            values = wide_load(rows, k, 0)
            one += values * upper[k]
            other += values * lower[k]
        store(out, first, column, one)
        store(out, second, column, other)


@lean_kernel
def _score(
    features: Array,
    mean: Array,
    whitening: Array,
    centers: Array,
    weights: Array,
    lengths: Array,
    work: Array,
    out: Array,
) -> None:
    """The rows of `work` are the whitened features, the roots, ones, and the centered features."""
    f, k, last = len(mean), len(centers), features.shape[1] - _LANES
    for start in range(0, last + _LANES, _LANES):
        start = min(start, last)
        for row in range(f):
            store(work, f + k + 1 + row, 0, wide_load(features, row, start) - mean[row])
        _multiply(whitening, work[f + k + 1 :], work, 0)
        _multiply(centers, work, work[f:], 0)
        length = wide_zeros(work)
        for row in range(f):
            length += wide_load(work, row, 0) * wide_load(work, row, 0)
        nearest = wide_zeros(work) + np.inf
        for j in range(k):
            squared = length + lengths[j] - wide_load(work, f + j, 0) * 2
            squared = maximum(squared, wide_zeros(work) + 1e-6)
            store(work, f + j, 0, squared)
            nearest = minimum(nearest, squared)
        total = wide_zeros(work)
        for j in range(k):
            ratio = nearest / wide_load(work, f + j, 0)
            root = ratio * ratio
            store(work, f + j, 0, root)
            total += root * root
        scale = exp2(log2(total) * -0.5)
        for j in range(k):
            store(work, f + j, 0, wide_load(work, f + j, 0) * scale)
        _multiply(weights, work, out, start)
