"""Fuzzy c-means of the three tissues, with a penalty for disagreeing with the priors [1]_.

The objective is Σᵢ Σₖ uᵢₖᵐ (‖yᵢ - vₖ‖² + gᵢₖ), where yᵢ is the denoised, bias-corrected signal.
The penalty gᵢₖ is 0 for the tissue that the priors expect, and scales with the tissues' variance,
so that on a clear scan the memberships are nearly Bezdek's [2]_.

References
----------
.. [1] Bazin and Pham (2007). Topology-preserving tissue classification of magnetic resonance brain
       images. IEEE Transactions on Medical Imaging 26(4), 487-496.
.. [2] Bezdek (1981). Pattern Recognition with Fuzzy Objective Function Algorithms. Plenum Press.
"""

import numpy as np

from fcmseg.base.image import Array
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.fractions import Fractions
from fcmseg.brain.tissues.priors import TISSUE_OF, Priors
from fcmseg.brain.tissues.signals import GM, Signals
from fcmseg.engine.model import Iteration, Model
from fcmseg.spatial.modes import clustering_weights
from fcmseg.spatial.tiles import Tile

_MOST_ITERATIONS, _TOLERANCE = 300, 1e-4  # Of the median signal.


def fit_fuzzy(brain: Brain, priors: Priors, m: float, *, only_scale: bool = False) -> Model:
    """Alternate memberships and centers on the brain's samples, from the tissues' signals.

    With `only_scale`, the centers keep their ratios within each channel.
    """
    assert brain.signals
    used = brain.scan.homogeneity > 0
    rows = np.ascontiguousarray(brain.scan.samples[used].T, np.float64)
    penalties = _penalties(priors.at_samples[:, used], brain.signals)
    weights = clustering_weights(brain.scan.homogeneity[used])
    centers, history, converged = brain.signals.means, list[Iteration](), False
    while not converged and len(history) < _MOST_ITERATIONS:
        powers = _memberships(_squares(rows, centers) + penalties, m)
        powers = weights * (powers / (powers.max(axis=1, keepdims=True) + 1e-300)) ** m
        masses = powers.sum(axis=1, keepdims=True)
        moved = np.divide(powers @ rows.T, masses, out=centers.copy(), where=masses > 0)
        if only_scale:
            moved = centers * (masses * moved * centers).sum(0) / (masses * centers**2).sum(0)
        converged, centers = bool(np.abs(moved - centers).max() < _TOLERANCE), moved
        costs = _squares(rows, centers) + penalties
        objective = weights @ (_memberships(costs, m) ** m * costs).sum(axis=0)
        history.append(Iteration(centers, float(objective)))
    return Model(
        m=m,
        centers=centers,
        spreads=(powers * _squares(rows, centers)).sum(axis=1) / (masses[:, 0] + 1e-300),
        objective=history[-1].objective,
        converged=converged,
        history=tuple(history),
    )


def fuzzy_memberships(brain: Brain, priors: Priors, model: Model) -> Fractions:
    """Each tissue's membership at each voxel."""
    assert brain.signals
    signals = brain.signals
    packing, centers = brain.scan.region.packing, model.centers.astype(np.float32)

    def work(volumes: Array, planes: slice, tile: Tile) -> Array:
        costs = _squares(tile.take(volumes), centers)
        costs += _penalties(priors.in_tile(tile, planes), signals)
        return _memberships(costs, model.m)

    return Fractions.from_tiles(work, packing, brain.scan.rows, np.zeros(len(packing.shape), int))


def _squares(rows: Array, centers: Array) -> Array:
    return np.square(rows - centers[:, :, None]).sum(axis=1)


def _penalties(priors: Array, signals: Signals) -> Array:
    csf, gm, wm, bone = TISSUE_OF[: len(priors)].T @ priors
    logs = np.log(np.stack([csf + bone, gm, wm]) + np.float32(1e-5))
    variance = np.square(signals.deviations[GM:].mean(axis=0)).min()
    return (logs.max(axis=0) - logs) * np.float32(PARAMETERS.fuzzy_atlas_weight * variance)


def _memberships(costs: Array, m: float) -> Array:
    if m == 1:
        return (costs.argmin(axis=0) == np.arange(3)[:, None]).astype(costs.dtype)
    costs = costs + np.float32(1e-30)
    ratios = (costs.min(axis=0) / costs) ** (1 / (m - 1))
    return ratios / ratios.sum(axis=0)
