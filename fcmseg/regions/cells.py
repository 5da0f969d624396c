"""A large image as a grid of cells, and the way back from the cells to its elements."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import kernel
from fcmseg.base.parallel import blocks, map_blocks

_SLAB = 1 << 18  # Values that are converted at a time.


@dataclass(frozen=True, eq=False)
class Cells:
    """An image of three axes, cut into boxes.

    Attributes
    ----------
    data, inside
        The image, shaped `(*shape, channels)`, and what counts in it (None: everything).
    sides
        A cell's extent along each axis, in elements.
    numbers
        The grid. Cells that hold something are numbered from 0, and the others are -1.
    means
        A row of stored values for each numbered cell.
    """

    data: Array
    inside: Mask | None
    sides: Array
    numbers: Array
    means: Array

    @classmethod
    def of(cls, data: Array, inside: Mask | None, sides: Array) -> "Cells":
        grid = tuple(-(-np.array(data.shape[:3]) // sides))
        counts, sums = np.zeros(grid, np.int32), np.zeros((*grid, data.shape[3]))

        def add(first: int, values: Array, kept: Mask) -> None:
            _add_up(values, kept, first, sides, counts, sums)

        _each_slab(data, inside, sides, add)
        numbers, occupied = np.full(grid, -1, np.int32), counts > 0
        sums /= np.maximum(counts, 1)[..., None]
        means = sums.reshape(counts.size, -1) if occupied.all() else sums[occupied]
        numbers[occupied] = np.arange(len(means), dtype=np.int32)
        return cls(data, inside, sides, numbers, means)

    def neighbors(self) -> tuple[Array, Array]:
        """The pairs of cells that share a face, and the axis along which each pair lies."""
        return _neighbors(self.numbers, len(self.means))

    def spread(self, labels: Array) -> Array:
        """Give each element the label of its cell, and 0 outside."""
        spread = self._grid_of(labels)
        for axis in np.flatnonzero(self.sides > 1)[::-1]:
            spread = spread.take(np.arange(self.data.shape[axis]) // self.sides[axis], axis)
        return spread if self.inside is None else spread * self.inside

    def spread_to_edges(self, labels: Array, means: Array, grain: float) -> Array:
        """As `spread`, but an element may take a nearby cell's label if that suits its value.

        `means` has a row for each label from 1. Squared differences below `grain` say nothing.
        """
        if self.sides.max() == 1:
            return self.spread(labels)
        grid, out = self._grid_of(labels), np.zeros(self.data.shape[:3], labels.dtype)

        def choose(first: int, values: Array, kept: Mask) -> None:
            _choose(values, kept, first, self.sides, grid, means, grain, out)

        _each_slab(self.data, self.inside, self.sides, choose)
        return out

    def _grid_of(self, labels: Array) -> Array:
        return np.append(labels, labels.dtype.type(0))[self.numbers]


def cell_sides(shape: Array, spacing: Array, elements: int, cells: int, longest: int) -> Array:
    """The sides, as equal in length as may be, that cut `elements` into at most `cells`."""
    sides = np.ones(len(shape), np.int64)
    while elements > cells * math.prod(sides):
        lengths = np.where(sides < np.minimum(shape, longest), (sides + 1) * spacing, np.inf)
        if lengths.min() == np.inf:
            break
        sides += lengths <= 1.01 * lengths.min()
    return sides


def _each_slab(
    data: Array, inside: Mask | None, sides: Array, visit: Callable[[int, Array, Mask], None]
) -> None:
    """Hand whole layers of cells to `visit`, in the few forms for which kernels are compiled."""
    dtype = np.result_type(data.dtype, np.float32)

    def convert(rows: slice) -> None:
        values = data[rows].astype(dtype, order="C")
        kept = np.ones(values.shape[:3], bool) if inside is None else inside[rows].copy("C")
        visit(rows.start, values, kept)

    map_blocks(convert, blocks(len(data), sides[0] * max(_SLAB // data[: sides[0]].size, 1)))


@kernel
def _add_up(
    values: Array, kept: Mask, first: int, sides: Array, counts: Array, sums: Array
) -> None:
    cell_of = np.arange(kept.shape[2]) // sides[2]
    for i in range(kept.shape[0]):
        for j in range(kept.shape[1]):
            a, b = (first + i) // sides[0], j // sides[1]
            line, tally, totals = values[i, j], counts[a, b], sums[a, b]
            for k in range(kept.shape[2]):
                if kept[i, j, k]:
                    cell = np.uintp(cell_of[k])
                    tally[cell] += 1
                    for channel in range(line.shape[1]):
                        totals[cell, channel] += line[k, channel]


@kernel
def _neighbors(numbers: Array, count: int) -> tuple[Array, Array]:
    depth, height, width = numbers.shape
    most = count * ((depth > 1) + (height > 1) + (width > 1))
    pairs, axes, found = np.empty((most, 2), np.int32), np.empty(most, np.uint8), 0
    for i in range(depth):
        for j in range(height):
            for k in range(width):
                for axis in range(3 if numbers[i, j, k] >= 0 else 0):
                    a, b, c = i + (axis == 0), j + (axis == 1), k + (axis == 2)
                    if a < depth and b < height and c < width and numbers[a, b, c] >= 0:
                        pairs[found, 0], pairs[found, 1] = numbers[i, j, k], numbers[a, b, c]
                        axes[found] = axis
                        found += 1
    return pairs[:found], axes[:found]


@kernel
def _choose(
    values: Array,
    kept: Mask,
    first: int,
    sides: Array,
    grid: Array,
    means: Array,
    grain: float,
    out: Array,
) -> None:
    """Of the labels of the cells around an element, take the best by nearness and by value."""
    labels, left, right = np.zeros(8, np.intp), np.zeros(8), np.zeros(8)
    length, side = kept.shape[2], sides[2]
    for i in range(kept.shape[0]):
        for j in range(kept.shape[1]):
            y = min(max((first + i + 0.5) / sides[0] - 0.5, 0.0), grid.shape[0] - 1.0)
            x = min(max((j + 0.5) / sides[1] - 0.5, 0.0), grid.shape[1] - 1.0)
            line, chosen = values[i, j], out[first + i, j]
            # From the middle of one cell to that of the next, the candidates stay the same.
            for cell in range(-1, grid.shape[2]):
                found, middle = 0, (cell + 0.5) * side - 0.5
                for corner in range(4 if x == int(x) else 8):
                    far, down, across = corner & 1, corner >> 1 & 1, corner >> 2
                    share = (y - int(y) if down else 1 - y + int(y)) * (
                        x - int(x) if across else 1 - x + int(x)
                    )
                    at = min(max(cell + far, 0), grid.shape[2] - 1)
                    label = grid[int(y) + down, int(x) + across, at] if share > 0 else 0
                    if label:
                        slot = 0
                        while slot < found and labels[slot] != label:
                            slot += 1
                        if slot == found:
                            labels[slot], left[slot], right[slot] = label, 0.0, 0.0
                            found += 1
                        left[slot] += share * (1 - far)
                        right[slot] += share * far
                start = cell * side + side // 2
                for k in range(max(start, 0), min(start + side, length)):
                    best, top, along = labels[0], -1.0, (k - middle) / side
                    for slot in range(found if found > 1 else 0):
                        gap = grain
                        for channel in range(line.shape[1]):
                            gap += (line[k, channel] - means[labels[slot] - 1, channel]) ** 2
                        fit = (left[slot] + (right[slot] - left[slot]) * along) / gap
                        best, top = labels[slot] if fit > top else best, max(fit, top)
                    chosen[k] = best * kept[i, j, k]
