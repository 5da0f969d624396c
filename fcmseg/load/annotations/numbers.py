"""Strokes that are numbers in a label image."""

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Mask, Strokes

MOST_CLASSES = 255
_SMALL_NUMBERS = 24  # Up to here, JPEG's errors are as large as the gaps between the numbers.
_FINE_STEP = 4  # The coarsest quantization under which JPEG keeps a thin stroke of a small number.
_LEAST_DAB = 12  # Pixels.


def numbered(numbers: Array) -> Strokes:
    """The strokes of a label image."""
    places = np.flatnonzero(flat := numbers.ravel())
    distinct, kinds = np.unique(flat[places], return_inverse=True)
    if len(distinct) > MOST_CLASSES or (distinct < 0).any() or (distinct % 1).any():
        raise InputError(
            f"strokes are up to {MOST_CLASSES} whole numbers from 1, with 0 for unmarked, but "
            f"these are {len(distinct)} values from {distinct[0]:g} to {distinct[-1]:g}"
        )
    labels = np.zeros(numbers.shape, np.uint8)
    labels.ravel()[places] = kinds + 1
    return Strokes(labels, tuple(str(int(number)) for number in distinct))


def checked(strokes: Strokes) -> Strokes:
    if not strokes.names:
        raise InputError("there are no strokes in it; mark at least two classes")
    return strokes


def whole_numbers(values: Array, valid: Mask | None) -> Array:
    """The values with 0 for nodata. A scaled or resampled file holds 0.9999 for 1."""
    values = values if valid is None else np.where(valid, values, 0)
    if values.dtype.kind != "f":
        return values
    values = np.where(np.isfinite(values), values, 0)
    return np.where(np.abs(values - np.rint(values)) < 1e-3, np.rint(values), values)


def without_jpeg_errors(values: Array, step: int) -> Array:
    """The numbers of a label image that was saved as JPEG. Doubtful pixels are left unmarked.

    JPEG gives a stroke a rim of lower numbers and specks of higher ones. So a connected mark has
    its commonest number, and a further one only where that fills an area. `step` is the file's
    quantization of the lowest frequencies.
    """
    from scipy import ndimage

    top = int(values.max())
    tolerance = top // 10 if top > _SMALL_NUMBERS else 0
    is_coarse = not tolerance and step > _FINE_STEP
    marks, _ = ndimage.label(values > 2 * tolerance, np.ones((3, 3)))
    numbers, known = np.zeros_like(values), list[int]()
    boxes = enumerate(ndimage.find_objects(marks), 1)
    for mark, box in sorted(boxes, key=lambda pair: -marks[pair[1]].size):
        left, own = marks[box] == mark, values[box].astype(int)
        is_first = True
        while np.count_nonzero(left) >= _LEAST_DAB:
            counts = np.bincount(own[left], own[left], 256)  # A rim is lower, so it counts less.
            peak = np.convolve(counts, np.ones(tolerance | 1), "same").argmax()
            near = left & (np.abs(own - peak) <= tolerance)
            side = 9 if is_coarse else 5 if tolerance else 3
            if ndimage.minimum_filter(near, side, mode="constant").any() or (
                is_first and not is_coarse
            ):
                number = int(np.median(own[near]))
                known.append(next((n for n in known if abs(n - number) <= tolerance), number))
                numbers[box][near] = known[-1]
            elif is_first:
                raise InputError(
                    "JPEG has blurred its thin strokes of small numbers beyond telling them "
                    "apart: save the strokes as PNG"
                )
            left, is_first = left & ~near, False
    return numbers
