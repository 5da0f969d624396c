"""From a grid of cells back to the image's elements, a block of rows at a time."""

from collections.abc import Sequence

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import kernel


def occupied_cells(inside: Mask, cell: Sequence[int]) -> Mask:
    """Which cells hold an element of the mask."""
    for axis, side in enumerate(cell):
        before = [slice(None)] * axis
        whole, inside = inside, inside[*before, ::side].copy()
        for offset in range(1, side):
            part = whole[*before, offset::side]
            inside[*before, : part.shape[axis]] |= part
    return inside


@kernel
def interpolate(
    grid: Array, cell: Array, shape: Array, places: Array, out: Array, first: int
) -> None:
    """Fill `out`, from column `first`, linearly between the middles of the cells.

    `grid` has a row for each cell, and `places` are rising flat indices into `shape`.
    """
    last, width = len(shape) - 1, grid.shape[1]
    length, side = shape[last], cell[last]
    across = (length + side - 1) // side
    line = np.empty((across, width), np.float32)
    begin = 0
    while begin < len(places):
        row, end = places[begin] // length, begin
        while end < len(places) and places[end] < (row + 1) * length:
            end += 1
        low = max((places[begin] - row * length) // side - 1, 0)
        high = min((places[end - 1] - row * length) // side + 2, across)
        mixed = line[low:high].reshape(-1)
        for k in range(len(mixed)):
            mixed[k] = 0
        for corner in range(1 << last):
            rest, start, stride, share = row, 0, across, 1.0
            for axis in range(last - 1, -1, -1):
                cells = (shape[axis] + cell[axis] - 1) // cell[axis]
                at = min(max((rest % shape[axis] + 0.5) / cell[axis] - 0.5, 0.0), cells - 1.0)
                upper = corner >> axis & 1
                share *= at - int(at) if upper else 1 - (at - int(at))
                start += stride * min(int(at) + upper, cells - 1)
                rest, stride = rest // shape[axis], stride * cells
            source, weight = grid[start + low : start + high].reshape(-1), np.float32(share)
            for k in range(len(mixed)):
                mixed[k] = np.float32(np.float64(mixed[k]) + np.float64(weight) * source[k])
        step = 1 / side
        for i in range(begin, end):
            at = min(max((places[i] - row * length + 0.5) * step - 0.5, 0.0), across - 1.0)
            left, right = np.uintp(at), np.uintp(min(int(at) + 1, across - 1))
            part = at - int(at)
            for k in range(width):
                # Exact in float64, so no way of cutting the rows into blocks can change a bit.
                value = (1 - part) * line[left, k] + part * line[right, k]
                out[np.uintp(i), np.uintp(first + k)] = value
        begin = end
