"""Choose a palette: split, fit fuzzy c-means on pooled colors, rescue details, then sharpen."""

from dataclasses import dataclass

import numpy as np

from fcmseg.engine.clusters import Clusters
from fcmseg.engine.points import RowPoints
from fcmseg.engine.solver import Schedule, solve
from fcmseg.features.distinct import tabulate
from fcmseg.image import Array
from fcmseg.palette.details import rescue_details
from fcmseg.palette.histogram import Histogram, with_channels
from fcmseg.palette.match import match_colors, nearest, squared_errors
from fcmseg.palette.spaces import Space, to_colors, to_points
from fcmseg.palette.splits import split_centers

# Soft enough to slide past the local minima of k-means. At the usual 2, centers crowd into the
# dense middle of the colors.
_M = 1.25
_FUZZY_PASSES, _HARD_PASSES, _TOL = 16, 5, 1e-3
_CELLS_PER_CENTER, _FEWEST_CELLS = 24, 600
_ALL_FLATS_FROM = 16


@dataclass(frozen=True, eq=False)
class _Cells:
    """Colors pooled on a grid: each cell is their mean, with their summed weight."""

    points: Array
    weights: Array

    def settle(self, centers: Array, free: Array, m: float, passes: int) -> Array:
        points = RowPoints.over(self.points, self.weights, clusters=len(centers))
        return solve(points, Clusters(m=m, centers=centers), Schedule(_TOL, passes, free)).centers


def fit_palette(histogram: Histogram, c: int, space: Space, held: Array) -> Array:
    """At most `c` distinct colors, dark to light, with the `held` ones among them."""
    if len(histogram.colors) <= c and len(exact := distinct_colors(held, histogram.colors)) <= c:
        return _in_order(exact)
    held = distinct_colors(held, _flats_to_hold(histogram, held, c))
    if len(held) < c:
        held = distinct_colors(held, _fit_rest(histogram, held, c, space))
    return _in_order(_fill_up(held, histogram, c, space))


def _flats_to_hold(histogram: Histogram, held: Array, c: int) -> Array:
    """All flat colors where there is room; else those that would fill an entry by their share."""
    flats = histogram.colors[histogram.flat]
    if c >= _ALL_FLATS_FROM and len(distinct_colors(held, flats)) <= c:
        return flats
    return flats[histogram.counts[histogram.flat] * (c - len(held)) > histogram.counts.sum()]


def _fit_rest(histogram: Histogram, held: Array, c: int, space: Space) -> Array:
    """Fit the entries that are not held."""
    weights = histogram.counts.copy()
    # A held color has no error, and must draw no other center towards itself.
    is_held = (histogram.colors[histogram.flat, None] == held).all(axis=2).any(axis=1)
    weights[histogram.flat[is_held]] = 1e-6
    coarse, fine = _pool(histogram.colors, to_points(histogram.colors, space), weights, c)

    start = split_centers(coarse.points, coarse.weights, c - len(held))
    centers = np.concatenate([to_points(held, space), start])
    free = np.arange(len(centers)) >= len(held)
    centers = coarse.settle(centers, free, _M, _FUZZY_PASSES)
    labels = nearest(coarse.points, centers)
    centers = rescue_details(coarse.points, coarse.weights, labels, centers, free)
    centers = fine.settle(centers, free, 1.0, _HARD_PASSES)

    palette = to_colors(centers, space)
    if histogram.channels == 4 or len(histogram.flat):
        _snap(palette, histogram, weights, nearest(to_points(histogram.colors, space), centers))
    return palette[free]


def _pool(colors: Array, points: Array, weights: Array, c: int) -> tuple[_Cells, _Cells]:
    """The coarsest grid that has enough cells for `c` centers, and the next finer one."""
    enough = max(_FEWEST_CELLS, _CELLS_PER_CENTER * c)
    coarse = fine = _Cells(points, weights)
    while len(coarse.points) > 3 * enough:
        colors, layout = tabulate((colors >> 1)[None])
        if len(colors) < enough:
            break
        cell = layout.index[0].astype(np.intp) - 1
        masses = np.bincount(cell, coarse.weights)
        sums = [np.bincount(cell, coarse.weights * axis) for axis in coarse.points.T]
        coarse, fine = _Cells((np.array(sums) / masses).T.astype(np.float32, "C"), masses), coarse
    return coarse, fine


def _snap(palette: Array, histogram: Histogram, weights: Array, labels: Array) -> None:
    """Make exact what holds most of a cluster: full opacity, or one flat color."""
    halves = np.bincount(labels, weights, len(palette)) / 2
    if histogram.channels == 4:
        opaque = np.bincount(labels, weights * (histogram.colors[:, 3] == 255), len(palette))
        palette[(opaque > halves) | ((opaque > 0) & (opaque == opaque.max())), 3] = 255
    main = histogram.flat[weights[histogram.flat] > halves[labels[histogram.flat]]]
    palette[labels[main]] = histogram.colors[main]


def _fill_up(palette: Array, histogram: Histogram, c: int, space: Space) -> Array:
    """Spend entries that rounding has merged on the colors with the most error."""
    if len(palette) == c:
        return palette
    labels = match_colors(histogram.colors, palette, space)
    losses = histogram.counts * squared_errors(histogram.colors, palette[labels])
    worst = np.argsort(-losses, kind="stable")[: 2 * c]
    return distinct_colors(palette, histogram.colors[worst])[:c]


def distinct_colors(*groups: Array) -> Array:
    """The colors of all groups, in order, each once."""
    channels = groups[-1].shape[1]
    rows = [tuple(row) for group in groups for row in with_channels(group, channels).tolist()]
    return np.array(list(dict.fromkeys(rows)), np.uint8).reshape(-1, channels)


def _in_order(palette: Array) -> Array:
    """Dark to light, with what is not opaque first: a PNG need list no opacity past that."""
    brightness = palette[:, :3].astype(int) @ [2, 7, 1]
    return palette[np.lexsort([*palette[:, :3].T, brightness, *palette[:, 3:].T])]
