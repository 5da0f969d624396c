"""White-matter lesions, as outliers of the tissue model [1]_, outlined by hysteresis thresholding.

References
----------
.. [1] Van Leemput, Maes, Vandermeulen, Colchester and Suetens (2001). Automated segmentation of
       multiple sclerosis lesions by model outlier detection. IEEE Transactions on Medical Imaging
       20(8), 677-688.
"""

from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.brain.atlas.classes import AROUND, GRAY, STEM, VENTRICLES, WHITE, Groups
from fcmseg.brain.atlas.likelihood import priors_at
from fcmseg.brain.parameters import LESIONS
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.fractions import Fractions
from fcmseg.brain.tissues.signals import WM
from fcmseg.spatial.components import connected_to
from fcmseg.spatial.filters import gaussian, gaussian_radius
from fcmseg.spatial.masked import overlapping_slabs
from fcmseg.spatial.morphology import dilate
from fcmseg.spatial.tiles import bounding_box


@dataclass(frozen=True, eq=False)
class Lesions:
    rows: Array  # Among the voxels of the brain.
    shares: Array  # The fraction of each that is lesion.


def find_lesions(brain: Brain, fractions: Fractions) -> Lesions:
    """Find lesions in the first channel that is a FLAIR or, without one, in the first of all.

    Parameters
    ----------
    brain
        With the atlas registered.
    fractions
        Its tissues.

    Returns
    -------
    Lesions
    """
    assert brain.signals
    flairs = [c for c in range(len(brain.scan.rows)) if brain.signals.contrast(c) == "flair"]
    return _hyperintense(brain, flairs[0], fractions[WM] > 0.5) if flairs else _gray_patches(brain)


def count_as_white_matter(fractions: Fractions, lesions: Lesions) -> None:
    """Give WM the lesions' share of their voxels, and divide the rest as before."""
    shares = fractions.at(lesions.rows) * (1 - lesions.shares)
    shares[WM] += lesions.shares
    fractions.put(lesions.rows, shares)


def _hyperintense(brain: Brain, channel: int, white: Mask) -> Lesions:
    """Patches brighter than GM and than the WM around them, the more so near other classes."""
    assert brain.signals
    p, packing, voxel = LESIONS, brain.scan.region.packing, _voxel_size(brain)
    csf, gm, wm = brain.signals.means[:, channel].tolist()
    gray = (gm - wm) / (wm - csf)
    gain = min(max(p.usual_gray / max(gray, 1e-6), 1), p.most_gain)
    signal, gray = (brain.scan.rows[channel] - wm) * (gain / (wm - csf)), gain * gray
    background = _background(brain, signal, white)

    unit = max(gray, p.usual_gray)
    groups = [GRAY, STEM, (*VENTRICLES, "choroid plexus"), ("outer CSF", *AROUND)]
    margins = [p.gray_margin * unit, p.stem_margin * unit, p.ventricle_margin, p.surface_margin]
    coarse_margin = _priors(brain, groups, np.array([margins], np.float32))[0]
    seeds, cores = (signal > gray + p.above_gray * unit for _ in range(2))
    shares = np.empty_like(signal)
    for slab in overlapping_slabs(packing.shape, gaussian_radius(1 / voxel[0])):
        inside, rows = packing.inside[slab.core], packing.span(slab.core)
        margin = gaussian(_upsampled(brain, coarse_margin, slab.whole), 1 / voxel)
        margin = margin[slab.inner][inside]
        contrast = packing.unpack(signal, slab.whole)
        contrast -= _upsampled(brain, background, slab.whole)
        smooth = gaussian(contrast, p.smoothing_mm / voxel)[slab.inner][inside]
        seeds[rows] &= smooth > p.seed + margin
        cores[rows] &= smooth > p.core + p.core_margin * margin
        shares[rows] = contrast[slab.inner][inside] / (p.edge + p.edge_margin * margin) - 0.5
    del signal, contrast
    grown = connected_to(packing.unpack(cores), packing.unpack(seeds))
    near = np.flatnonzero(dilate(grown, (voxel < 1.5).astype(int))[packing.inside])
    return _lesions(near, shares[near])


