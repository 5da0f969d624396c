"""Objects as runs of elements along the last axis, which take far less room than a label map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.lazy import cached
from fcmseg.spatial.components import Components


@dataclass(frozen=True, eq=False)
class Runs:
    """`count` objects. The runs of each lie together, in raster order.

    Attributes
    ----------
    starts
        Shape (axes, runs): the index of each run's first element.
    lengths, owners
        Each run's length, and its object, from 0.
    """

    starts: Array
    lengths: Array
    owners: Array
    count: int

    @classmethod
    def of(cls, components: Components, kept: Mask) -> "Runs":
        """An object for each component that is kept."""
        return cls._of_numbers(components, kept.cumsum() * kept, int(kept.sum()))

    @classmethod
    def of_labels(cls, labels: Array, count: int) -> "Runs":
        """An object for each label from 1 to `count`, connected or not."""
        components = Components.of(labels)
        return cls._of_numbers(components, components.values, count)

    @classmethod
    def none(cls, ndim: int) -> "Runs":
        return cls(np.empty((ndim, 0), np.int32), np.empty(0, np.int32), np.empty(0, np.int32), 0)

    @classmethod
    def _of_numbers(cls, components: Components, numbers: Array, count: int) -> "Runs":
        owners = numbers.astype(np.int32)[components.component] - 1
        chosen = np.flatnonzero(owners >= 0)
        chosen = chosen[np.argsort(owners[chosen], kind="stable")]
        starts = np.array(np.unravel_index(components.starts[chosen], components.shape), np.int32)
        return cls(starts, components.lengths[chosen].astype(np.int32), owners[chosen], count)

    def __add__(self, other: "Runs") -> "Runs":
        return Runs(
            np.hstack([self.starts, other.starts]),
            np.hstack([self.lengths, other.lengths]),
            np.hstack([self.owners, other.owners + self.count]),
            self.count + other.count,
        )

    def selected(self, kept: Mask) -> "Runs":
        chosen, numbers = kept[self.owners], kept.cumsum(dtype=np.int32) - 1
        owners = numbers[self.owners[chosen]]
        return Runs(self.starts[:, chosen], self.lengths[chosen], owners, int(kept.sum()))

    def merged(self, numbers: Array) -> "Runs":
        """With the objects of equal `numbers`, which count from 0, as one."""
        owners = numbers.astype(np.int32)[self.owners]
        order = np.lexsort((*self.starts[::-1], owners))
        starts, lengths, owners = self.starts[:, order], self.lengths[order], owners[order]
        gaps = np.diff(np.vstack([owners, starts]))
        gaps[-1] -= lengths[:-1]
        kept = np.flatnonzero(np.append(True, gaps.any(axis=0))[: len(lengths)])
        lengths = np.add.reduceat(lengths, kept, dtype=np.int32)
        return Runs(starts[:, kept], lengths, owners[kept], len(np.unique(numbers)))

    def moved(self, by: Sequence[int] | Array) -> "Runs":
        starts = self.starts + np.array(by, np.int32)[:, None]
        return Runs(starts, self.lengths, self.owners, self.count)

    def cropped(self, region: tuple[slice, ...]) -> "Runs":
        """What lies in the region, counted from its corner. Objects keep their numbers."""
        low, high = np.array([(cut.start, cut.stop) for cut in region], np.int32).T
        starts = self.starts - low[:, None]
        stops = np.minimum(starts[-1] + self.lengths, high[-1] - low[-1])
        starts[-1] = np.maximum(starts[-1], 0)
        kept = ((starts >= 0) & (starts < (high - low)[:, None])).all(axis=0) & (stops > starts[-1])
        return Runs(starts[:, kept], (stops - starts[-1])[kept], self.owners[kept], self.count)

    def places(self, shape: tuple[int, ...]) -> Array:
        """The flat index of every element, run by run."""
        firsts = np.ravel_multi_index(tuple(self.starts), shape)
        before = self.lengths.cumsum(dtype=np.intp) - self.lengths
        return np.repeat(firsts - before, self.lengths) + np.arange(self.lengths.sum())

    def paint(self, out: Array, by_object: Array) -> Array:
        """Write each object's value into a C-ordered array."""
        out.reshape(-1)[self.places(out.shape)] = by_object[self.owners].repeat(self.lengths)
        return out

    def labels(self, shape: tuple[int, ...]) -> Array:
        return self.paint(np.zeros(shape, np.uint32), np.arange(1, self.count + 1, dtype=np.uint32))

    def total(self, by_run: Array) -> Array:
        return np.bincount(self.owners, by_run, self.count)

    def reduce(self, function: np.ufunc, by_element: Array) -> Array:
        """Each object's sum or extreme of values that are in the order of `places`."""
        sizes = self.sizes.astype(np.intp)
        return function.reduceat(by_element, sizes.cumsum() - sizes, dtype=float)

    def means(self, by_element: Array) -> Array:
        return self.reduce(np.add, by_element) / self.sizes

    @cached
    def first_runs(self) -> Array:
        return np.searchsorted(self.owners, np.arange(self.count))

    @cached
    def sizes(self) -> Array:
        return self.total(self.lengths)

    @cached
    def boxes(self) -> tuple[Array, Array]:
        """Each object's least and greatest index, shaped (axes, objects)."""
        lasts = np.vstack([self.starts[:-1], self.starts[-1] + self.lengths - 1])
        return (
            np.minimum.reduceat(self.starts, self.first_runs, axis=1),
            np.maximum.reduceat(lasts, self.first_runs, axis=1),
        )

    @cached
    def _middles(self) -> Array:
        return np.vstack([self.starts[:-1], self.starts[-1] + (self.lengths - 1) / 2])

    @cached
    def centroids(self) -> Array:
        """Shape (axes, objects)."""
        return np.array([self.total(row * self.lengths) for row in self._middles]) / self.sizes

    def radii(self, steps: Array) -> Array:
        """Those of disks or balls of the same size."""
        unit_ball = np.pi if len(steps) == 2 else 4 / 3 * np.pi
        return (self.sizes * steps.prod() / unit_ball) ** (1 / len(steps))

    def axis_lengths(self, steps: Array) -> Array:
        """Of the ellipsoids with the same second moments: shape (objects, axes), shortest first."""
        offsets = self._middles - self.centroids[:, self.owners]
        moments = np.array([[self.total(a * b * self.lengths) for a in offsets] for b in offsets])
        moments = moments.astype(float)
        moments[-1, -1] += self.total((self.lengths.astype(float) ** 3 - self.lengths) / 12)
        covariances = (moments / self.sizes).T * np.outer(steps, steps)
        return 2 * np.sqrt((len(steps) + 2) * np.linalg.eigvalsh(covariances).clip(0))
