"""A blur and a distance map, in a time that depends on neither the blur's nor the objects' size.

SciPy's take several times as long as all the rest of the splitting, and its distance map needs
over 30 bytes an element.
"""

import math

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import kernel


def blurred(values: Array, deviations: Array) -> Array:
    """The mean over a box with these standard deviations, in elements along each axis."""
    for axis, deviation in enumerate(deviations):
        # A box of whole elements, and a share of the next on each side that makes up the variance.
        reach = int(math.sqrt(3 * deviation**2 + 0.25) - 0.5)
        lacking = deviation**2 - reach * (reach + 1) / 3
        share = (reach + 0.5) * lacking / ((reach + 1) ** 2 - deviation**2)
        source, values = _lines(values, axis), np.empty_like(values)
        _box(source, reach, share, _lines(values, axis))
    return values


def depths(mask: Mask, spacing: Array) -> Array:
    """Each element's Euclidean distance from the nearest one outside the mask."""
    squares = np.empty(mask.shape, np.float32)
    far = np.float32(np.dot(mask.shape, spacing))
    _first_axis(mask.reshape(len(mask), -1), np.float32(spacing[0]), far, _lines(squares, 0)[0])
    for axis in range(1, mask.ndim):
        _further_axis(_lines(squares, axis), float(spacing[axis]) ** 2)
    return np.sqrt(squares, out=squares)


def _lines(array: Array, axis: int) -> Array:
    return array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)


@kernel
def _box(source: Array, reach: int, share: float, out: Array) -> None:
    """Average along the middle axis, which is mirrored at its ends."""
    sheets, length, width = source.shape
    side, sums = 2 * reach + 1, np.empty(width)
    at = np.empty(length + side + 1, np.uintp)
    for i in range(len(at)):
        place = (i - reach - 1) % (2 * length)
        at[i] = min(place, 2 * length - 1 - place)
    weight = 1 / (side + 2 * share)
    for sheet in range(sheets):
        sums[:] = 0
        for i in at[1 : side + 1]:
            for j in range(width):
                sums[j] += source[sheet, i, j]
        if width == 1:  # The same with the sum in a register, which is three times as fast.
            line, total, next_at = source[sheet].reshape(length), sums[0], at[side + 1 :]
            for i in range(length):
                ahead = np.float64(line[next_at[i]])
                out[sheet, i, 0] = weight * (total + share * (ahead + line[at[i]]))
                total += ahead - line[at[i + 1]]
            continue
        for i in range(length):
            coming = source[sheet, at[i + side + 1]]
            gone, going = source[sheet, at[i]], source[sheet, at[i + 1]]
            for j in range(width):
                out[sheet, i, j] = weight * (sums[j] + share * (coming[j] + gone[j]))
                sums[j] += np.float64(coming[j]) - going[j]


@kernel
def _first_axis(mask: Mask, step: np.float32, far: np.float32, squares: Array) -> None:
    length, width = mask.shape
    since = np.full(width, far, np.float32)
    for i in range(length):
        for j in range(width):
            squares[i, j] = since[j] = since[j] + step if mask[i, j] else np.float32(0)
    for i in range(length - 1, -1, -1):
        for j in range(width):
            since[j] = min(since[j] + step, squares[i, j])
            squares[i, j] = since[j] * since[j]


@kernel
def _further_axis(squares: Array, step_squared: float) -> None:
    """Felzenszwalb and Huttenlocher's lower envelope of parabolas, for each stretch of the mask."""
    sheets, length, width = squares.shape
    apexes, heights, begins = np.empty(length, np.intp), np.empty(length), np.empty(length)
    for sheet in range(sheets):
        for j in range(width):
            start = 0
            while start < length:
                if squares[sheet, np.uintp(start), j] == 0:
                    start += 1
                    continue
                top, stop = -1, length
                for i in range(max(start - 1, 0), length):
                    height, begin = squares[sheet, i, j] / step_squared + i * i, -np.inf
                    while top >= 0:
                        begin = (height - heights[top]) / (2 * (i - apexes[top]))
                        if begin > begins[top]:
                            break
                        top -= 1
                    top += 1
                    apexes[top], heights[top], begins[top] = i, height, begin
                    if i > start and squares[sheet, i, j] == 0:
                        stop = i
                        break
                for i in range(stop - 1, start - 1, -1):
                    while begins[top] > i:
                        top -= 1
                    squares[sheet, i, j] = step_squared * (heights[top] + i * (i - 2 * apexes[top]))
                start = stop
