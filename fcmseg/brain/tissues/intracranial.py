"""The fine warp, and the intracranial mask from the posterior of the atlas's classes."""

from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.atlas.classes import CLASSES, FINE_GROUPS, INTRACRANIAL, Level, indicator
from fcmseg.brain.atlas.likelihood import (
    BLANK,
    MISSING,
    interpolate,
    likelihood_ratios,
    mixture_table,
    tissue_information,
)
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.preprocessing.binning import bin_edges, binned
from fcmseg.brain.preprocessing.cleaning import CleanScan
from fcmseg.brain.registration.alignment import Registration
from fcmseg.brain.registration.warp import BinnedScan, fit_warp
from fcmseg.brain.tissues.signals import GM
from fcmseg.spatial.components import connected_to
from fcmseg.spatial.filters import gaussian

_BLOCK = 1 << 17


def find_intracranial(
    registration: Registration, scan: CleanScan, blank: Mask | None
) -> tuple[Registration, Mask, float]:
    """Warp the atlas closely to the corrected first channel, and classify every voxel by it.

    Parameters
    ----------
    registration
        The rough one.
    scan
        The denoised and bias-corrected scan.
    blank
        The voxels around its region that stripping has removed, if they show where the skull is.

    Returns
    -------
    registration
        The fine one.
    intracranial
        The mask.
    information
        The mutual information of the atlas's tissues and the scan, in nats.
    """
    p, level, region = PARAMETERS, registration.atlas.fine, scan.region
    bins = _binned(scan, scan.planes[0], region.inside)
    some = registration.lattice(p.fine_mm)
    small = BinnedScan(registration.axes_of(some), bins[some].copy(), p.fine_bins)
    if blank is not None:
        small.bins[blank[some]] = BLANK
    warp = fit_warp(registration.warp, level, FINE_GROUPS, small, p.fine_warp)
    registration, counts = replace(registration, warp=warp), warp.histogram(level, small)
    table, margins = _margin_table(level, counts), np.empty(bins.shape, np.float32)

    def classify(slab: slice) -> None:
        points = warp.at([registration.axes[0][slab], *registration.axes[1:]]).reshape(3, -1)
        signed, total = interpolate(level, points, bins[slab].ravel(), table)
        np.divide(signed, total + np.float32(1e-20), out=margins[slab].ravel())

    map_blocks(classify, blocks(len(bins), max(_BLOCK // bins[0].size, 1)))
    sigma = p.outline_mm / warp.scale / np.array(region.spacing)
    inside = (gaussian(margins, sigma, truncate=3) > 0) & region.inside
    return registration, inside, tissue_information(level, counts)


def holds_skull(registration: Registration, scan: CleanScan, means: Array) -> bool:
    """Whether stripping has left bone or scalp around a brain whose tissues have these signals.

    The outline shows where a mask ended, and would draw the atlas's own to it. So the atlas is
    warped to the brain alone, and what then lies outside counts by how unlike fluid it is.
    """
    p, level, some = PARAMETERS, registration.atlas.fine, registration.lattice(PARAMETERS.fine_mm)
    values, inside = scan.planes[0][some], scan.region.inside[some]
    small = BinnedScan(registration.axes_of(some), _binned(scan, values, inside), p.fine_bins)
    warp = fit_warp(registration.warp, level, FINE_GROUPS, small, p.fine_warp[:1])
    table = _margin_table(level, warp.histogram(level, small))
    margins = interpolate(level, warp.at(small.axes).reshape(3, -1), small.bins.ravel(), table)[0]
    # Darker than any tissue; like tissue or dark fluid; like bright fluid; and brighter still.
    limits = p.bone_signal * means.min(), means[GM:].max(), p.fat_signal * means.max()
    weights = np.array([1, p.doubtful_skull, 0, 1])[np.searchsorted(limits, values.ravel())]
    return bool(weights[margins < 0].sum() > p.most_skull * inside.sum())


def _binned(scan: CleanScan, values: Array, inside: Mask) -> Array:
    bins = binned(values, bin_edges(scan.samples[scan.region.weights > 0, 0], PARAMETERS.fine_bins))
    bins[~inside] = MISSING
    return bins


def _margin_table(level: Level, counts: Array) -> Array:
    """For each bin and code, the evidence for inside less that for outside, and their sum."""
    ratios = likelihood_ratios(counts, level.priors(FINE_GROUPS))
    ratios = mixture_table(ratios, indicator(FINE_GROUPS))
    gains = np.where(np.isin(CLASSES, INTRACRANIAL), np.float32(PARAMETERS.clipping_cost), -1)
    return level.mixtures @ (ratios[:, :, None] * np.column_stack([gains, np.abs(gains)]))


def without_bone(inside: Mask, is_dark: Mask) -> Mask:
    """The mask without the dark voxels that are connected to its outside."""
    return inside > connected_to(is_dark | ~inside, ~inside)
