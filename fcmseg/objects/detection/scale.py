"""The typical radius of the objects in a field, and how far they are stretched along z.

Objects are sought at each level of an image pyramid. Each votes for its own radius, with the
energy that it explains: its size times the square of the contrast across its edge. Chromatin is
too small to win, and cells and clusters are too faint or too ragged. A class that
mostly falls into round objects as it is needs no search.
"""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.parallel import map_blocks
from fcmseg.objects.detection.contrast import Field, calibrate, two_levels
from fcmseg.objects.detection.detect import binned
from fcmseg.objects.detection.edges import Edges
from fcmseg.objects.detection.parameters import Parameters
from fcmseg.objects.detection.runs import Runs
from fcmseg.objects.detection.splitting import split_objects
from fcmseg.spatial.components import Components
from fcmseg.spatial.filters import gaussian

_LEVEL_RADIUS = 3.5  # Elements, at each level. It is about the least that has a shape.
_LEVELS = 6
_ENOUGH = 1 << 18  # Elements of a large 2-D level that vote. They hold thousands of objects.
_BAND = 64  # Rows.
_MATCH = 0.5  # How far the logarithm of an object's radius may be from the one sought.
_BANDWIDTH = 0.3  # Of the votes' density, over the logarithm of the radius.
_SHAPE_POWER = 6  # How strongly an edge that is not a circle's loses weight.
_MODE_TO_MEDIAN = 0.91  # Large objects have more votes.
_CELL_TO_NUCLEUS, _NUCLEAR_SHARE = 3.7, 0.15  # The least ratio of their radii, and of their votes.
_VALLEY = 0.65  # Of the lower mode. Chromatin makes a shoulder, with no valley as deep.
# A round component fills so much of the ellipse with its moments, which is at most so elongated.
_ROUND_FILL, _ROUND_ASPECT = 0.95, 2
_ROUND_LEVEL = 0.4  # Of the class's signal: about where the splitting ends an object.
_FEWEST_ROUND, _ROUND_SHARE = 4, 0.4  # Their least number, and their least share of the class.
_GRID = np.arange(0, 5.5, 0.02)  # Logarithms of radii.
_KERNEL = np.exp(-0.5 * np.square(np.append(-_GRID[:0:-1], _GRID) / _BANDWIDTH))
_PRIOR = np.exp(-0.5 * np.square(_GRID - np.log(11)))  # Weak: 4 to 30 is within a deviation.


@dataclass(frozen=True)
class Scale:
    """The typical radius, and how much of the field's variance objects of that size explain."""

    radius: float
    support: float


def estimate_scale(field: Field, steps: Array, parameters: Parameters) -> Scale:
    """Estimate the typical radius, in units of `steps`."""
    if parameters.is_class and (radius := _radius_of_round_components(field, steps)):
        return Scale(radius, 0)
    pyramid = [(field, steps)]
    while len(pyramid) < _LEVELS and (coarser := _next_level(*pyramid[-1])):
        pyramid.append(coarser)

    density = np.sum(map_blocks(lambda level: _votes(*level, parameters), pyramid), axis=0)
    if not density.any():
        return Scale(_LEVEL_RADIUS, 0)
    mode = _mode(density, parameters)
    variance = field.signal.ravel()[field.sample()].var() * field.inside.sum() * steps.prod()
    support = density[mode] * _PRIOR[mode] / (variance or 1)
    return Scale(float(_MODE_TO_MEDIAN * np.exp(_GRID[mode])), float(support))


