"""From a signal to its level: 0 on the background, and about 1 on a typical object.

The signal is blurred and its opening is taken off, which is the white top-hat transform. Fuzzy
c-means with two classes then gives the levels of the background and of the objects.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.errors import remarks
from fcmseg.base.image import Array, Mask
from fcmseg.engine.fit import cluster
from fcmseg.objects.detection.parameters import Detector, Parameters
from fcmseg.spatial.components import strides_of
from fcmseg.spatial.filters import gaussian

_SAMPLE = 16_384  # Elements.
_NOISE_LEFT = 0.05  # Of the contrast, after the blur.
_SIGMAS = 0.6, 2.5  # Elements: the least and most against noise. The least keeps an edge in place.
_FULL_TEXTURE = 0.15  # Of the contrast. From here on, objects get all of `Parameters.blur`.
# An edge's slope over the field's lower quartile, by dimension. Noise has 2.1 and 1.7.
_STEEP = {2: 2.8, 3: 2.3}
_MASK_MARGIN = 4  # Elements.
_COHERENT = 0.45  # How alike neighbors are in class: 0 in white noise, 0.5 for squares of 2 by 2.
_RAGGED = 0.15  # The share of a class's edges that belong to lone elements.
# Without edges, a contrast of 1 is this many deviations of the field, or steps of rounding.
_DEVIATIONS, _ROUNDING_STEPS = 22, 8


@dataclass(frozen=True, eq=False)
class Field:
    """A 2-D or 3-D signal with a border of one element, which is outside and repeats the signal.

    `quantum` is the signal's step from one stored integer to the next, or 0.
    """

    signal: Array
    inside: Mask
    quantum: float = 0

    @classmethod
    def of(cls, signal: Array, inside: Mask | None, quantum: float = 0) -> "Field":
        inside = np.ones(signal.shape, bool) if inside is None else np.ascontiguousarray(inside)
        signal = np.ascontiguousarray(signal, np.float32)
        return cls(np.pad(signal, 1, "edge"), np.pad(inside, 1), quantum)

    @property
    def interior(self) -> tuple[slice, ...]:
        return (slice(1, -1),) * self.signal.ndim

    def sample(self) -> Array:
        """Flat indices of some elements inside."""
        return sample_of(self.inside)


@dataclass(frozen=True, eq=False)
class Flattened:
    """A field's `signal`, that blurred as `smooth`, its `background`, and `smooth` as a `level`."""

    signal: Array
    smooth: Array
    background: Array
    level: Array


def flatten(field: Field, detector: Detector) -> Flattened:
    """The field's levels. Each depends on the elements within about three radii."""
    signal = field.signal
    if not field.inside[field.interior].all():
        inside = np.pad(field.inside[field.interior], 1, "edge")
        signal = np.where(inside, signal, np.float32(detector.fill))
    if detector.ceiling < np.inf:
        signal = np.minimum(signal, np.float32(detector.ceiling))
    smooth = gaussian(signal, detector.sigma / detector.steps, truncate=3)
    background = _background(smooth, detector)
    return _leveled(Flattened(signal, smooth, background, smooth - background), detector)


def calibrate(
    field: Field, radius: float, steps: Array, parameters: Parameters
) -> tuple[Detector, Flattened]:
    """Estimate the blur and the levels for objects of this radius, and apply them to the field.

    Clustering finds classes even in an empty field, by cutting its noise or shading in two. Such
    a class has no edges, and contrast is then measured against the spread of the field instead.
    """
    places, flat = field.sample(), field.signal.ravel()
    stride = strides_of(field.signal.shape)[::-1][steps[::-1].argmin()]
    values, noise = flat[places], local_deviation(field, places, stride)
    low, high = (0.0, 1.0) if parameters.is_class else two_levels(values)
    contrast = max(high - low, 1e-30)
    lag = stride * max(round(radius / 3), 1)
    texture = local_deviation(field, places, lag, (low + high) / 2) / contrast
    against_noise = (noise / contrast / _NOISE_LEFT) ** (2 / len(steps)) / math.sqrt(12)
    against_texture = parameters.blur * radius * min(texture / _FULL_TEXTURE, 1)
    detector = Detector(
        parameters=parameters,
        steps=steps,
        radius=radius,
        sigma=max(float(np.clip(against_noise, *_SIGMAS)), against_texture),
        fill=low,
    )

    flattened = flatten(field, detector)
    values = flattened.level.ravel()[places]
    if parameters.is_class:
        rest = values[values < 0.5]
        low, contrast = max(quantile(rest, 0.5), 0) if len(rest) else 0, 1
    else:
        low, high = two_levels(values)
        contrast = high - low
    is_coarse = contrast < 2 * field.quantum
    # Dense tissue may have steep slopes everywhere, but no noise absorbs as much as a stain.
    has_edges = 0 < parameters.least_contrast < contrast or _has_edges(
        field, flattened, low + contrast / 2, stride, steps, is_coarse
    )
    if not has_edges:
        low, upper = quantile(values, 0.5), quantile(values, 0.84)
        # Where most elements are equal, the spread hides how far the others stray.
        least = contrast * (_ROUNDING_STEPS if is_coarse or not noise else 1)
        contrast = max(_DEVIATIONS * (upper - low), least)
    fill = quantile(flattened.background.ravel()[places], 0.1)
    contrast = max(contrast, parameters.least_contrast) or 1
    detector = replace(detector, fill=fill, offset=low, contrast=contrast, has_edges=has_edges)
    return detector, _leveled(flattened, detector)


