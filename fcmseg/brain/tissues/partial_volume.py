"""Partial-volume estimation: each voxel's expected tissue fractions under the fitted mixture.

A Markov random field (MRF) penalizes the squared difference between a voxel's fractions and its
neighbors' [1]_. One mean-field update solves it well enough. It tells a mixture of two tissues from
a third of the same brightness, as on FLAIR.

References
----------
.. [1] Choi, Haynor and Kim (1991). Partial volume tissue classification of multichannel magnetic
       resonance images: a mixel model. IEEE Transactions on Medical Imaging 10(3), 395-407.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_kernel
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.fractions import Fractions
from fcmseg.brain.tissues.mixture import Mixture, fit_mixture, log_prior
from fcmseg.brain.tissues.priors import BONE, Priors
from fcmseg.brain.tissues.signals import CSF
from fcmseg.spatial.masked import Packing
from fcmseg.spatial.samples import face_offsets
from fcmseg.spatial.tiles import Tile

_ROW = 512


def partial_volumes(brain: Brain, priors: Priors, smoothing: float) -> tuple[Mixture, Fractions]:
    """Fit the mixture to a brain's samples, and return it with the fractions of every voxel."""
    assert brain.signals
    scan, region = brain.scan, brain.scan.region
    used = region.inside[region.grid.points]
    sample = scan.samples[used], scan.homogeneity[used], priors.at_samples[:, used]
    mixture = fit_mixture(*sample, brain.signals, scan.noise, has_skull=brain.has_skull)
    return mixture, estimate_fractions(
        scan.rows, region.packing, region.spacing, mixture, priors.in_tile, smoothing
    )


def estimate_fractions(
    intensities: Array,
    packing: Packing,
    spacing: Sequence[float],
    mixture: Mixture,
    priors: Callable[[Tile, slice], Array],
    smoothing: float = 1.0,
) -> Fractions:
    """Find the fraction of each voxel that each tissue fills.

    Parameters
    ----------
    intensities
        Bias-corrected, `(channels, voxels)`.
    packing, spacing
        The voxels that take part, and their size.
    mixture
        The fitted model.
    priors
        Gives each class's prior in a tile of some planes.
    smoothing
        Multiplies the MRF's weight.

    Returns
    -------
    Fractions
        Of CSF, GM and WM. Bone counts as CSF.
    """
    offsets, classes = face_offsets(packing.shape, spacing), mixture.exponents.shape[1]
    weight = mixture.mrf_weight * smoothing * bool(len(offsets))
    costs = np.log(mixture.deviations).sum(axis=1) - np.log(mixture.weights)
    tables = [
        np.hstack([mixture.exponents, mixture.fractions]),
        mixture.fractions,
        mixture.means,
        np.sqrt(0.5) / mixture.deviations,
        costs,
        costs + weight * np.square(mixture.fractions).sum(axis=1),
    ]

    def work(volumes: Array, planes: slice, tile: Tile) -> Array:
        rows, mask, prior = tile.take(volumes), tile.inside(), priors(tile, planes)
        fields, out = (np.zeros((n, len(mask)), np.float32) for n in (classes + 4, 4))
        # Most tiles lie far from the ventricles and the nuclei, and skip their states.
        present = prior.max(axis=1) >= PARAMETERS.prior_floor / 2
        for row in np.flatnonzero(present):
            fields[row] = log_prior(prior[row])
        possible = ~mixture.exponents[:, ~present].any(axis=1)
        couplings, fractions, means, precisions, alone, coupled = (
            table[possible].astype(np.float32) for table in tables
        )
        states = couplings, fractions, means, precisions
        scratch = np.empty((len(alone) + 2, _ROW), np.float32)
        _posterior_mean(rows, mask, fields[:classes], *states, alone, scratch, out)
        if weight:
            step = np.float32(2 * weight / len(offsets))
            _add_neighbors(out, tile.shifts(offsets), step, fields[classes:])
            _posterior_mean(rows, mask, fields, *states, coupled, scratch, out)
        out[CSF] += out[BONE]
        return out[:3]

    return Fractions.from_tiles(work, packing, intensities, offsets.any(axis=0).astype(int))


@lean_kernel
def _add_neighbors(rows: Array, shifts: Array, weight: np.float32, out: Array) -> None:
    for tissue in range(len(rows)):
        for shift in shifts:
            source, target = rows[tissue][max(shift, 0) :], out[tissue][max(-shift, 0) :]
            for i in range(rows.shape[1] - abs(shift)):
                target[i] += weight * source[i]


@lean_kernel
def _posterior_mean(
    rows: Array,
    mask: Array,
    fields: Array,
    couplings: Array,
    fractions: Array,
    means: Array,
    precisions: Array,
    costs: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Average the states' fractions by their posterior. `couplings @ fields` is the log prior."""
    zero, one = np.float32(0), np.float32(1)
    lowest, total = scratch[len(means)], scratch[len(means) + 1]
    for start in range(0, len(mask), _ROW):
        count = min(_ROW, len(mask) - start)
        for i in range(count):
            lowest[i], total[i] = np.float32(np.inf), zero
        for k in range(len(means)):
            energy, cost = scratch[k], costs[k]
            for i in range(count):
                energy[i] = cost
            for channel in range(len(rows)):
                values, mean, unit = (
                    rows[channel][start:],
                    means[k, channel],
                    precisions[k, channel],
                )
                for i in range(count):
                    step = (values[i] - mean) * unit
                    energy[i] += step * step
            for field in range(len(fields)):
                values, coupling = fields[field][start:], couplings[k, field]
                for i in range(count if coupling else 0):
                    energy[i] -= coupling * values[i]
            for i in range(count):
                lowest[i] = min(lowest[i], energy[i])
        for k in range(len(means)):
            energy = scratch[k]
            for i in range(count):  # (1 - x/16)**16 is close to exp(-x), and ends at exactly 0.
                odds = one - (energy[i] - lowest[i]) * np.float32(1 / 16)
                odds = odds * odds if odds > np.float32(0.5) else zero
                odds *= odds
                odds *= odds
                energy[i] = odds * odds
                total[i] += energy[i]
        known = mask[start:]
        for i in range(count):
            total[i] = known[i] / total[i]
        for tissue in range(len(out)):
            target = out[tissue][start:]
            for i in range(count):
                target[i] = zero
            for k in range(len(means)):
                energy, share = scratch[k], fractions[k, tissue]
                for i in range(count if share else 0):
                    target[i] += share * energy[i]
            for i in range(count):
                target[i] = min(target[i] * total[i], one)
