"""From superpixels to whole regions: the weakest borders give way until only strong ones stand."""

from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array
from fcmseg.regions.graph import Graph, squared_gaps

# A border's cost is a product of powers. These few constants were tuned on photographs.
_SIZE, _CONTRAST, _LENGTH, _GRAIN = 0.6, 1.25, 0.5, 0.25
_ROUGHNESS, _FINE_STEP, _ALIKE = 0.7, 0.3, 0.05
_SEAM = 2.5  # Cells.


def merged(
    graph: Graph, shares: Array, means: Array, axes: int, limit: float, fewest: int
) -> Array:
    """Each superpixel's region, from 0.

    `shares` has each one's memberships in the looks, and `means` its weighted features. Merging
    stops when every border costs more than `limit`, or at `fewest` regions.
    """
    total = graph.sizes.sum()
    graph = replace(
        graph,
        sizes=graph.sizes / total,
        lengths=graph.lengths / np.float32(total ** (1 - 1 / axes)),
        values=np.hstack([shares, means, _ROUGHNESS * graph.values], dtype=np.float32),
    )
    regions = np.arange(graph.count, dtype=np.int32)
    while graph.count > fewest and len(graph.pairs):
        costs = _costs(graph, shares.shape[1], axes)
        if costs.min() > limit:
            costs = np.where(
                _is_seam(graph, total, axes)[graph.pairs].any(axis=1), costs - 100, np.inf
            )
        if costs.min() > limit:
            break
        # Many join at once while they are small, and the last ones in strict turn.
        share = 0.4 if graph.count > 300 else 0.2 if graph.count > 40 else 0.1
        groups = graph.cheapest_groups(costs, share, limit)
        if groups.max() + 1 < fewest:
            groups = graph.cheapest_groups(np.where(costs.argsort().argsort(), np.inf, 0), 0)
        graph, regions = graph.joined(groups), groups[regions]
    return regions


def _is_seam(graph: Graph, cells: float, axes: int) -> Array:
    """Whether a part is as thin as the blend of two colors along a soft edge."""
    outlines = np.bincount(graph.pairs.ravel(), graph.lengths.repeat(2), graph.count)
    return 2 * graph.sizes * cells ** (1 / axes) < _SEAM * outlines


def _costs(graph: Graph, looks: int, axes: int) -> Array:
    """The logarithm of each border's cost.

    It is high between large parts that look unlike, and where the border is short and sharp
    compared with what lies within them.
    """
    described = graph.values.copy()
    described[:, :looks] = np.sqrt(described[:, :looks].clip(0))  # Hellinger's distance.
    sizes, grain = graph.sizes[graph.pairs.T], graph.values[:, -1][graph.pairs.T]
    size = np.log(sizes[0] * sizes[1] / (sizes[0] + sizes[1]))
    step = _FINE_STEP * graph.contrasts[:, 0] + graph.contrasts[:, 1]
    return (
        np.log(squared_gaps(described, graph.pairs) + _ALIKE)
        + _SIZE * size
        + _CONTRAST * np.log(step + 0.005)
        - _LENGTH * (np.log(graph.lengths) - size * (1 - 1 / axes))
        - _GRAIN / _ROUGHNESS * np.minimum(*grain)
    )
