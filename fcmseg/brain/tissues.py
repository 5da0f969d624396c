"""The three tissues of a cleaned scan: their signals, and their shares of each voxel."""

import itertools
from dataclasses import dataclass

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.base.jit import kernel
from fcmseg.brain.cavity import Cavity
from fcmseg.brain.crop import Crop
from fcmseg.brain.fractions import Priors, fit_mixtures, tissue_fractions
from fcmseg.brain.scan import CleanScan
from fcmseg.spatial.regions import grown

TISSUES = ("CSF", "GM", "WM")
# White matter meets fluid too, but that mixture looks like gray matter, and allowing it everywhere
# costs more cortex than it gains.
_TOUCHING = ((0, 1), (1, 2))
_ATLAS_WEIGHTS = (0.3, 0.55), (0.7, 2.0)  # By how far GM and WM overlap.
_PARTS_SAY, _FAINT_SAY, _EDGE_SAY = 0.2, 0.7, 0.75
_CLEAR, _UNCLEAR = 0.15, 0.3  # WM's deviation over the gap between the two most alike tissues.
_NO_GRAY, _SOME_VENTRICLE = 0.2 * 255, 0.02 * 255


@dataclass(frozen=True, eq=False)
class Tissues:
    """The rows are CSF, GM and WM, and the columns are channels."""

    peaks: Array
    deviations: Array

    def contrast(self, channel: int = 0) -> str | None:
        """The usual name for a scan in which the tissues have these signals, if there is one."""
        csf, gm, wm = self.peaks[:, channel].tolist()
        if gm < wm:
            return "t1" if csf < gm else None
        if gm == wm:
            return None
        return "flair" if csf < 0.7 * wm else "pd" if csf < 1.3 * gm else "t2"

    def overlap(self) -> float:
        """WM's deviation over its distance from GM."""
        _, gm, wm = self.peaks / self.deviations[2]
        return 1 / max(float(np.linalg.norm(gm - wm)), 1e-9)

    def doubt(self) -> float:
        """From 0 to 1, how badly the signals alone tell the tissues and their mixtures apart."""
        csf, gm, wm = self.peaks / self.deviations[2]
        # The pure tissues, and WM against the nearest mixture of the other two.
        along = np.clip((wm - csf) @ (gm - csf) / max((gm - csf) @ (gm - csf), 1e-9), 0, 1)
        gap = min(np.linalg.norm(gm - csf), np.linalg.norm(csf + along * (gm - csf) - wm))
        return float(np.interp(1 / max(float(gap), 1e-9), [_CLEAR, _UNCLEAR], [0, 1]))

    def fluid_is_faint(self, noise: Array) -> bool:
        gap = np.abs(self.peaks[0] - self.peaks[1])
        return bool(all(gap < 3.2 * self.deviations[1]) or all(gap < 1.5 * noise))


def unmix(scan: CleanScan, tissues: Tissues, priors: Priors | None, smoothing: float) -> Array:
    """Tissue fractions in the pose of the scan."""
    region = scan.region
    # Gray matter varies more than white, but its measured spread also holds mixed voxels.
    pooled = tissues.deviations[1:].mean(axis=0)
    deviations = pooled + (tissues.deviations[[1, 1, 2]] - pooled) / 3
    deviations = np.maximum(deviations, scan.noise / 2)  # Edges keep more noise than level tissue.
    used = region.inside[region.grid.points]
    pull = priors.pull(region.grid.take(priors.planes)[used].T) if priors else None
    mixtures = fit_mixtures(scan.samples[used], tissues.peaks, deviations, _TOUCHING, pull)
    return tissue_fractions(scan.planes, region.inside, region.spacing, mixtures, priors, smoothing)


def unmix_with_atlas(
    scan: CleanScan, tissues: Tissues, cavity: Cavity, given: Priors | None, smoothing: float
) -> Array:
    """The same, with the atlas for a prior as far as the signals leave doubt.

    A clear scan shows its cortex better than any atlas can. But no signal tells that the thalamus
    is gray matter, or that the rim of a ventricle is not.
    """
    doubt, inside = tissues.doubt(), scan.region.inside
    weight = doubt * float(np.interp(tissues.overlap(), *_ATLAS_WEIGHTS))
    priors = given or (Priors(cavity.priors, weight) if doubt else None)
    fractions = unmix(scan, tissues, priors, smoothing)

    _lean_on_parts(fractions, scan, tissues, cavity)
    _unmix_rim(fractions, scan, tissues, cavity)
    some = np.flatnonzero((cavity.nuclei > 0) & inside)
    overrule(fractions, some, np.outer([0, 1 / 255, 0], cavity.nuclei.ravel()[some]))
    return fractions


