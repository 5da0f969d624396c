"""An image binned into cells, and the way back from the cells to its elements.

Both directions work on any window of the image, so it need never be in memory as a whole.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image, Mask
from fcmseg.base.jit import kernel
from fcmseg.base.parallel import blocks, map_blocks

_SLAB = 1 << 18  # Values that are converted at a time.
_SPARSEST = 4  # Empty cells take memory too, so a mask counts as at least this part of the image.


@dataclass(frozen=True, eq=False)
class Binning:
    """How an image is cut into cells. Here every image has three axes, some of length one.

    Attributes
    ----------
    axes, slots
        The image's axes that are longer than one, and which of the three each of them is.
    extent, steps, sides
        Along the three axes: the image's length, an element's size, and a cell's elements.
    """

    axes: list[int]
    slots: list[int]
    extent: Array
    steps: Array
    sides: Array

    @classmethod
    def of(cls, image: Image) -> "Binning":
        """One cell for each element."""
        axes = [axis for axis, length in enumerate(image.shape) if length > 1] or [0]
        if len(axes) > 3:
            raise InputError(
                f"strokes and regions take up to three axes, but this has {len(axes)}: "
                "segment each time point by itself"
            )
        slots = [[0], [0, 2], [0, 1, 2]][len(axes) - 1]
        extent, steps = np.ones(3, int), np.full(3, np.inf)
        extent[slots] = np.take(image.shape, axes)
        steps[slots] = np.take(image.spacing, axes) if image.spacing else 1
        return cls(axes, slots, extent, steps, np.ones(3, np.int64))

    def coarsened(self, inside: int, cells: int, longest: float) -> "Binning":
        """Cells, as near to cubes as may be, that cut `inside` elements into at most `cells`."""
        elements = max(inside, int(self.extent.prod()) // _SPARSEST)
        sides, limits = np.ones(3, np.int64), np.minimum(self.extent, longest)
        while elements > cells * math.prod(sides) and (sides < limits).any():
            lengths = np.where(sides < limits, (sides + 1) * self.steps, np.inf)
            sides += lengths <= 1.01 * lengths.min()
        return replace(self, sides=sides)

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of cells along the three axes."""
        return tuple(-(-self.extent // self.sides))

    def in_three_axes(self, indices: Sequence[int] | Array, fill: int = 0) -> Array:
        """Indices or lengths, whose last axis runs over the image's axes, along the three."""
        boxed = np.full((*np.shape(indices)[:-1], 3), fill)
        boxed[..., self.slots] = np.take(indices, self.axes, axis=-1)
        return boxed

    def cell_at(self, points: Array) -> Array:
        """The flat index in the grid of the cell that holds each row of `points`."""
        return np.ravel_multi_index(tuple((self.in_three_axes(points) // self.sides).T), self.grid)

    def totals(self, data: Array, inside: Mask | None, corner: Sequence[int]) -> "Totals":
        """Add up a window, shaped `(*shape, channels)`, that begins at `corner` of the image."""
        start = self.in_three_axes(corner)
        first = start // self.sides
        shape = -(-(start + self.in_three_axes(data.shape[:-1], 1)) // self.sides) - first
        counts, sums = np.zeros(shape, np.int32), np.zeros((*shape, data.shape[-1]))

        def add(rows: slice, values: Array, kept: Mask) -> None:
            _add_up(values, kept, start % self.sides + [rows.start, 0, 0], self.sides, counts, sums)

        self.each_slab(data, inside, start, add)
        return Totals(first, counts, sums)

    def each_slab(
        self,
        data: Array,
        inside: Mask | None,
        start: Array,
        visit: Callable[[slice, Array, Mask], None],
    ) -> None:
        """Hand whole layers of cells to `visit`, in the few forms that kernels are compiled for."""
        shape, dtype = self.in_three_axes(data.shape[:-1], 1), np.result_type(data.dtype, "f4")
        data, inside = data.reshape(*shape, -1), None if inside is None else inside.reshape(shape)
        side, skipped = self.sides[0], start[0] % self.sides[0]

        def convert(layers: slice) -> None:
            rows = slice(max(layers.start - skipped, 0), layers.stop - skipped)
            values = data[rows].astype(dtype, order="C")
            kept = np.ones(values.shape[:3], bool) if inside is None else inside[rows].copy("C")
            visit(rows, values, kept)

        map_blocks(convert, blocks(len(data) + skipped, side * max(_SLAB // data[:side].size, 1)))


@dataclass(frozen=True, eq=False)
class Totals:
    """The counts and sums of the cells in a box of the grid, whose corner is `first`."""

    first: Array
    counts: Array
    sums: Array

    def __add__(self, other: "Totals") -> "Totals":
        first = np.minimum(self.first, other.first)
        shape = np.maximum(self.first + self.counts.shape, other.first + other.counts.shape) - first
        counts, sums = np.zeros(shape, np.int32), np.zeros((*shape, self.sums.shape[-1]))
        for part in self, other:
            box = tuple(map(slice, part.first - first, part.first - first + part.counts.shape))
            counts[box] += part.counts
            sums[box] += part.sums
        return Totals(first, counts, sums)


@dataclass(frozen=True, eq=False)
class Cells:
    """A binned image.

    Attributes
    ----------
    numbers
        The grid. Cells that hold something are numbered from 0, and the others are -1.
    counts, means
        For each numbered cell: how many elements it holds, and a row of their mean stored values.
    """

    binning: Binning
    numbers: Array
    counts: Array
    means: Array

    @classmethod
    def of(cls, binning: Binning, totals: Totals) -> "Cells":
        """From the totals of the whole image, which are used up."""
        counts, sums = totals.counts, totals.sums
        numbers, occupied = np.full(counts.shape, -1, np.int32), counts > 0
        sums /= np.maximum(counts, 1)[..., None]
        means = sums.reshape(counts.size, -1) if occupied.all() else sums[occupied]
        numbers[occupied] = np.arange(len(means), dtype=np.int32)
        return cls(binning, numbers, counts[occupied], means)

    def neighbors(self) -> tuple[Array, Array]:
        """The pairs of cells that share a face, and the axis along which each pair lies."""
        return _neighbors(self.numbers, len(self.means))


@dataclass(frozen=True, eq=False)
class CellLabels:
    """A label image at the resolution of cells.

    Attributes
    ----------
    grid
        Each cell's label from 1, or 0 where it is empty.
    means
        A row of stored values for each label.
    noise
        A squared difference of values that says nothing.
    """

    binning: Binning
    grid: Array
    means: Array
    noise: float

    def upsampled(self, shape: Sequence[int], corner: Sequence[int]) -> Array:
        """Give each element of a window the label of its cell."""
        binning, labels = self.binning, self.grid
        start, lengths = binning.in_three_axes(corner), binning.in_three_axes(shape, 1)
        for axis in np.flatnonzero((binning.sides > 1) | (lengths < labels.shape))[::-1]:
            at = start[axis] + np.arange(lengths[axis])
            labels = labels.take(at // binning.sides[axis], axis)
        return labels.reshape(shape)

    def refined(self, data: Array, inside: Mask | None, corner: Sequence[int]) -> Array:
        """As `upsampled`, but an element takes a nearby cell's label if that suits its value.

        This is joint bilateral upsampling with the best label in place of a mean. Outside is 0.
        """
        binning, shape = self.binning, data.shape[:-1]
        if binning.sides.max() == 1:
            return self.upsampled(shape, corner).copy()
        start = binning.in_three_axes(corner)
        out = np.zeros(binning.in_three_axes(shape, 1), self.grid.dtype)

        def choose(rows: slice, values: Array, kept: Mask) -> None:
            at = start + np.array([rows.start, 0, 0])
            _choose(values, kept, at, binning.sides, self.grid, self.means, self.noise, out[rows])

        binning.each_slab(data, inside, start, choose)
        return out.reshape(shape)


@kernel
def _add_up(
    values: Array, kept: Mask, corner: Array, sides: Array, counts: Array, sums: Array
) -> None:
    cell_of = np.arange(corner[2], corner[2] + kept.shape[2]) // sides[2]
    for i in range(kept.shape[0]):
        for j in range(kept.shape[1]):
            a, b = (corner[0] + i) // sides[0], (corner[1] + j) // sides[1]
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
    pairs, axes, used = np.empty((most, 2), np.int32), np.empty(most, np.uint8), 0
    for i in range(depth):
        for j in range(height):
            for k in range(width):
                for axis in range(3 if numbers[i, j, k] >= 0 else 0):
                    a, b, c = i + (axis == 0), j + (axis == 1), k + (axis == 2)
                    if a < depth and b < height and c < width and numbers[a, b, c] >= 0:
                        pairs[used, 0], pairs[used, 1] = numbers[i, j, k], numbers[a, b, c]
                        axes[used] = axis
                        used += 1
    return pairs[:used], axes[:used]


@kernel
def _choose(
    values: Array,
    kept: Mask,
    start: Array,
    sides: Array,
    grid: Array,
    means: Array,
    noise: float,
    out: Array,
) -> None:
    """Of the labels of the cells around an element, take the best by nearness and by value."""
    labels, left, right = np.zeros(8, np.intp), np.zeros(8), np.zeros(8)
    length, side, shift = kept.shape[2], sides[2], start[2]
    for i in range(kept.shape[0]):
        for j in range(kept.shape[1]):
            y = min(max((start[0] + i + 0.5) / sides[0] - 0.5, 0.0), grid.shape[0] - 1.0)
            x = min(max((start[1] + j + 0.5) / sides[1] - 0.5, 0.0), grid.shape[1] - 1.0)
            line, chosen = values[i, j], out[i, j]
            # From the middle of one cell to that of the next, the candidates stay the same.
            for cell in range(shift // side - 1, (shift + length - 1) // side + 1):
                used, middle = 0, (cell + 0.5) * side - 0.5 - shift
                for corner in range(4 if x == int(x) else 8):
                    far, down, across = corner & 1, corner >> 1 & 1, corner >> 2
                    share = (y - int(y) if down else 1 - y + int(y)) * (
                        x - int(x) if across else 1 - x + int(x)
                    )
                    at = min(max(cell + far, 0), grid.shape[2] - 1)
                    label = grid[int(y) + down, int(x) + across, at] if share > 0 else 0
                    if label:
                        slot = 0
                        while slot < used and labels[slot] != label:
                            slot += 1
                        if slot == used:
                            labels[slot], left[slot], right[slot] = label, 0.0, 0.0
                            used += 1
                        left[slot] += share * (1 - far)
                        right[slot] += share * far
                first = cell * side + side // 2 - shift
                for k in range(max(first, 0), min(first + side, length)):
                    best, top, along = labels[0], -1.0, (k - middle) / side
                    for slot in range(used if used > 1 else 0):
                        gap = noise
                        for channel in range(line.shape[1]):
                            gap += (line[k, channel] - means[labels[slot] - 1, channel]) ** 2
                        fit = (left[slot] + (right[slot] - left[slot]) * along) / gap
                        best, top = labels[slot] if fit > top else best, max(fit, top)
                    chosen[k] = best * kept[i, j, k]
