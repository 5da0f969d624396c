"""An image's elements as points to cluster, held or computed as the memory budget allows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks, memory_budget
from fcmseg.engine.points import RowPoints
from fcmseg.features.distinct import can_tabulate
from fcmseg.features.lookup import tabulate_in_budget
from fcmseg.features.space import FeatureSpace
from fcmseg.maps.layout import Layout, MaskLayout

_BLOCK = 1 << 15  # Rows whose intermediate arrays stay in cache.
_STRETCH = 1 << 12  # Elements between the counts that lead from a row to its place.


class Elements:
    """The rows of a `MaskLayout`, picked on demand so that the image is not copied."""

    def __init__(self, inside: Mask) -> None:
        self.layout = MaskLayout(inside)
        self._is_fortran = np.isfortran(inside)
        self._flat = inside.ravel("F" if self._is_fortran else "C")
        self.is_whole = self.layout.rows == inside.size
        stretches = [] if self.is_whole else blocks(inside.size, _STRETCH)
        self._before = np.cumsum([0, *(np.count_nonzero(self._flat[part]) for part in stretches)])

    def places(self, rows: slice) -> Array:
        """Where the rows lie, as flat indices in the mask's memory order."""
        start, stop, _ = rows.indices(self.layout.rows)
        if self.is_whole:
            return np.arange(start, stop)
        first = np.searchsorted(self._before, start, "right") - 1
        last, skipped = np.searchsorted(self._before, stop), self._before[first]
        inside = np.flatnonzero(self._flat[first * _STRETCH : last * _STRETCH])
        return inside[start - skipped : stop - skipped] + first * _STRETCH

    def reader(self, data: Array) -> Callable[[slice], Array]:
        """What picks rows from `data`, shaped `(*shape, channels)`."""
        flat = data.reshape(-1, data.shape[-1], order="F" if self._is_fortran else "C")
        if self.is_whole:
            return flat.__getitem__
        if flat.flags.c_contiguous:
            return lambda rows: flat.take(self.places(rows), axis=0)
        return lambda rows: _picked(flat, self.places(rows))

    def points(self, data: Array, space: FeatureSpace, clusters: int) -> RowPoints:
        return _encoded(self.reader(data), data.dtype, self.layout, space, clusters)


def _picked(flat: Array, places: Array) -> Array:
    """`take` would first copy all of an array that is not contiguous."""
    return np.stack([column[places] for column in flat.T], axis=1)


def feature_rows(
    data: Array, inside: Mask | None, space: FeatureSpace, clusters: int
) -> tuple[Layout, RowPoints]:
    """One point for each distinct value where values pack into a table, else for each element."""
    layout: Layout
    if can_tabulate(data):
        values, layout = tabulate_in_budget(data, inside)
        points, in_place = _encoded(values.__getitem__, data.dtype, layout, space, clusters), True
    else:
        elements = Elements(np.ones_like(data[..., 0], bool) if inside is None else inside)
        layout, points = elements.layout, elements.points(data, space, clusters)
        in_place = elements.is_whole and points.read(slice(2)).flags.c_contiguous
    return layout, points if in_place and space.is_as_stored else held_if_affordable(points)


def _encoded(
    pick: Callable[[slice], Array],
    dtype: np.dtype[np.generic],
    layout: Layout,
    space: FeatureSpace,
    clusters: int,
) -> RowPoints:
    def read(rows: slice) -> Array:
        values, many = pick(rows), layout.counts is None
        encode = partial(space.encode, many=many)
        if space.is_as_stored or many or len(values) <= _BLOCK:
            return encode(values)
        return np.concatenate([encode(values[part]) for part in blocks(len(values), _BLOCK)])

    none = RowPoints.over(space.encode(np.empty((0, space.channels), dtype)), clusters=clusters)
    return replace(none, count=layout.rows, read=read, weights=layout.counts)


def held_if_affordable(points: RowPoints) -> RowPoints:
    """Compute the features once where they fit in a quarter of the budget."""
    if points.count * points.dimension * points.dtype.itemsize > memory_budget() // 4:
        return points
    held = np.empty((points.count, points.dimension), points.read(slice(1)).dtype)

    def fill(rows: slice) -> None:
        held[rows] = points.read(rows)

    map_blocks(fill, blocks(points.count, _BLOCK))
    return replace(points, read=held.__getitem__)
