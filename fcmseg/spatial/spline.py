"""Smooth fields as sums of separable B-splines, which are cheap to fit on a regular grid."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fcmseg.base.image import Array
from fcmseg.spatial.samples import SampleGrid, contract

_MAX_SPANS = 8  # Along one axis. It bounds the size of the linear system.


@dataclass(frozen=True, eq=False)
class Spline:
    """A tensor product of cubic B-splines, which describes the logarithm of a gain."""

    bases: tuple[Array, ...]  # For each axis, shaped (elements, knots).

    @classmethod
    def over(cls, shape: Sequence[int], spacing: Sequence[float], scale: float | None) -> "Spline":
        lengths = (np.array(shape) - 1) * np.array(spacing)
        span = max(scale or lengths.max() / 4, lengths.max() / _MAX_SPANS, min(spacing))
        bases = []
        for size, length in zip(shape, lengths / span, strict=True):
            knots = np.arange(math.ceil(length - 1e-6) + 3)
            gap = np.abs(np.linspace(-length / 2, length / 2, size)[:, None] - knots + knots.mean())
            basis = (np.maximum(2 - gap, 0) ** 3 - 4 * np.maximum(1 - gap, 0) ** 3) / 6
            bases.append(basis if length > 0.1 else np.ones((size, 1)))
        return cls(tuple(bases))

    @property
    def knots(self) -> tuple[int, ...]:
        return tuple(basis.shape[1] for basis in self.bases)

    @property
    def cells(self) -> int:
        """How many spans between knots the field covers."""
        return math.prod(max(knots - 3, 1) for knots in self.knots)

    def at(self, grid: SampleGrid) -> "Spline":
        return Spline(tuple(b[p] for b, p in zip(self.bases, grid.indices, strict=True)))

    def within(self, planes: slice) -> "Spline":
        return Spline((self.bases[0][planes], *self.bases[1:]))

    def evaluate(self, coefficients: Array) -> Array:
        bases = [basis.T.astype(coefficients.dtype) for basis in self.bases]
        return contract(coefficients.reshape(self.knots), bases)

    def field(self, coefficients: Array) -> Array:
        """The gain itself, as float32. Far from the data it is held within a factor of 20."""
        logarithm = self.evaluate(coefficients.astype(np.float32))
        return np.exp(logarithm.clip(-3, 3, out=logarithm), out=logarithm)

    def project(self, values: Array) -> Array:
        return contract(values, self.bases).ravel()

    def gram(self, weights: Array) -> Array:
        """The normal matrix of a weighted fit, summed an axis at a time."""
        pairs = [(b[:, :, None] * b[:, None, :]).reshape(len(b), -1) for b in self.bases]
        sums = contract(weights, pairs).reshape(np.repeat(self.knots, 2))
        order = [*range(0, sums.ndim, 2), *range(1, sums.ndim, 2)]
        return sums.transpose(order).reshape(math.prod(self.knots), -1)

    def roughness(self, order: int) -> Array:
        """The quadratic form that sums the squares of all differences of an order."""
        total = np.zeros((math.prod(self.knots),) * 2)
        for orders in itertools.product(range(order + 1), repeat=len(self.knots)):
            if sum(orders) == order:
                steps: list[Array] = [
                    np.diff(np.eye(k), n) for k, n in zip(self.knots, orders, strict=True)
                ]
                ways = math.factorial(order) / math.prod(map(math.factorial, orders))
                total += ways * reduce(np.kron, [step @ step.T for step in steps])
        return total