def _radius_of_round_components(field: Field, steps: Array) -> float:
    """The weighted median among the class's round components, or 0 if those do not stand for it."""
    components = Components.of((gaussian(field.signal, 1 / steps) > _ROUND_LEVEL) & field.inside)
    objects = Runs.of(components, components.values)
    radii, lengths = objects.radii(steps), objects.axis_lengths(steps)
    is_round = (2 * radii) ** len(steps) > _ROUND_FILL * lengths.prod(axis=1)
    is_round &= (lengths[:, -1] < _ROUND_ASPECT * lengths[:, 0]) & (radii > _LEVEL_RADIUS)
    radii, size = np.sort(radii[is_round]), objects.sizes[is_round].sum()
    if len(radii) < _FEWEST_ROUND or size < _ROUND_SHARE * objects.sizes.sum():
        return 0
    weights = radii.cumsum()  # By count, debris would lead; by size, round clusters.
    return float(radii[np.searchsorted(weights, weights[-1] / 2)])


def _mode(density: Array, parameters: Parameters) -> int:
    """The highest mode or, where cytoplasm shows too, a separate mode of far smaller objects."""
    best = int((density * _PRIOR).argmax())
    if not parameters.shows_cytoplasm:
        return best
    peaks = 1 + np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:]))
    outer = density.argmax()
    for inner in peaks[_GRID[peaks] < _GRID[outer] - np.log(_CELL_TO_NUCLEUS)][::-1]:
        is_separate = density[inner:outer].min() < _VALLEY * density[inner]
        if is_separate and density[inner] > _NUCLEAR_SHARE * density[outer]:
            return int(inner)
    return best


def estimate_steps(field: Field, spacing: Array) -> Array:
    """An element's relative size along each axis, such that objects in a stack are round.

    A microscope blurs most along z, so under their true spacing nuclei are long, and would be
    split. Their mean chords tell how long, whether the spacing is known or not.
    """
    steps = spacing / spacing.min()
    if len(steps) < 3:
        return steps
    smooth = gaussian(field.signal, 1 / steps)
    mask = (smooth > np.mean(two_levels(smooth.ravel()[field.sample()]))) & field.inside
    crossings = np.array([np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(3)])
    if crossings.all():
        z = steps.argmax()
        steps[z] = crossings[z] / np.delete(crossings / steps, z).mean()
    return steps / steps.min()


def _next_level(field: Field, steps: Array) -> tuple[Field, Array] | None:
    """The next level of the pyramid, if it can hold an object. Coarse axes wait for the others."""
    shape = np.subtract(field.signal.shape, 2)
    halved = (steps < 1.5 * steps.min()) & (shape > 1)
    if not halved.any() or np.sort(shape * steps)[-2] < 4 * _LEVEL_RADIUS * steps.min():
        return None
    coarser = binned(field.signal[field.interior], field.inside[field.interior], halved)
    return (
        (replace(coarser, quantum=field.quantum), steps * (1 + halved))
        if coarser.inside.any()
        else None
    )


def _votes(field: Field, steps: Array, parameters: Parameters) -> Array:
    """The density over `_GRID` of the votes of the objects that are found at one level."""
    share, unit = 1.0, steps.min()
    if len(steps) == 2 and field.signal.size > 2 * _ENOUGH and parameters.least_contrast:
        # Bands from all over the field. Only tissue is dense enough to be thinned.
        rows = np.arange(1, len(field.signal) - 1)
        rows = rows[rows // _BAND % (field.signal.size // _ENOUGH) == 0]
        if field.inside[rows].any():
            share = np.count_nonzero(field.inside[rows]) / np.count_nonzero(field.inside)
            field = Field.of(field.signal[rows, 1:-1], field.inside[rows, 1:-1])
    radius = _LEVEL_RADIUS * unit
    detector, flattened = calibrate(field, _LEVEL_RADIUS, steps / unit, parameters)
    objects, _ = split_objects(flattened, field.inside, detector)
    edges = Edges.of(objects, flattened.smooth, steps)
    radii = objects.radii(steps)
    weights = objects.sizes * steps.prod() * np.square(edges.slopes * radius)
    weights *= edges.alignments**_SHAPE_POWER
    weights *= np.exp(-0.5 * np.square(np.log(radii / radius) / _MATCH))
    votes = np.bincount(np.searchsorted(_GRID[:-1], np.log(radii)), weights, len(_GRID))
    return np.convolve(votes, _KERNEL, "valid") / share
