"""objects.tsv: where each object lies, and its size, shape and values."""

from typing import TYPE_CHECKING

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.objects.finding import space_axes
from fcmseg.objects.geo import pixel_to_map
from fcmseg.segmentation.assignment import Assignment

if TYPE_CHECKING:
    from fcmseg.results.outputs import Output

Table = dict[str, Array]


def write_objects(out: "Output") -> None:
    """The map and its table."""
    assert out.found.objects
    out.put(out.found.objects.map)
    table = measure_objects(out.found)
    rows = zip(*(_worded(name, column) for name, column in table.items()), strict=True)
    with out.path(".tsv").open("w", encoding="utf-8", newline="") as file:
        file.writelines("\t".join(row) + "\n" for row in [table, *rows])


def measure_objects(found: Assignment) -> Table:
    """Columns by name. Lengths are in the image's unit, or in elements where it has no spacing."""
    from skimage.measure import moments, regionprops

    image, objects, axes = found.image, found.objects, space_axes(found.image)
    assert objects
    spacing = np.array(image.spacing or np.ones(len(image.shape)))[axes]
    soft = found.soft.derive(lambda soft: soft[objects.label - 1], np.float32)
    arrays = objects.map, image.data, found.layout.paint(soft)
    frame_axes = [axis for axis in range(len(image.shape)) if axis not in axes]
    framed = [np.moveaxis(array, frame_axes, range(len(frame_axes))) for array in arrays]

    centers = np.empty((objects.count, len(image.shape)))
    boxes = np.empty((objects.count, 2 * len(axes)), int)
    sums, soft_sums = np.empty((objects.count, image.channels)), np.empty(objects.count)
    powers = np.empty((objects.count, *[3] * len(axes)))
    for frame in np.ndindex(framed[0].shape[: len(frame_axes)]):
        numbers, values, soft = (array[frame] for array in framed)
        for region in regionprops(numbers, cache=False):
            row, box, own = region.label - 1, region.slice, region.image
            centers[row, frame_axes], boxes[row], powers[row] = frame, region.bbox, moments(own, 2)
            sums[row] = values[box][own].sum(axis=0, dtype=float)
            soft_sums[row] = soft[box][own].sum(dtype=float)

    starts, stops = np.split(boxes, 2, axis=1)
    counts, within, major, minor = _ellipsoids(powers, spacing)
    centers[:, axes] = starts + within
    on_border = ((starts == 0) | (stops == np.array(image.shape)[axes])).any(axis=1)
    sizes, is_flat = counts * spacing.prod(), len(axes) == 2
    return {
        "label": np.arange(1, objects.count + 1),
        **_positions(image, axes, centers),
        "pixels" if is_flat else "voxels": counts.astype(int),
        "area" if is_flat else "volume": sizes,
        "diameter": np.sqrt(4 * sizes / np.pi) if is_flat else np.cbrt(6 * sizes / np.pi),
        "major_axis": major,
        "minor_axis": minor,
        "unit": np.full(objects.count, image.unit or ("n/a" if image.spacing else "pixel")),
        "eccentricity": np.sqrt(1 - np.square(minor / major).clip(max=1)),
        **{f"mean_{channel}": column for channel, column in enumerate(sums.T / counts, 1)},
        "mean_membership": soft_sums / counts,
        "touches_border": on_border,
    }


def _ellipsoids(powers: Array, spacing: Array) -> tuple[Array, ...]:
    """Sizes, centroids, and longest and shortest axes, from each object's raw moments.

    A region's own properties give the same, but object by object, in more than twice the time.
    """
    one = np.eye(len(spacing), dtype=int)
    counts = powers[:, *0 * one[0]]
    means = powers[:, *one] / counts[:, None]
    products = powers[:, *(one[:, None] + one[:, :, None])] / counts[:, None, None]
    covariances = (products - means[:, None] * means[:, :, None]) * np.outer(spacing, spacing)
    lengths = 2 * np.sqrt((len(spacing) + 2) * np.linalg.eigvalsh(covariances).clip(0))
    return counts, means, lengths[:, -1], lengths[:, 0]


def _positions(image: Image, axes: list[int], centers: Array) -> Table:
    """As indices of elements and, where the image is placed or has a spacing, in its own units."""
    every = range(len(image.shape))
    order = [*every] if image.kind == "scan" else axes[::-1]
    table = dict(zip("xyz", centers.T[order], strict=False))
    frames = [axis for axis in every if axis not in order and image.shape[axis] > 1]
    if frames:
        indices = centers.T[frames].astype(int)
        table["frame"] = np.ravel_multi_index(indices, [image.shape[axis] for axis in frames])
    if image.affine is not None:
        world = centers[:, :3] @ image.affine[:3, :3][:, : centers.shape[1]].T + image.affine[:3, 3]
    elif (placed := pixel_to_map(image)) is not None:
        world = (centers[:, :-3:-1] + 0.5) @ placed[:, :2].T + placed[:, 2]
    elif image.spacing:
        world = (centers * image.spacing)[:, order]
    else:
        return table
    return table | dict(zip(("world_x", "world_y", "world_z"), world.T, strict=False))


def _worded(name: str, column: Array) -> list[str]:
    if column.dtype.kind != "f":
        return [str(cell) for cell in column.tolist()]
    digits = 12 if name.startswith("world") else 7  # A map's coordinates run into the millions.
    return [f"{cell:.{digits}g}" for cell in column.tolist()]
