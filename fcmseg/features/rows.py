"""An image's elements as points to cluster, held or computed as the memory budget allows."""

from dataclasses import replace

import numpy as np

from fcmseg.engine.points import RowPoints
from fcmseg.features.distinct import can_tabulate, tabulate
from fcmseg.features.space import FeatureSpace
from fcmseg.image import Array, Mask
from fcmseg.maps.layout import Layout, MaskLayout
from fcmseg.parallel import blocks, map_blocks, memory_budget

_BLOCK = 1 << 15  # Rows whose intermediate arrays stay in cache.


def feature_rows(
    data: Array, inside: Mask | None, space: FeatureSpace, clusters: int
) -> tuple[Layout, RowPoints]:
    """One point for each distinct value where values pack into a table, else for each element."""
    layout: Layout
    if can_tabulate(data):
        values, layout = tabulate(data, inside)
    else:
        layout = MaskLayout(np.ones_like(data[..., 0], bool) if inside is None else inside)
        values = layout.gather(data)
    if space.name == "values":
        return layout, RowPoints.over(values, layout.counts, clusters=clusters)

    def read(rows: slice) -> Array:
        part = values[rows]
        return np.concatenate([space.encode(part[block]) for block in blocks(len(part), _BLOCK)])

    dtype = np.dtype(np.float32)
    points = RowPoints(layout.rows, space.dimension, dtype, read, layout.counts, clusters)
    return layout, held_if_affordable(points)


def held_if_affordable(points: RowPoints) -> RowPoints:
    """Compute the features once where they fit in a quarter of the budget."""
    if points.count * points.dimension * points.dtype.itemsize > memory_budget() // 4:
        return points
    held = np.empty((points.count, points.dimension), points.dtype)

    def fill(rows: slice) -> None:
        held[rows] = points.read(rows)

    map_blocks(fill, blocks(points.count, _BLOCK))
    return replace(points, read=held.__getitem__)
