"""An image as superpixels with features: all that strokes and regions need to know of it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fcmseg.base.image import Array, Image, Scene
from fcmseg.base.options import Options
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.engine.points import RowPoints
from fcmseg.features.rows import Elements, feature_rows
from fcmseg.features.space import FeatureSpace
from fcmseg.regions.graph import group_means
from fcmseg.regions.superpixels import Fineness, Superpixels, superpixels
from fcmseg.segmentation.cleaning import Extras, cleaned
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.values import choose_space, require_elements, with_bands

_ROWS, _LANES = 1 << 17, 4


@dataclass(frozen=True, eq=False)
class Parts:
    """`features` has a row for each superpixel, in `space`. `extras` are as an `Assignment`'s."""

    image: Image
    superpixels: Superpixels
    space: FeatureSpace
    features: Array
    extras: Extras


def parts_of(
    scene: Scene, options: Options, stored: ImageModel | None, fineness: Fineness
) -> Parts:
    """Cut up the scene and describe its parts, in a stored model's space or else in their own."""
    image, inside = with_bands(scene.image, options.bands), scene.inside
    require_elements(inside is None or bool(inside.any()))
    data, detailed, extras = cleaned(image, inside, options)
    seen, color_rows = replace(image, valid=inside), partial(feature_rows, data, inside, clusters=1)
    space = choose_space(seen, color_rows, options, stored)
    found, cells, labels = superpixels(image, data, inside, space, fineness)
    if options.weights.keys() == {"color"}:
        return Parts(image, found, space, found.colors, extras)

    from fcmseg.features.mixing import mixed_rows

    elements = Elements(np.ones(image.shape, bool) if inside is None else inside.copy("C"))
    space, points = mixed_rows(image, data, detailed, elements, space, options, 1)
    owners = elements.layout.gather(cells.spread(labels).reshape(image.shape))
    return Parts(image, found, space, _means(points, owners, found.graph.count), extras)


def _means(points: RowPoints, owners: Array, count: int) -> Array:
    """The mean of the points of each owner, which are numbered from 1."""
    stretches = blocks(points.count, _ROWS)

    def add_up(lane: int) -> Array:
        totals = np.zeros((count, 1 + points.dimension))
        for rows in stretches[lane::_LANES]:
            groups = owners[rows].astype(np.int32) - 1
            ones = np.ones(len(groups), np.float32)
            sizes, means = group_means(groups, count, ones, points.read(rows))
            totals[:, 0] += sizes
            totals[:, 1:] += means * sizes[:, None]
        return totals

    totals = np.sum(map_blocks(add_up, range(_LANES)), axis=0)
    return totals[:, 1:] / totals[:, :1]