def two_levels(values: Array) -> tuple[float, float]:
    """The centers of two fuzzy classes, started from the bulk and from the highest values."""
    start = np.quantile(values, (0.3, 0.999))
    if start[0] == start[1]:
        return float(start[0]), float(values.max())
    with remarks():
        centers = cluster(values, init=start[:, None], m=2, tol=1e-3, threads=1).centers
    return float(centers.min()), float(centers.max())


def quantile(values: Array, share: float) -> float:
    """As `np.quantile`, whose selection is several times slower than a sort on so few values."""
    ordered, (below, part) = np.sort(values), divmod(share * (len(values) - 1), 1)
    return float(np.interp(part, (0, 1), ordered.take([int(below), int(below) + 1], mode="clip")))


def sample_of(mask: Mask) -> Array:
    """Flat indices of some of the mask's elements."""
    flat = mask.ravel()
    # A step that shares no factor with the size does not keep to some columns.
    step = max(int(np.count_nonzero(flat)) // _SAMPLE, 1)
    while math.gcd(step, flat.size) > 1:
        step += 1
    return np.flatnonzero(flat[::step]) * step if flat[::step].any() else np.flatnonzero(flat)


def gradients(values: Array, places: Array, steps: Array) -> Array:
    """Central differences at flat indices off the border, shaped (axes, places)."""
    flat, strides = values.ravel(), strides_of(values.shape)[:, None]
    return (flat[places + strides] - flat[places - strides]) / (2 * steps[:, None])


def _leveled(flattened: Flattened, detector: Detector) -> Flattened:
    np.subtract(flattened.level, np.float32(detector.offset), out=flattened.level)
    np.multiply(flattened.level, np.float32(1 / detector.contrast), out=flattened.level)
    return flattened


def local_deviation(field: Field, places: Array, lag: int, above: float = -np.inf) -> float:
    """A robust standard deviation, from pairs of elements `lag` apart that are both `above`."""
    flat, others = field.signal.ravel(), (places + lag) % field.signal.size
    kept = field.inside.ravel()[others] & (np.minimum(flat[places], flat[others]) > above)
    differences = np.abs(flat[places] - flat[others])[kept]
    return quantile(differences, 0.5) / 0.954 if len(differences) else 0.0


def _background(smooth: Array, detector: Detector) -> Array:
    """The opening by a box, taken on a coarse grid."""
    strides, parameters = detector.strides, detector.parameters
    reach = np.rint(parameters.opening * detector.radius / detector.steps / strides).astype(int)
    coarse = np.ascontiguousarray(smooth[*(slice(None, None, stride) for stride in strides)])
    opened = box_filter(np.maximum, box_filter(np.minimum, coarse, reach), reach)
    if parameters.is_class:  # What belongs to the class is no background, however wide it is.
        opened *= box_filter(np.maximum, opened, np.full(len(reach), 2)) < 0.5
    for axis in reversed(range(smooth.ndim)):
        nearest = (np.arange(smooth.shape[axis]) + strides[axis] // 2) // strides[axis]
        opened = opened.take(nearest, axis, mode="clip")
    return gaussian(opened, 0.6 * (strides - 1), truncate=2)


def box_filter(extreme: np.ufunc, values: Array, reach: Array) -> Array:
    """The minimum or maximum within `reach` along each axis, in steps that double."""
    for axis, wanted in enumerate(reach):
        done = 0
        while done < wanted:
            step = min(done + 1, wanted - done)
            before, values = values.swapaxes(axis, 0), values.copy()
            after = values.swapaxes(axis, 0)
            extreme(after[step:], before[:-step], out=after[step:])
            extreme(after[:-step], before[step:], out=after[:-step])
            done += step
    return values


def _has_edges(
    field: Field, flattened: Flattened, threshold: float, stride: int, steps: Array, is_coarse: bool
) -> bool:
    """Whether what lies above the threshold is coherent, and has steeper edges than noise has."""
    members = ((flattened.signal - flattened.background > threshold) & field.inside).ravel()
    count, pairs = np.count_nonzero(members), np.count_nonzero(members[stride:] & members[:-stride])
    chance = count / members.size
    if pairs <= count * (chance + _COHERENT * (1 - chance)):
        return False
    if is_coarse:  # Rounding draws sharp but ragged edges through shading.
        changes = members[stride:] != members[:-stride]
        if np.count_nonzero(changes[stride:] & changes[:-stride]) > _RAGGED * changes.sum():
            return False
    members, edge = flattened.level.ravel() > threshold, np.zeros(members.size, bool)
    for step in strides_of(field.signal.shape):
        edge[step:] |= members[step:] != members[:-step]
    clear = field.inside
    if not clear[field.interior].all():  # The mask's own border is no edge.
        clear = box_filter(np.minimum, clear, np.full(len(steps), _MASK_MARGIN))
    at_edges, anywhere = (
        np.linalg.norm(gradients(flattened.smooth, places, steps), axis=0)
        for places in (sample_of(edge & clear.ravel()), field.sample())
    )
    least = _STEEP[len(steps)] * quantile(anywhere, 0.25)
    return len(at_edges) > 0 and bool(at_edges.mean() > least)
