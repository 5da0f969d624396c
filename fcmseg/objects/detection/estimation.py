"""The detector for an image, from a sample of it, whatever artifacts that holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.objects.detection.contrast import (
    Field,
    box_filter,
    calibrate,
    local_deviation,
    quantile,
)
from fcmseg.objects.detection.detect import binned
from fcmseg.objects.detection.parameters import Detector, Parameters
from fcmseg.objects.detection.scale import Scale, estimate_scale, estimate_steps
from fcmseg.spatial.components import Components

_POPULATION = 10  # Objects are at least so many, and so many times the artifacts.
_BESIDE_SATURATED = 4  # The same beside saturated spots.
_MOST_ARTIFACTS, _ARTIFACT_SHARE = 20, 0.05  # Their number, and their share of the field.
_HALVINGS = 14  # Of the threshold, from the brightest element down.
_ABOVE_NOISE = 1.5  # Its deviations. A lower threshold would show clumps of noise.
_LEAST_SIZE = 9  # Elements. Hot pixels and noise make smaller components.
_LEAST_BINNED = 7.5  # Pixels: the radius from which nuclei are found at half the resolution.
_MARGIN = 3  # Elements around an artifact that are left out with it.
_CORNERS = 0.1  # Of the length of a missing tile's border, at most. A curve has about 0.6.


@dataclass(frozen=True)
class Estimate:
    """`support` is that of its scale. `artifact` says what was left out, if anything."""

    detector: Detector
    support: float
    artifact: str | None = None


def estimate(
    field: Field,
    spacing: Array,
    parameters: Parameters,
    radius: float | None = None,
    refit: Callable[[Mask], Field] | None = None,
) -> Estimate:
    """Estimate the objects' size and levels.

    Parameters
    ----------
    field, spacing
        The sample, and an element's size along each of its axes.
    parameters
        The constants for this kind of signal.
    radius
        The typical radius in the unit of `spacing`, if it is known.
    refit
        For the signal of a class: gives it anew, from classes that are fitted within a mask.
    """
    parameters = parameters.for_volumes() if len(spacing) == 3 else parameters

    def fitted(field: Field) -> Estimate:
        steps = estimate_steps(field, spacing)
        if radius:
            scale = Scale(radius * steps[spacing.argmin()] / spacing.min(), 0)
        else:
            scale = estimate_scale(field, steps, parameters)
        # Against chromatin, large nuclei are blurred so much that every second pixel will do.
        is_blurred = len(steps) == 2 and parameters.least_contrast > 0
        binning = 2 if is_blurred and scale.radius > _LEAST_BINNED * steps.max() else 1
        if binning > 1:
            field = binned(field.signal[field.interior], field.inside[field.interior], [True, True])
        detector, _ = calibrate(field, scale.radius / binning, steps, parameters)
        return Estimate(replace(detector, binning=binning), scale.support)

    is_fixed = parameters.is_class and not refit
    for artifact, suspect in () if is_fixed else _suspects(field, parameters):
        kept = field.inside & ~box_filter(np.maximum, suspect, np.full(suspect.ndim, _MARGIN))
        if not kept.any():
            continue
        rest = refit(kept[field.interior]) if refit else replace(field, inside=kept)
        trial = fitted(rest)
        if trial.detector.has_edges:
            ceiling = float(rest.signal[kept].max()) + trial.detector.contrast
            return Estimate(replace(trial.detector, ceiling=ceiling), trial.support, artifact)
    return fitted(field)


def _suspects(field: Field, parameters: Parameters) -> Iterator[tuple[str, Mask]]:
    """What may have taken the place of the objects, or of their background."""
    if parameters.is_class:
        below = field.signal < 0.5
        if is_missing_tile(below):
            yield "an empty part of the field", below
    if not parameters.least_contrast:  # Absorption is bounded: nothing is darker than black.
        yield from (("a few very bright spots", spots) for spots in _bright_spots(field))


def _bright_spots(field: Field) -> Iterator[Mask]:
    """The few components above a threshold, if a quarter of it shows far more, and more area."""
    places = field.sample()
    background, noise = (
        quantile(field.signal.ravel()[places], 0.5),
        local_deviation(field, places, 1),
    )
    peak = field.signal.max(where=field.inside, initial=background)
    rise = peak - background
    earlier: list[tuple[Mask, int]] = []
    for halving in range(1, _HALVINGS):
        if rise / 2**halving < _ABOVE_NOISE * noise:
            return
        mask = (field.signal > background + rise / 2**halving) & field.inside
        count = _count(mask)
        if len(earlier) >= 2:
            spots, few = earlier[-2]
            area = np.count_nonzero(spots)
            if few > _MOST_ARTIFACTS or area > _ARTIFACT_SHARE * spots.size:
                return
            is_population = count >= _POPULATION * max(few, 1) and np.count_nonzero(mask) > 2 * area
            # What is all at the camera's limit needs less evidence to be an artifact.
            is_saturated = 2 * np.count_nonzero(field.signal[spots] == peak) > area
            if is_population or (is_saturated and count >= _BESIDE_SATURATED * max(few, 1)):
                yield spots
                return
        elif count > _MOST_ARTIFACTS and not earlier:
            return
        earlier.append((mask, count))


def _count(mask: Mask) -> int:
    components = Components.of(mask)
    return int(np.count_nonzero(components.values & (components.sizes() >= _LEAST_SIZE)))


def is_missing_tile(mask: Mask) -> bool:
    """Whether its border runs along the last two axes, and it leaves the rest in a few parts."""
    across = np.diff(mask, axis=-1)
    border = np.count_nonzero(across) + np.count_nonzero(np.diff(mask, axis=-2))
    is_straight = np.count_nonzero(np.diff(across, axis=-2)) < _CORNERS * border
    return bool(is_straight and _count(~mask) < _POPULATION)
