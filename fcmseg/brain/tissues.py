"""The three tissues of a cleaned scan: their signals, names and shares of each voxel."""

from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array
from fcmseg.brain.fractions import fit_mixtures, tissue_fractions
from fcmseg.brain.names import Anatomy, check_priors, name_tissues
from fcmseg.brain.scan import CleanScan
from fcmseg.engine.fit import cluster
from fcmseg.spatial.peaks import clustering_weights, deviations_about, find_peaks, nearest

# White matter meets fluid only at the ventricles. That mixture looks like gray matter, and allowing
# it costs more cortex than it gains, even with several channels.
_TOUCHING = ((0, 1), (1, 2))


@dataclass(frozen=True, eq=False)
class Tissues:
    """The rows are CSF, GM and WM, and the columns are channels."""

    peaks: Array
    deviations: Array
    contrast: str | None  # Of the first channel.
    notes: list[str]


def find_anatomy(scan: CleanScan, seed: int) -> Anatomy:
    """Cluster the scan's samples, and move the centers to the pure tissues."""
    samples, level = scan.samples, scan.levelness
    centers = cluster(
        samples, 3, m=2, weights=clustering_weights(level), tol=1e-4, seed=seed
    ).centers
    peaks = find_peaks(samples, level, centers)
    labels = nearest(samples, peaks)
    deviations = deviations_about(samples, level, labels, peaks)
    zero_is_known = all(scale.zero_is_known for scale in scan.scales)
    return Anatomy(scan.grid, labels, level, peaks, deviations, zero_is_known)


def find_tissues(scan: CleanScan, anatomy: Anatomy, contrast: str | None) -> Tissues:
    order, contrast, notes = name_tissues(anatomy, contrast)
    peaks, deviations = anatomy.peaks[list(order)], anatomy.deviations[list(order)]
    if anatomy.look_alike(*order[:2]) or all(np.abs(peaks[0] - peaks[1]) < 1.5 * scan.noise):
        notes.append("its CSF is hard to tell from GM, so both volumes are unsure: add a --channel")
    return Tissues(peaks, deviations, contrast, notes)


def unmix(scan: CleanScan, tissues: Tissues, priors: Array | None, smoothing: float) -> Array:
    """Tissue fractions in the pose of the scan. `priors` lie on the input's grid, classes last."""
    # Gray matter varies more than white, but its measured spread also holds mixed voxels.
    pooled = tissues.deviations[1:].mean(axis=0)
    deviations = pooled + (tissues.deviations[[1, 1, 2]] - pooled) / 3
    deviations = np.maximum(deviations, scan.noise / 2)  # Edges keep more noise than level tissue.
    if priors is not None:
        priors = np.stack([scan.crop.take(prior) for prior in np.moveaxis(priors, -1, 0)])
        priors = np.nan_to_num(priors.astype(np.float32)).clip(0)
        check_priors(scan.grid.take(priors), nearest(scan.samples, tissues.peaks))
        priors /= np.maximum(priors.sum(axis=0), np.finfo(np.float32).tiny)
    mixtures = fit_mixtures(scan.samples, tissues.peaks, deviations, _TOUCHING)
    spacing = scan.crop.spacing
    return tissue_fractions(scan.planes, scan.inside, spacing, mixtures, priors, smoothing)
