"""The contours of connected components, along the edges of their pixels (crack following)."""

from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel
from fcmseg.spatial.components import Components


@dataclass(frozen=True, eq=False)
class Contours:
    """Polygons as in GeoJSON: each component has an outer ring, and then one for each hole.

    Attributes
    ----------
    corners
        (x, y), with (0, 0) at the top left of the first pixel. An outer ring turns from x to y.
    bounds
        Ring i is `corners[bounds[i]:bounds[i + 1]]`.
    first_rings, values
        Component i has the rings from `first_rings[i]` to `first_rings[i + 1]`, and `values[i]`.
    """

    corners: Array
    bounds: Array
    first_rings: Array
    values: Array


def find_contours(labels: Array) -> Contours:
    """Every component of a 2-D map, but for those of 0."""
    components = Components.of(np.pad(labels, 1))
    kept = components.values != 0
    numbers, width = components.labels(kept).ravel(), components.shape[1]
    # Every ring passes the left side of a run, and a component's first run is on its outer ring.
    starts = components.starts[numbers[components.starts] > 0]
    starts = starts[np.argsort(numbers[starts], kind="stable")]
    values = components.values[kept]
    del components  # A grainy photo has a run for every few pixels.
    sides = sum(np.count_nonzero(numbers[step:] != numbers[:-step]) for step in (1, width))
    places, bounds, owners = _trace(numbers, width, starts, 2 * int(sides) + len(starts))
    del numbers, starts
    corners = np.empty((len(places), 2), np.int32)
    np.divmod(places, width, out=(corners[:, 1], corners[:, 0]))
    corners -= 1
    first_rings = np.searchsorted(owners, np.arange(1, len(values) + 2))
    return Contours(corners, bounds, first_rings, values)


@kernel
def _trace(numbers: Array, width: int, starts: Array, most: int) -> tuple[Array, Array, Array]:
    """Walk with the component on the right. A corner is named by the pixel to its lower right.

    Where a component meets itself at a corner, the walk crosses over. A hole then touches the outer
    ring in a point, which is valid, whereas a ring that touches itself is not.
    """
    forward = np.array([-width, 1, width, -1])  # Up, right, down, left.
    corner_ahead = np.array([0, 1, width + 1, width])
    passed, places = np.zeros(len(numbers), np.bool_), np.empty(most, np.intp)
    bounds, owners = np.zeros(len(starts) + 1, np.intp), np.empty(len(starts), np.intp)
    rings = count = 0
    for start in starts:
        if passed[start]:
            continue
        pixel, way, component = start, 0, numbers[start]
        while way != 0 or not passed[pixel]:
            passed[pixel] |= way == 0
            left, ahead = forward[(way + 3) % 4], pixel + forward[way]
            # A straight border has a corner where the neighbor changes, so both share each edge.
            if numbers[ahead] != component or numbers[ahead + left] != numbers[pixel + left]:
                places[count] = pixel + corner_ahead[way]
                count += 1
            if numbers[ahead + left] == component:
                pixel, way = ahead + left, (way + 3) % 4
            elif numbers[ahead] == component:
                pixel = ahead
            else:
                way = (way + 1) % 4
        places[count], owners[rings] = places[bounds[rings]], component
        count, rings = count + 1, rings + 1
        bounds[rings] = count
    return places[:count], bounds[: rings + 1], owners[:rings]