def _lean_on_parts(fractions: Array, scan: CleanScan, tissues: Tissues, cavity: Cavity) -> None:
    """Move toward what the atlas's parts make of the signal, where three tissues cannot explain it.

    That is mostly at the skull: there fluid mixes with bone and dura, and may look like tissue.
    """
    region, doubt, (csf, gm, _) = scan.region, tissues.doubt(), tissues.peaks[:, 0]
    within = doubt * (_FAINT_SAY if tissues.fluid_is_faint(scan.noise) else _PARTS_SAY)
    if not (doubt or csf > gm):
        return
    at_edge = max(within, 1.0 if csf > gm else doubt * _EDGE_SAY * cavity.is_outline)
    steps = np.ceil(1 / np.array(region.spacing) - 0.3).astype(int).tolist()
    edge = grown(~region.inside, steps)
    # The brain stem has a signal of its own, and so have vessels under gadolinium.
    apart = scan.planes[0] > tissues.peaks[:, 0].max() + 2.5 * tissues.deviations[2, 0]
    apart |= cavity.priors[2] - cavity.cerebral > 127
    says = np.full(edge.shape, round(255 * within), np.uint8)
    says[edge] = round(255 * at_edge)
    says[apart] = round(255 * max(within, doubt))
    says *= region.inside
    _blend(fractions.reshape(3, -1), says.ravel(), cavity.fluid.ravel(), cavity.white.ravel())


@kernel
def _blend(fractions: Array, says: Array, fluid: Array, white: Array) -> None:
    byte, one = np.float32(1 / 255), np.float32(1)
    for i in range(len(says)):
        share, csf = says[i] * byte, fluid[i] * byte
        wm = min(white[i] * byte, one - csf)
        fractions[0, i] += share * (csf - fractions[0, i])
        fractions[1, i] += share * (one - csf - wm - fractions[1, i])
        fractions[2, i] += share * (wm - fractions[2, i])


def _unmix_rim(fractions: Array, scan: CleanScan, tissues: Tissues, cavity: Cavity) -> None:
    """A voxel between a ventricle on one side and WM on the other is a mixture of those two."""
    near = (
        scan.region.inside & (cavity.ventricles > _SOME_VENTRICLE) & (cavity.priors[1] < _NO_GRAY)
    )
    rim, (csf, _, wm) = np.flatnonzero(near), fractions.reshape(3, -1)
    between = np.zeros(len(rim), np.float32)
    for step in np.outer(near.strides, (1, -1)).ravel():
        fluid, white = csf.take(rim + step, mode="clip"), wm.take(rim - step, mode="clip")
        np.maximum(between, np.minimum(fluid, white), out=between)
    sure = (4 * between - 2).clip(0, 1)
    csf, _, wm = tissues.peaks
    way = (csf - wm) / np.square(tissues.deviations[2])
    signals = scan.planes.reshape(len(way), -1)[:, rim]
    fluid = ((way @ signals - way @ wm) / (way @ (csf - wm))).clip(0, 1)
    overrule(fractions, rim, sure * np.stack([fluid, 0 * fluid, 1 - fluid]))


def overrule(fractions: Array, voxels: Array, shares: Array) -> None:
    """Give each tissue these shares of some voxels. What is left of them is divided as before."""
    rows = fractions.reshape(3, -1)
    mixed = rows[:, voxels] * (1 - shares.sum(axis=0)).clip(0) + shares
    rows[:, voxels] = mixed / mixed.sum(axis=0)


def given_priors(maps: Array, crop: Crop, scan: CleanScan, labels: Array) -> Priors:
    """The user's maps, classes last. They are refused if the samples' labels suit another order."""
    planes = np.stack([crop.take(prior) for prior in np.moveaxis(maps, -1, 0)])
    planes = np.nan_to_num(planes.astype(np.float32)).clip(0)
    sampled = scan.region.grid.take(planes)
    overlaps = np.array([sampled[labels == tissue].sum(axis=0) for tissue in range(3)])
    best = max(itertools.permutations(range(3)), key=lambda order: overlaps[order, range(3)].sum())
    if overlaps[best, range(3)].sum() > 1.02 * overlaps.trace():
        seen = ", ".join(TISSUES[tissue] for tissue in best)
        raise InputError(f"--priors must be in the order CSF, GM, WM, but these look like {seen}")
    planes *= 255 / np.maximum(planes.sum(axis=0), np.float32(1e-30))
    return Priors(np.rint(planes).astype(np.uint8), 1)
