"""Each object's size, shape and mean values."""

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import kernel
from fcmseg.features.stains import STAIN_NAMES, optical_density, unmix
from fcmseg.objects.detection.runs import Runs

Table = dict[str, Array]


def shape_columns(objects: Runs, spacing: Array) -> Table:
    """The measures of `skimage.measure.regionprops`, in the unit of the spacing."""
    is_flat, lengths = len(spacing) == 2, objects.axis_lengths(spacing)
    minor, major = lengths[:, 0], lengths[:, -1]
    aspect = np.divide(minor, major, out=np.ones(len(major)), where=major > 0)  # A pixel is round.
    table = {
        "pixels" if is_flat else "voxels": objects.sizes.astype(int),
        "area" if is_flat else "volume": objects.sizes * spacing.prod(),
        "diameter": 2 * objects.radii(spacing),
        "major_axis": major,
        "minor_axis": minor,
        "eccentricity": np.sqrt(1 - np.square(aspect).clip(max=1)),
    }
    if is_flat:
        bounds = np.append(objects.first_runs, len(objects.lengths))
        rows, columns = (np.ascontiguousarray(starts) for starts in objects.starts)
        entries, hulls = _entries_and_hulls(rows, columns, columns + objects.lengths, bounds)
        table |= {"perimeter": _crofton(entries, spacing), "solidity": objects.sizes / hulls}
    return table


def mean_columns(objects: Runs, data: Array, white: tuple[float, float] | None) -> Table:
    """The mean of each channel and, given the values of black and white, of each stain."""
    places = objects.places(data.shape[:-1])
    values = np.ascontiguousarray(data).reshape(-1, data.shape[-1]).take(places, axis=0).T
    table = {f"mean_{number}": objects.means(row) for number, row in enumerate(values, 1)}
    if white:
        scale = np.float32(1 / (white[1] - white[0]))
        optical = [objects.means(optical_density((row - white[0]) * scale)) for row in values]
        table |= dict(zip(STAIN_NAMES, unmix(np.transpose(optical)).T, strict=True))
    return table


def ring_labels(labels: Array, inside: Mask | None, distance: float, spacing: Array) -> Array:
    """What lies within `distance` of an object, and nearer to it than to any other."""
    from skimage.segmentation import expand_labels

    rings = expand_labels(labels, distance, spacing) * (labels == 0)
    return rings if inside is None else rings * inside


def _crofton(entries: Array, spacing: Array) -> Array:
    """The perimeter from how often lines along rows, columns and diagonals enter each object."""
    height, width = spacing
    angle, diagonal = np.arctan2(height, width), np.hypot(height, width)
    sectors = np.array([angle, np.pi / 2 - angle, np.pi / 4, np.pi / 4])
    return entries @ (sectors * height * width / np.array([width, height, diagonal, diagonal]))


@kernel
def _entries_and_hulls(
    rows: Array, starts: Array, stops: Array, bounds: Array
) -> tuple[Array, Array]:
    """For each object, its entries along four directions, and the pixels in its convex hull.

    The hull is that of the midpoints of the pixels' sides, by Andrew's monotone chain.
    """
    count = len(bounds) - 1
    entries, hulls = np.zeros((count, 4)), np.zeros(count)
    chain = np.empty((3 * len(rows) + 1, 2), np.int64)  # Doubled, so that midpoints are whole.
    for number in range(count):
        first, last = bounds[number], bounds[number + 1]
        above = first
        for run in range(first, last):
            entries[number, 0] += 1
            while rows[above] < rows[run] - 1:
                above += 1
            for direction in range(3):
                entering, other = stops[run] - starts[run], above
                shift = (direction + 1) % 3 - 1
                while rows[other] < rows[run]:
                    stop = min(stops[run], stops[other] + shift)
                    entering -= max(stop - max(starts[run], starts[other] + shift), 0)
                    other += 1
                entries[number, 1 + direction] += entering

        for side in range(2):  # The right one, and the left one mirrored.
            size = 0
            for run in range(first, last):
                beside = run - 1 if side else run + 1
                if first <= beside < last and rows[beside] == rows[run]:
                    continue
                for point in range(3):
                    y = 2 * rows[run] + point - 1
                    x = 2 * (-starts[run] if side else stops[run] - 1) + point % 2
                    while size > 1:
                        dy, dx = y - chain[size - 2, 0], x - chain[size - 2, 1]
                        turn = (chain[size - 1, 1] - chain[size - 2, 1]) * dy
                        if turn > (chain[size - 1, 0] - chain[size - 2, 0]) * dx:
                            break
                        size -= 1
                    chain[size, 0], chain[size, 1] = y, x
                    size += 1
            edge = 0
            for row in range(rows[first], rows[last - 1] + 1):
                while chain[edge + 1, 0] < 2 * row:
                    edge += 1
                dy, dx = chain[edge + 1, 0] - chain[edge, 0], chain[edge + 1, 1] - chain[edge, 1]
                reach = (chain[edge, 1] * dy + (2 * row - chain[edge, 0]) * dx) // (2 * dy)
                hulls[number] += reach + side
    return entries, hulls
