"""Further scans of the same head: coregistered, cleaned, and weighted by their agreement."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fcmseg.base.image import Array, Image, Scene
from fcmseg.base.parallel import map_blocks
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.preprocessing.cleaning import Cleaning, CleanScan, Region
from fcmseg.brain.preprocessing.coverage import blank_part, without_ringing
from fcmseg.brain.preprocessing.intensity import Scale, background_of, without_overflow
from fcmseg.brain.registration.coregistration import resampled
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.fractions import Fractions
from fcmseg.brain.tissues.intracranial import without_bone
from fcmseg.brain.tissues.partial_volume import partial_volumes
from fcmseg.brain.tissues.priors import priors_of
from fcmseg.brain.tissues.signals import CSF, GM, WM, Signals, TissuePriors, estimate_signals
from fcmseg.spatial.morphology import dilate


@dataclass(frozen=True, eq=False)
class _Channel:
    values: Array  # Its rows before cleaning.
    scan: CleanScan
    signals: Signals
    record: dict[str, Any]


def with_channels(brain: Brain, scene: Scene, cleaning: Cleaning) -> Brain:
    """Add the other channels to the brain that was found in the first.

    The first channel's fractions are the priors under which the others' signals and bias fields
    are estimated.
    """
    further = list(_further(scene))
    assert brain.signals
    _, fractions = partial_volumes(brain, priors_of(brain), cleaning.smoothing)
    add = partial(_channel, brain, scene.image, fractions, cleaning)
    channels = map_blocks(add, further, bytes_each=16 * brain.scan.rows.nbytes)
    records = [{"channel": number, **one.record} for number, one in enumerate(channels, 2)]
    notes = [_note(one["channel"], one["coverage"]) for one in records if one["coverage"] < 0.95]

    scan, region = brain.scan.joined([one.scan for one in channels]), brain.scan.region
    signals = [brain.signals, *(one.signals for one in channels)]
    means = np.hstack([one.means for one in signals])
    deviations = np.hstack([one.deviations for one in signals])
    stored, inside = [one.values for one in channels], region.inside
    del channels
    for rows, own in zip(scan.rows[1:], means.T[1:], strict=True) if brain.has_skull else ():
        if own[CSF] > own[GM]:  # Bone and fluid are both dark on T1, but not on T2.
            is_dark = (rows < own.min()) & (fractions[CSF] > 0.5)
            inside = without_bone(inside, region.packing.unpack(is_dark))
    redundancy, kept = _redundancy(scan, fractions), inside[region.inside]
    del fractions
    return replace(
        brain,
        scan=scan.within(inside),
        resampled=[values[kept] for values in stored],
        signals=Signals(means, deviations * np.sqrt(redundancy)),
        notes=brain.notes + notes,
        details={"registration": records},
    )


def _further(scene: Scene) -> Iterator[Image]:
    for image in (scene.image, *scene.channels):
        for index in range(image is scene.image, image.channels):
            yield replace(image, data=image.data[..., index : index + 1])


def _redundancy(scan: CleanScan, fractions: Fractions) -> Array:
    """Each channel's summed squared correlation with all in WM. The likelihood assumes none."""
    white = (_at_samples(fractions, scan.region)[WM] > 0.5) * scan.homogeneity + 1e-9
    covariance = np.cov(scan.samples.T, aweights=white) + 1e-12 * np.eye(len(scan.rows))
    variances = covariance.diagonal()
    return (np.square(covariance) / np.outer(variances, variances)).sum(axis=1)


def _at_samples(fractions: Fractions, region: Region) -> Array:
    index = region.packing.index_at(region.grid.points).astype(np.intp)
    return fractions.at(index - 1) * (index > 0)


def _note(number: int, coverage: float) -> str:
    if not coverage:
        return f"channel {number} is blank or cannot be registered to the first, and was left out"
    return f"channel {number} misses {1 - coverage:.0%} of the brain, where the others decide"


def _channel(
    brain: Brain, first: Image, fractions: Fractions, cleaning: Cleaning, image: Image
) -> _Channel:
    region, scan = brain.scan.region, without_overflow(image.data[..., 0])
    background = background_of(scan)
    if image.valid is not None:
        scan = np.where(image.valid, scan, background)
    is_empty = min(scan.shape) < 3 or scan.min() == scan.max()
    if is_empty or not (moved := resampled(brain, first, image, scan, background)):
        return _placeholder(brain.scan)
    values, record = moved
    shown = np.isfinite(values)
    values[~shown] = background
    covered = without_ringing(values, shown > blank_part(values, background), background)
    # Beside a blank, a resampled voxel is partly blank too.
    shown &= region.inside
    np.greater(covered, dilate(np.greater(shown, covered, out=shown)), out=covered)
    covered &= region.inside
    coverage = float(np.count_nonzero(covered) / region.packing.rows)
    if coverage < PARAMETERS.least_channel_coverage:
        return _placeholder(brain.scan)

    shares, is_sampled = _at_samples(fractions, region), covered[region.grid.points]
    priors = TissuePriors(shares, np.square(shares[CSF]))
    own = replace(region, inside=covered, weights=region.weights * is_sampled)
    stored = values[region.inside]
    del shown  # A fine scan peaks here.
    clean = cleaning.apply([values], [background], own, priors, scratch=values[None])
    del moved, values
    samples, weights = clean.samples[:, 0], clean.homogeneity * (brain.scan.homogeneity > 0)
    signals = estimate_signals(samples, weights, priors)
    # Thick slices and resampling blur the edges, so the residuals from the first channel's
    # fractions count as noise. Each tissue's mean residual counts again: it does not average out.
    means = signals.means[:, 0].astype(np.float32)
    expected, used = means @ shares, weights > 0
    residuals = (samples - expected)[used]
    offsets = shares[:, used] @ residuals / (shares[:, used].sum(axis=1) + 1)
    error = np.sqrt(np.mean(residuals**2) + np.mean(offsets**2))
    rows, is_covered = np.empty(region.packing.rows, np.float32), covered[region.inside]
    rows[is_covered] = clean.rows[0]
    rows[~is_covered] = means @ fractions.at(np.flatnonzero(~is_covered))
    samples = np.where(is_sampled, samples, expected)[:, None]
    clean = replace(clean, region=region, rows=rows[None], samples=samples)
    signals = replace(signals, deviations=np.maximum(signals.deviations, error))
    return _Channel(stored, clean, signals, record | {"coverage": coverage})


def _placeholder(first: CleanScan) -> _Channel:
    """A channel of zeros. It keeps its place, so that maps and models keep their shape."""
    zeros, bias = np.zeros_like(first.rows), first.biases[0]
    flat = replace(bias, coefficients=0 * bias.coefficients, slice_gains=np.ones(1, np.float32))
    scan = replace(
        first,
        rows=zeros,
        samples=np.zeros_like(first.samples),
        biases=[flat],
        scales=[Scale(0, 1, 1)],
        noise=np.ones(1),
    )
    return _Channel(zeros[0], scan, Signals(np.zeros((3, 1)), np.ones((3, 1))), {"coverage": 0.0})
