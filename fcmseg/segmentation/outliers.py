"""Outliers, such as hot pixels: lone elements far from all others, which must take no class."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.points import Points, RowPoints
from fcmseg.maps.layout import Layout

# Sums a function of rows and their places over an image, whole or a tile at a time.
OverImage = Callable[[Callable[[Layout, RowPoints], Array]], Array]

_FAR = 10  # Spreads from the mean. Less than a hundredth of any data lies so far.
_MOST_POINTS = 1 << 20
_BLOCK = 1 << 16


def without_outliers(
    points: Points, model: Clusters, over_image: OverImage, seed: int
) -> RowPoints | None:
    """The points to fit again if lone elements took a center. Far elements that touch stay."""
    survey = points.survey
    offsets = np.linalg.norm(model.centers - survey.mean, axis=1)
    if not (far := offsets > _FAR * survey.unit).any():
        return None
    is_outlier = partial(_beyond, survey.mean, offsets[far].min() / 2)
    count, touching = over_image(partial(_count_touching, is_outlier))
    if 2 * touching >= count:
        return None
    few = points.count <= _MOST_POINTS
    rest = points.gathered(model.c) if few else points.sample(_MOST_POINTS, seed)
    rows = rest.read(slice(None))
    kept = ~is_outlier(rows)
    weights = None if rest.weights is None else rest.weights[kept]
    return RowPoints.over(rows[kept], weights, clusters=model.c)


def _beyond(middle: Array, distance: float, rows: Array) -> Mask:
    return np.linalg.norm(rows - middle, axis=1) > distance


def _count_touching(
    is_outlier: Callable[[Array], Mask], layout: Layout, points: RowPoints
) -> Array:
    """How many elements are far, and how many of those share a face with another."""
    marks = map_blocks(lambda rows: is_outlier(points.read(rows)), blocks(points.count, _BLOCK))
    far = layout.paint(np.concatenate(marks))
    touching = np.zeros_like(far)
    for axis in range(far.ndim):
        along, marked = np.moveaxis(far, axis, 0), np.moveaxis(touching, axis, 0)
        pairs = along[1:] & along[:-1]
        marked[1:] |= pairs
        marked[:-1] |= pairs
    return np.array([np.count_nonzero(far), np.count_nonzero(touching)])
