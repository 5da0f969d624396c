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
from fcmseg.brain.registration.warp import BinnedScan, Warp, fit_warp
from fcmseg.brain.tissues.signals import GM
from fcmseg.spatial.components import connected_to
from fcmseg.spatial.filters import gaussian, gaussian_radius
from fcmseg.spatial.masked import overlapping_slabs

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
        On the fine warp's lattice, what stripping has removed, if that shows where the skull is.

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
    bins = _binned(scan)
    small = _subsampled(registration, bins)
    if blank is not None:
        small.bins[blank] = BLANK
    warp = fit_warp(registration.warp, level, FINE_GROUPS, small, p.fine_warp)
    registration, counts = replace(registration, warp=warp), warp.histogram(level, small)
    table, inside = _margin_table(level, counts), region.inside.copy()
    sigma = p.outline_mm / warp.scale / np.array(region.spacing)
    for slab in overlapping_slabs(bins.shape, gaussian_radius(sigma[0], 3)):
        axes = registration.axes_of([slab.whole, slice(None), slice(None)])
        margins = _margins(warp, level, table, BinnedScan(axes, bins[slab.whole], p.fine_bins))
        inside[slab.core] &= gaussian(margins, sigma, truncate=3)[slab.inner] > 0
    return registration, inside, tissue_information(level, counts)


def holds_skull(registration: Registration, scan: CleanScan, means: Array) -> bool:
    """Whether stripping has left bone or scalp around a brain whose tissues have these signals.

    The outline shows where a mask ended, and would draw the atlas's own to it. So the atlas is
    warped to the brain alone, and what then lies outside counts by how unlike fluid it is.
    """
    p, level = PARAMETERS, registration.atlas.fine
    small = _subsampled(registration, _binned(scan))
    warp = fit_warp(registration.warp, level, FINE_GROUPS, small, p.fine_warp[:1])
    margins = _margins(warp, level, _margin_table(level, warp.histogram(level, small)), small)
    values = scan.region.packing.at(scan.rows, registration.lattice(p.fine_mm))[0][margins < 0]
    # Darker than any tissue; like tissue or dark fluid; like bright fluid; and brighter still.
    limits = p.bone_signal * means.min(), means[GM:].max(), p.fat_signal * means.max()
    weights = np.array([1, p.doubtful_skull, 0, 1])[np.searchsorted(limits, values)]
    return bool(weights.sum() > p.most_skull * np.count_nonzero(small.bins != MISSING))


def _binned(scan: CleanScan) -> Array:
    edges = bin_edges(scan.samples[scan.region.weights > 0, 0], PARAMETERS.fine_bins)
    bins = np.full(scan.region.inside.shape, MISSING, np.uint8)
    bins[scan.region.inside] = binned(scan.rows[0], edges)
    return bins


def _subsampled(registration: Registration, bins: Array) -> BinnedScan:
    some = registration.lattice(PARAMETERS.fine_mm)
    return BinnedScan(registration.axes_of(some), bins[some].copy(), PARAMETERS.fine_bins)


def _margins(warp: Warp, level: Level, table: Array, scan: BinnedScan) -> Array:
    """The posterior of inside less that of outside, at each point."""
    margins = np.empty(scan.bins.shape, np.float32)

    def classify(planes: slice) -> None:
        points = warp.at([scan.axes[0][planes], *scan.axes[1:]]).reshape(3, -1)
        signed, total = interpolate(level, points, scan.bins[planes].ravel(), table)
        np.divide(signed, total + np.float32(1e-20), out=margins[planes].ravel())

    map_blocks(classify, blocks(len(margins), max(_BLOCK // margins[0].size, 1)))
    return margins


def _margin_table(level: Level, counts: Array) -> Array:
    """For each bin and code, the evidence for inside less that for outside, and their sum."""
    ratios = likelihood_ratios(counts, level.priors(FINE_GROUPS))
    ratios = mixture_table(ratios, indicator(FINE_GROUPS))
    gains = np.where(np.isin(CLASSES, INTRACRANIAL), np.float32(PARAMETERS.clipping_cost), -1)
    return level.mixtures @ (ratios[:, :, None] * np.column_stack([gains, np.abs(gains)]))


def without_bone(inside: Mask, is_dark: Mask) -> Mask:
    """The mask without the dark voxels that are connected to its outside."""
    return inside > connected_to(is_dark | ~inside, ~inside)
