"""From superpixels to whole regions: the weakest borders give way until only strong ones stand."""

from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array
from fcmseg.regions.graph import Graph, squared_gaps

# A border's cost is a product of powers. These few constants were tuned on photographs.
_SIZE, _CONTRAST, _LENGTH, _GRAIN = 0.6, 1.25, 0.5, 0.25
_ROUGHNESS, _FINE_STEP, _ALIKE = 0.7, 0.3, 0.05
_SEAM_CELLS, _SEAM_LENGTH = 5, 16  # A seam's most thickness, and its outline in thicknesses.
_NOISY, _NOISE_POWER = 0.35, 1.5


def merged(
    graph: Graph, shares: Array, means: Array, axes: int, limit: float, fewest: int
) -> Array:
    """Each superpixel's region, from 0.

    `shares` has each one's memberships in the looks, and `means` its weighted features. Merging
    stops when every border costs more than `limit`, and never leaves less than `fewest` regions.
    Then seams are given to their neighbors.
    """
    total = graph.sizes.sum()
    graph = replace(
        graph,
        sizes=graph.sizes / total,
        lengths=graph.lengths / np.float32(total ** (1 - 1 / axes)),
        values=np.hstack([shares, means, _ROUGHNESS * graph.values], dtype=np.float32),
    )
    regions, is_grown = np.arange(graph.count, dtype=np.int32), False
    while len(graph.pairs):
        costs = _costs(graph, shares.shape[1], axes)
        if is_grown:
            costs[~_is_seam(graph, total, axes)[graph.pairs].any(axis=1)] = np.inf
        # Many join at once while they are small, and the last ones in strict turn.
        share = 0.4 if graph.count > 300 else 0.2 if graph.count > 40 else 0.1
        groups = graph.cheapest_groups(costs, share, np.inf if is_grown else limit)
        joined = graph.joined(groups)
        if fewest <= joined.count < graph.count:
            graph, regions = joined, groups[regions]
        elif is_grown:
            break
        else:
            is_grown = True
    return regions


def noise_allowance(graph: Graph) -> float:
    """How far noise alone raises costs: much where even the smoothest parts vary like the whole."""
    noise = np.exp(np.quantile(graph.values[:, 0], 0.2))
    return _NOISE_POWER * float(np.log1p((noise / _NOISY) ** 2))


def _is_seam(graph: Graph, cells: float, axes: int) -> Array:
    """Whether a part is a long, thin band between others, like the blend along a soft edge."""
    ends = graph.pairs.ravel()
    outlines = np.bincount(ends, graph.lengths.repeat(2), graph.count) + 1e-30
    thickness = 2 * graph.sizes / outlines
    is_long = outlines > (_SEAM_LENGTH * thickness) ** (axes - 1)
    is_between = np.bincount(ends, minlength=graph.count) > 1
    return is_long & is_between & (thickness * cells ** (1 / axes) < _SEAM_CELLS)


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
