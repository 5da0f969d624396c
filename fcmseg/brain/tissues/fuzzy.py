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
from fcmseg.engine.clusters import memberships_from, squared_distances
from fcmseg.engine.model import Iteration, Model
from fcmseg.spatial.modes import clustering_weights
from fcmseg.spatial.tiles import Tile

_MOST_ITERATIONS, _TOLERANCE = 300, 1e-4  # Of the median signal.


def fit_fuzzy(brain: Brain, priors: Priors, m: float, ratios_of: Array | None = None) -> Model:
    """Alternate memberships and centers on the brain's samples, from the tissues' signals.

    Or start from the centers `ratios_of`, and only scale them within each channel.
    """
    assert brain.signals
    used = brain.scan.homogeneity > 0
    samples = brain.scan.samples[used].astype(np.float64)
    penalties = _penalties(priors.at_samples[:, used], brain.signals)
    weights = clustering_weights(brain.scan.homogeneity[used])
    centers = brain.signals.means if ratios_of is None else ratios_of
    memberships = memberships_from(squared_distances(centers, samples) + penalties, m)
    history, converged = list[Iteration](), False
    while not converged and len(history) < _MOST_ITERATIONS:
        powers = weights * (memberships / (memberships.max(axis=1, keepdims=True) + 1e-300)) ** m
        masses = powers.sum(axis=1, keepdims=True)
        moved = np.divide(powers @ samples, masses, out=centers.copy(), where=masses > 0)
        if ratios_of is not None:
            moved = centers * (masses * moved * centers).sum(0) / (masses * centers**2).sum(0)
        converged, centers = bool(np.abs(moved - centers).max() < _TOLERANCE), moved
        squares = squared_distances(centers, samples)
        memberships = memberships_from(squares + penalties, m)
        objective = weights @ (memberships**m * (squares + penalties)).sum(axis=0)
        history.append(Iteration(centers, float(objective)))
    return Model(
        m=m,
        centers=centers,
        spreads=(powers * squares).sum(axis=1) / (masses[:, 0] + 1e-300),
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
        costs = _penalties(priors.in_tile(tile, planes), signals)
        costs += squared_distances(centers, tile.take(volumes).T)
        return memberships_from(costs, model.m)

    return Fractions.from_tiles(work, packing, brain.scan.rows, np.zeros(len(packing.shape), int))


def _penalties(priors: Array, signals: Signals) -> Array:
    csf, gm, wm, bone = TISSUE_OF[: len(priors)].T @ priors
    logs = np.log(np.stack([csf + bone, gm, wm]) + np.float32(1e-5))
    variance = np.square(signals.deviations[GM:].mean(axis=0)).min()
    return (logs.max(axis=0) - logs) * np.float32(PARAMETERS.fuzzy_atlas_weight * variance)
