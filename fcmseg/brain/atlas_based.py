"""Fit the atlas, the bias field and the tissues' signals to a head or a stripped brain."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.errors import MaskNeededError
from fcmseg.base.image import Array, Mask, Scene
from fcmseg.brain.atlas.classes import CORTEX, FLUID, INTRACRANIAL, VENTRICLES, WHITE, Level
from fcmseg.brain.parameters import LIMITS, PARAMETERS
from fcmseg.brain.preprocessing.cleaning import Cleaning, Region
from fcmseg.brain.preprocessing.coverage import blank_part, filled_part, without_ringing
from fcmseg.brain.preprocessing.intensity import background_of, without_overflow
from fcmseg.brain.quality import checks
from fcmseg.brain.registration.alignment import Location, Registration, locate_brain
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.intracranial import find_intracranial, holds_skull
from fcmseg.brain.tissues.signals import TissuePriors, estimate_signals
from fcmseg.spatial.bias import SAMPLES
from fcmseg.spatial.samples import SampleGrid, sample_grid

_TRIMMED = "the mask holds bone or scalp, which were left out"


@dataclass(frozen=True, eq=False)
class _FirstChannel:
    scene: Scene
    values: Array
    background: float  # The value of a blank voxel.
    filled: Mask  # What the fit may use.
    masked: Mask | None  # What the user's mask leaves.


def prepare_with_atlas(scene: Scene, cleaning: Cleaning) -> Brain:
    """Register the atlas, correct the channels, and find the voxels that get a label.

    Parameters
    ----------
    scene
        The scan, with any further channels, mask and excluded voxels.
    cleaning
        How to denoise it and correct its bias.

    Returns
    -------
    Brain

    Raises
    ------
    InputError
        If it shows no human brain, or none whose tissues can be told apart.
    """
    values = without_overflow(scene.image.data[..., 0])
    checks.check_not_ct(values)
    checks.check_not_probabilities(values)
    filled = filled_part(scene, values)
    first = _FirstChannel(scene, values, background_of(values), filled, None)
    brain = None
    if scene.mask is not None:
        first = replace(first, masked=filled)
        # What lies around a mask shows best where the skull is, unless it is no head's.
        with suppress(MaskNeededError):
            whole = filled_part(replace(scene, mask=None), values) | filled
            brain = _best_fit(replace(first, filled=whole), cleaning)
    brain = brain or _best_fit(first, cleaning)
    checks.check_not_windowed_ct(values, brain)
    if scene.channels or scene.image.channels > 1:
        from fcmseg.brain.channels import with_channels

        brain = with_channels(brain, scene, cleaning)
    checks.check_contrast(brain)
    return brain


def _best_fit(first: _FirstChannel, cleaning: Cleaning) -> Brain:
    spacing = first.scene.image.spacing or (1.0,) * first.values.ndim
    checks.check_depth(first.filled, spacing)
    brains, refusals = [], []
    for locations in locate_brain(
        first.values, first.filled, first.scene.exclude, spacing, first.background
    ):
        for location in locations:
            try:
                brains.append(_fit(first, location, cleaning))
            except MaskNeededError as refusal:
                refusals.append(refusal)
        if brains:
            return max(brains, key=_score)
    raise refusals[0]


def _score(brain: Brain) -> float:
    assert brain.registration
    penalty = PARAMETERS.widening_penalty * brain.registration.widening
    return float(brain.quality["atlas_fit"] - penalty)


def _fit(first: _FirstChannel, location: Location, cleaning: Cleaning) -> Brain:
    """Fit the bias field, the fine warp and the signals from a rough registration."""
    rough, crop, scene = location.registration, location.registration.crop, first.scene
    values = crop.view(first.values)
    shown = _shown(first, location, values)
    excluded = np.False_ if scene.exclude is None else crop.take(scene.exclude)
    inside = location.near & shown
    if scene.exclude is not None:
        inside &= ~excluded
    checks.check_depth(inside, crop.spacing)
    grid = sample_grid(inside, crop.spacing, SAMPLES)

    priors, weights = _tissue_priors(rough, rough.atlas.medium, grid)
    region = Region(inside, crop.spacing, grid, weights)
    scan = cleaning.apply([values], [first.background], region, priors)
    is_loose = location.is_stripped and holds_skull(
        rough, scan, priors.rough_means(scan.samples[:, 0], scan.homogeneity)
    )
    some = rough.lattice(PARAMETERS.fine_mm)
    blank = None if is_loose else location.near[some] > shown[some]
    registration, intracranial, information = find_intracranial(rough, scan, blank)
    priors, weights = _tissue_priors(registration, registration.atlas.fine, grid)
    weights = scan.homogeneity * intracranial[grid.points] * (weights > 0.5)
    signals = estimate_signals(scan.samples[:, 0], weights, priors)
    scan = replace(scan, homogeneity=weights)
    brain = Brain(crop, [first.values], scan, signals, registration, intracranial)

    quality = checks.check_fit(scene.image, brain, information)
    notes = checks.orientation_notes(scene.image, registration)
    if scene.image.unit == "mm" and not location.is_stripped and scene.mask is None:
        whole = intracranial if scene.exclude is None else intracranial | excluded & location.near
        if volume := checks.intracranial_volume(whole, shown, crop.spacing):
            quality["intracranial_volume_ml"] = volume
        else:
            notes.append("it does not cover the whole intracranial volume: volumes may be low")
    mask = None if first.masked is None else crop.take(first.masked)
    brain = replace(brain, notes=notes, quality=quality)
    return _with_outline(brain, mask, has_skull=is_loose or not location.is_stripped)


def _shown(first: _FirstChannel, location: Location, values: Array) -> Mask:
    """The voxels of the box that are not blank."""
    crop, valid = location.registration.crop, first.scene.image.valid
    filled = crop.take(first.filled)
    if first.filled is first.masked:
        return filled
    if location.is_stripped:
        shown = np.ascontiguousarray(without_ringing(values, filled, first.background))
    else:  # In a head, bone and fluid may be as dark as a blank.
        shown = ~blank_part(values, first.background)
        shown &= True if valid is None else crop.take(valid)
    return shown if first.masked is None else shown | crop.take(first.masked)


def _tissue_priors(
    registration: Registration, level: Level, grid: SampleGrid
) -> tuple[TissuePriors, Array]:
    """The priors at the samples, and their weights: nuclei and brain stem have other signals."""
    groups = [FLUID, CORTEX, WHITE[:2], VENTRICLES, INTRACRANIAL]
    priors = registration.priors(level, groups, grid)
    return TissuePriors(priors[:3], priors[3]), priors[:3].sum(axis=0) * (priors[4] > 0.5)


def _with_outline(brain: Brain, mask: Mask | None, has_skull: bool) -> Brain:
    """Choose the voxels that get a label. A mask or stripping stands unless it holds the skull."""
    assert brain.intracranial is not None
    scan, intracranial, points = brain.scan, brain.intracranial, brain.scan.region.grid.points
    given = scan.region.inside if mask is None else scan.region.inside & mask
    if (size := np.count_nonzero(given[points])) < LIMITS.mask_samples:
        raise MaskNeededError("the `mask` holds next to none of the brain")
    extra = np.count_nonzero(given[points] > intracranial[points])
    if not has_skull or (mask is not None and extra <= PARAMETERS.most_extra * size):
        return replace(brain, scan=scan.within(given))
    intracranial = intracranial if mask is None else intracranial & given
    notes = brain.notes + [_TRIMMED] * (mask is not None)
    scan = scan.within(intracranial)
    return replace(brain, scan=scan, intracranial=intracranial, has_skull=True, notes=notes)
