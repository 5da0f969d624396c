"""The points of a volume that is never in memory as a whole, for the usual fit."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.base.settings.options import Options
from fcmseg.chunked.statistics import Statistics
from fcmseg.chunked.tasks import Record, reporting
from fcmseg.chunked.thumbnail import Thumbnail
from fcmseg.chunked.volume import Tile, Volume, has_points
from fcmseg.engine.points import Block, Points, RowPoints
from fcmseg.features.rows import Elements, feature_rows
from fcmseg.features.space import FeatureSpace
from fcmseg.load import load_image
from fcmseg.maps.layout import Layout, TableLayout
from fcmseg.objects.parts import Part
from fcmseg.objects.tiles import Finder
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.resolving import classes_wanted
from fcmseg.segmentation.values import choose_space, classify, require_elements

_HELD_BYTES = 1 << 27


@dataclass(frozen=True, eq=False)
class Assigner:
    """Applies a fitted model to any part of a volume."""

    model: ImageModel
    space: FeatureSpace
    margin: float

    @classmethod
    def of(cls, assignment: Assignment, space: FeatureSpace) -> "Assigner":
        """`space` is the model's, in the units of this volume."""
        return cls(replace(assignment.model, history=()), space, assignment.margin)

    def __call__(self, tile: Tile) -> Assignment:
        scene = tile.scene
        layout, points = feature_rows(scene.image.data, scene.inside, self.space, self.model.c)
        return Assignment(
            image=scene.image,
            layout=layout,
            points=points,
            model=self.model,
            centers=self.space.decode(self.model.centers),
            margin=self.margin,
        )


@dataclass(frozen=True, eq=False)
class TiledObjects:
    """`find` gives the assignment of a tile's core together with its objects."""

    finder: Finder
    find: Callable[[Tile], tuple[Assignment, list[Part]]]


@dataclass(frozen=True, eq=False)
class Fit:
    """A volume and its model.

    Attributes
    ----------
    assignment
        Has the image's stand-in and the points of the fit, but paints no map.
    assign
        Gives the assignment of a tile's core.
    digest
        A fingerprint of whatever is no file.
    lacks_totals
        Whether the points are streamed or only a sample, so that totals take a pass of their own.
    done
        The share of the work that the fit stands for.
    objects
        The way to them, if they were asked for.
    """

    volume: Volume
    assignment: Assignment
    assign: Callable[[Tile], Assignment]
    thumbnail: Thumbnail
    digest: str
    lacks_totals: bool
    done: float
    objects: TiledObjects | None = None


@dataclass(eq=False)
class VolumePoints(Points):
    """Points that each pass reads anew, tile by tile."""

    count: int
    dimension: int
    dtype: np.dtype[Any]
    volume: Volume
    space: FeatureSpace
    clusters: int

    def reduce(
        self,
        function: Callable[[Block], Record],
        combine: Callable[[Record, Record], Record] = operator.add,
    ) -> Record:
        shape, space, clusters = self.volume.image.shape, self.space, self.clusters

        def of_tile(tile: Tile) -> list[Record]:
            if not has_points(tile.scene):
                return []
            data, inside = tile.scene.image.data, tile.scene.inside
            elements = Elements(np.ones(data.shape[:-1], bool) if inside is None else inside)
            points = elements.points(data, space, clusters)
            # A block's start seeds its share of a sample, so it must differ from tile to tile.
            offset = int(np.ravel_multi_index([cut.start for cut in tile.region], shape))
            return [
                points.reduce(lambda one: function(one._replace(start=one.start + offset)), combine)
            ]

        return self.volume.fold(of_tile, partial(_either_or_both, combine))[0]


def _either_or_both(combine: Callable[[Any, Any], Any], first: list[Any], second: list[Any]) -> Any:
    return [reduce(combine, both)] if (both := first + second) else []


def fit_volume(volume: Volume, options: Options, stored: ImageModel | None) -> Fit:
    """Fit a model, unless one is given. `options` must be resolved."""
    with reporting("reading", 0.0, 0.15):
        statistics = volume.fold(Statistics.of, operator.add)
    require_elements(statistics.count > 0)
    ranged = with_range(volume.image, statistics.extremes)
    image = replace(volume.image, value_range=ranged.value_range)
    color_rows = partial(_rows, volume, statistics, clusters=classes_wanted(options))
    with reporting("clustering", 0.15, 0.3):
        space = choose_space(ranged, color_rows, options, stored)
        over_tiles = partial(_over_tiles, volume, space, classes_wanted(options))
        assignment = classify(image, *color_rows(space), space, options, stored, over_tiles)
    thumbnail = Thumbnail.of(image, statistics.corners, statistics.first)
    is_streamed = isinstance(assignment.points, VolumePoints)
    assign = Assigner.of(assignment, space)
    return Fit(
        volume, assignment, assign, thumbnail, statistics.digest, lacks_totals=is_streamed, done=0.3
    )


def is_held(image: Image) -> bool:
    """Whether it is small enough to be read once and held for the fit."""
    return image.data.nbytes <= _HELD_BYTES


def _over_tiles(
    volume: Volume, space: FeatureSpace, clusters: int, count: Callable[[Layout, RowPoints], Array]
) -> Array:
    def of_tile(tile: Tile) -> Any:
        if not has_points(tile.scene):
            return 0
        return count(*feature_rows(tile.scene.image.data, tile.scene.inside, space, clusters))

    return volume.fold(of_tile, operator.add)


def _rows(
    volume: Volume, statistics: Statistics, space: FeatureSpace, clusters: int
) -> tuple[Layout, RowPoints]:
    if statistics.table is not None:
        values, counts = statistics.table
        layout, points = feature_rows(values, None, space, clusters)
        return TableLayout(layout.index_at(...), counts), replace(points, weights=counts)
    if is_held(volume.image):
        scene = volume.whole()
        return feature_rows(scene.image.data, scene.inside, space, clusters)
    layout, two = feature_rows(
        with_range(volume.image, statistics.extremes).data, None, space, clusters
    )
    streamed = VolumePoints(statistics.count, two.dimension, two.dtype, volume, space, clusters)
    return layout, cast(RowPoints, streamed)  # Only maps read rows, and they go tile by tile.


def with_range(image: Image, extremes: Array) -> Image:
    """An image of two elements that spans the volume's values, and so has its range."""
    data = np.repeat(extremes[None, :, None], image.channels, axis=-1)
    if image.kind == "picture":
        return load_image(data[..., 0] if image.channels == 1 else data)
    return replace(image, data=data)
