"""The signals of pure CSF, GM and WM: started by the atlas, and refined by mode seeking."""

from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.spatial.modes import MEAN_TO_SIGMA, mean_shift, robust_deviations

TISSUES = ("CSF", "GM", "WM")
CSF, GM, WM = range(3)


@dataclass(frozen=True, eq=False)
class Signals:
    """The rows are CSF, GM and WM, and the columns are channels."""

    means: Array
    deviations: Array

    def contrast(self, channel: int = 0) -> str | None:
        """The usual name of a scan in which the tissues have these signals, if there is one."""
        csf, gm, wm = self.means[:, channel].tolist()
        if csf == gm == wm:
            return None
        if gm < 0.97 * wm:  # A FLAIR's GM may be no brighter than its WM.
            return "t1" if csf < gm else None
        return "flair" if csf < 0.7 * wm else "pd" if csf < 1.3 * gm else "t2"

    def gm_wm_contrast(self) -> Array:
        """The difference of GM and WM over their mean, in each channel."""
        _, gm, wm = self.means
        return 2 * np.abs(wm - gm) / (np.abs(wm + gm) + 1e-30)

    def overlap(self) -> float:
        """WM's deviation over the least distance between tissues, or WM and a CSF/GM mixture."""
        csf, gm, wm = self.means / self.deviations[WM]
        along = np.clip((wm - csf) @ (gm - csf) / max((gm - csf) @ (gm - csf), 1e-9), 0, 1)
        gap = min(np.linalg.norm(gm - csf), np.linalg.norm(csf + along * (gm - csf) - wm))
        return 1 / max(float(gap), 1e-9)

    def csf_resembles_gm(self, noise: Array) -> bool:
        gap = np.abs(self.means[CSF] - self.means[GM])
        return bool(all(gap < 3.2 * self.deviations[GM]) or all(gap < 1.5 * noise))


@dataclass(frozen=True, eq=False)
class TissuePriors:
    """The prior of each tissue at each sample. It classifies the samples for the bias field."""

    tissues: Array  # (3, samples)
    ventricles: Array  # Their part of CSF's prior.
    stiffnesses: tuple[float, ...] = PARAMETERS.bias_stiffnesses

    def rough_means(self, values: Array, weights: Array) -> Array:
        """The three tissues' signals in one channel, from fewer samples and steps."""
        some = slice(None, None, 1 + len(values) // 10_000)
        priors = TissuePriors(self.tissues[:, some], self.ventricles[some])
        return estimate_signals(values[some], weights[some], priors, steps=6).means[:, 0]

    def memberships(self, values: Array, weights: Array) -> Array:
        """Fuzzy memberships at m = 2, weighted by the priors, shaped `(samples, 3)`."""
        means = self.rough_means(values[:, 0], weights).astype(np.float32)[:, None]
        odds = (self.tissues + np.float32(2 * PARAMETERS.prior_floor)) ** 0.25
        odds /= np.square(values[:, 0] - means) + np.float32(1e-9)
        return (odds / odds.sum(axis=0)).T


def estimate_signals(
    values: Array, weights: Array, priors: TissuePriors, steps: int = 12
) -> Signals:
    """Find the mode and the deviation of each tissue's intensities in one channel.

    Parameters
    ----------
    values, weights
        The samples, and how homogeneous the scan is around each.
    priors
        They start the classes, and so name them.
    steps
        How often the samples are classified and the modes shifted.

    Returns
    -------
    Signals
    """
    weights = weights.astype(np.float32)
    means, deviations, purity = _initial_signals(values, weights, priors)
    least = _least_deviation(means)
    for _ in range(steps):
        posteriors = _posteriors(values, priors.tissues, means, deviations)
        own = weights * np.square(posteriors)
        own[CSF] *= purity
        totals = own.sum(axis=1) + 1e-12
        spreads = MEAN_TO_SIGMA * (own * np.abs(values - means[:, None])).sum(axis=1) / totals
        deviations = np.maximum(spreads, least).clip(max=3 * max(spreads[GM], least))
        bandwidths = np.full(3, 1.25 * np.average(deviations, weights=totals))
        bandwidths[CSF] = max(bandwidths[CSF], deviations[CSF])
        means = mean_shift(values[None], own, means[:, None], bandwidths)[:, 0]
    modes = means[:, None].astype(np.float64)
    spreads = robust_deviations(values[:, None], weights, posteriors.argmax(axis=0), modes)
    return Signals(modes, np.maximum(spreads, least))


def _least_deviation(means: Array) -> float:
    return 0.01 * abs(means[GM]) + 1e-6


def _posteriors(values: Array, priors: Array, means: Array, deviations: Array) -> Array:
    """Under Student's t with 7 degrees of freedom, since most voxels near an edge are mixed."""
    scales = np.sqrt(deviations * deviations[GM]).astype(np.float32)[:, None]
    squares = np.square((values - means.astype(np.float32)[:, None]) / scales)
    joint = (priors + np.float32(2 * PARAMETERS.prior_floor)) / scales
    joint /= np.square(np.square(1 + squares / 7))
    return joint / joint.sum(axis=0)


def _initial_signals(
    values: Array, weights: Array, priors: TissuePriors
) -> tuple[Array, Array, Array]:
    """Medians and deviations where the atlas is sure, and how purely fluid each sample may be."""
    order = np.argsort(values)
    sure = np.square(np.square(priors.tissues)) * weights
    outer = PARAMETERS.outer_csf_weight * np.square(priors.tissues[CSF])
    sure[CSF] = (weights > 0) * (np.square(priors.ventricles) + outer)

    def quantiles(*shares: float) -> list[Array]:
        sums = np.cumsum(sure[:, order], axis=1)
        return [values[order[(sums < share * sums[:, -1:]).sum(axis=1)]] for share in shares]

    # Very large ventricles fill much of the place of white matter.
    csf, gm, _ = quantiles(0.5)[0]
    if abs(csf - gm) > 0.4 * abs(gm):
        sure[GM:] *= np.abs(values - csf) > abs(csf - gm) / 3
    darkest, low, means, high, brightest = quantiles(0.1, 0.25, 0.5, 0.75, 0.9)
    deviations = np.maximum((high - low) / 1.35, _least_deviation(means))
    spread = deviations[GM:].min()
    deviations[CSF] = deviations[GM] = min(deviations[GM], 2 * deviations[WM])

    # Most fluid lies in thin sheets, mixed with tissue, so its own signal is at one end. That is
    # the end with more of the samples: edema may be far brighter, but is the rarer.
    limits = min(means[GM:]) - 2 * spread, max(means[GM:]) + 2 * spread
    is_dark = sure[CSF] @ (values < limits[0]) > sure[CSF] @ (values > limits[1])
    end = (darkest if is_dark else brightest)[CSF]
    beyond = min(means[GM:]) - end if is_dark else end - max(means[GM:])
    if min(abs(end - means[CSF]), beyond) <= spread or abs(end - means[GM]) <= 4 * spread:
        return means, deviations, np.ones_like(values)
    means[CSF] = end
    fluid = ((values - means[GM]) / (end - means[GM])).clip(0, 1)
    return means, deviations, np.square(np.square(fluid))