def _background(brain: Brain, signal: Array, white: Mask) -> Array:
    """The local mean signal of normal WM, on the grid of `_priors`."""
    p, steps = LESIONS, _steps(brain)
    lattice = tuple(slice(None, None, step) for step in steps)
    signal, white = (brain.scan.region.packing.at(one[None], lattice)[0] for one in (signal, white))
    normal = white & (np.abs(signal) < p.normal_range)
    sigma = p.background_mm / _voxel_size(brain) / steps
    total, weight = (gaussian(one, sigma, truncate=3) for one in (signal * normal, normal))
    return total / (weight + np.float32(0.02))


def _gray_patches(brain: Brain) -> Lesions:
    """Thick patches that look like GM deep in the cerebral WM. Thin ones may be cortex."""
    assert brain.signals
    p, packing = LESIONS, brain.scan.region.packing
    (csf, gm, wm), deviation = brain.signals.means[:, 0], brain.signals.deviations[WM, 0]
    unit = float(np.copysign(max(p.toward_gray * abs(gm - wm), 3 * deviation), gm - wm))
    signal = brain.scan.rows[0] - np.float32(wm)
    signal /= unit
    is_fluid = signal > max(0.7 * (csf - wm) / unit, 2)
    gray, white = _priors(brain, [GRAY, WHITE[:1]], np.eye(2, dtype=np.float32))
    deep = packing.unpack(signal > 1)
    deep &= _upsampled(brain, (gray < 0.02) & (white > 0.9))
    seeds = _thick_parts(deep, packing.unpack(is_fluid), p.thickness_mm / _voxel_size(brain))
    if not seeds.any():
        return Lesions(np.empty(0, np.intp), np.empty(0, np.float32))
    allowed = packing.unpack((signal > 0.7) > is_fluid)
    allowed &= _upsampled(brain, (gray < 0.2) & (white > 0.5))
    rows = np.flatnonzero(connected_to(allowed, seeds)[packing.inside])
    return _lesions(rows, (signal[rows] - 0.7) / 0.4)


def _thick_parts(mask: Mask, fluid: Mask, sigma: Array) -> Mask:
    """Wear the mask down to what survives a blur, without the voxels beside fluid."""
    if mask.any():
        box = bounding_box(mask)
        apart = mask[box] > dilate(fluid[box])
        mask[box] = gaussian(apart, sigma, mode="constant", truncate=3) > 0.6
    return mask


def _lesions(rows: Array, shares: Array) -> Lesions:
    return Lesions(rows[shares > 0], shares[shares > 0].clip(max=1))


def _voxel_size(brain: Brain) -> Array:
    assert brain.registration
    return np.multiply(brain.crop.spacing, brain.registration.warp.scale)


def _priors(brain: Brain, groups: Groups, weights: Array) -> Array:
    """Weighted sums of the groups' priors in the box, read at about 2 mm for speed."""
    assert brain.registration
    registration = brain.registration
    level, steps = registration.atlas.fine, _steps(brain)
    spans = zip(registration.axes, steps, brain.crop.spacing, strict=True)
    points = registration.warp.at([axis[::n] + (n - 1) * mm / 2 for axis, n, mm in spans])
    return priors_at(level, points, level.priors(groups) @ weights.T)


def _steps(brain: Brain) -> Array:
    return np.rint(2 / _voxel_size(brain)).clip(1).astype(int)


def _upsampled(brain: Brain, coarse: Array, planes: slice = slice(None)) -> Array:
    """From the grid of `_priors` to some planes of the box."""
    x, y, z = (
        np.arange(n) // step for n, step in zip(brain.crop.shape, _steps(brain), strict=True)
    )
    x = x[planes]
    return coarse[x[0] : x[-1] + 1].take(z, 2).take(y, 1).take(x - x[0], 0)
