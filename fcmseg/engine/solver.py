"""The one loop that every method and back end iterates in."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.engine.clusters import Clusters, Iteration, Model
from fcmseg.engine.kernel import MASS, OBJECTIVE, SHIFT
from fcmseg.engine.methods import reshaped, spreads_of, sum_up
from fcmseg.engine.points import Points
from fcmseg.image import Array
from fcmseg.jit import kernel

_DEPTH = 8  # Steps that the acceleration remembers.


@dataclass(frozen=True)
class Schedule:
    """When to stop, and which centers may move. `tol=0` asks for textbook iterations."""

    tol: float
    max_iter: int
    free: Array  # bool, one for each center


def solve(
    points: Points, clusters: Clusters, schedule: Schedule, history: tuple[Iteration, ...] = ()
) -> Model:
    """Iterate from `clusters`, going on from `history`, until the centers rest.

    Steps are extrapolated from the last few (Anderson acceleration), and one that would raise the
    objective is taken back.
    """
    survey, resolution = points.survey, float(np.finfo(points.dtype).eps)
    reach = max(schedule.tol * survey.spread, 2 * resolution / survey.frame.scale)
    accelerate = schedule.tol > 0 and clusters.m > 1 and clusters.covariances is None
    memory, remembered = np.empty((2, _DEPTH, clusters.centers.size)), 0
    steps = list(history)
    resting, last = False, len(steps) >= schedule.max_iter
    sums = sum_up(points, clusters, costs=last)

    while not last:
        shifts, move = _plain_step(sums, schedule.free, points.dimension)
        remembered += accelerate
        if clusters.covariances is not None:
            trial = reshaped(clusters, sums, shifts, points)
            change = np.abs(trial.covariances - clusters.covariances).max()
            move = max(move, change / (survey.spread or 1.0))
        else:
            if accelerate:
                shifts = _extrapolate(clusters.centers, shifts, memory, remembered)
            trial = _moved(clusters, shifts)
        resting = move <= reach
        last = (resting and schedule.tol > 0) or len(steps) + 1 >= schedule.max_iter
        trial_sums = sum_up(points, trial, costs=last)
        allowed = sums[0, OBJECTIVE] * (1 + 8 * resolution)
        if remembered <= 1 or trial_sums[0, OBJECTIVE] <= allowed:
            clusters, sums = trial, trial_sums
        else:
            remembered = 0
            sums = sum_up(points, clusters, costs=True) if last else sums
        steps.append(Iteration(clusters.centers, float(sums[0, OBJECTIVE])))

    return Model(
        **vars(_moved(clusters, 0.0)) | {"spreads": spreads_of(clusters, sums)},
        objective=float(sums[0, OBJECTIVE]),
        converged=bool(resting),
        history=tuple(steps),
    )


def _moved(clusters: Clusters, shifts: Array | float) -> Clusters:
    return Clusters(
        method=clusters.method,
        m=clusters.m,
        centers=clusters.centers + shifts,
        spreads=clusters.spreads,
        covariances=clusters.covariances,
        priors=clusters.priors,
    )


def reordered(model: Model, order: Array) -> Model:
    """The same model with its clusters in another order."""
    names = "centers", "spreads", "covariances", "priors"
    arrays = {name: values[order] for name in names if (values := vars(model)[name]) is not None}
    history = tuple(Iteration(step.centers[order], step.objective) for step in model.history)
    return replace(model, **arrays, history=history)


@kernel
def _plain_step(sums: Array, free: Array, d: int) -> tuple[Array, float]:
    """The textbook shift of each center, and the longest. A center without points stays."""
    shifts, longest = np.zeros((len(sums), d)), 0.0
    for j in range(len(sums)):
        length = 0.0
        for k in range(d if free[j] and sums[j, MASS] > 0 else 0):
            shifts[j, k] = sums[j, SHIFT + k] / sums[j, MASS]
            length += shifts[j, k] * shifts[j, k]
        longest = length if length > longest else longest
    return shifts, math.sqrt(longest)


@kernel
def _extrapolate(centers: Array, shifts: Array, memory: Array, remembered: int) -> Array:
    """Remember this step, and mix the remembered ones so that their shifts cancel best."""
    c, d = centers.shape
    size, newest = c * d, (remembered - 1) % _DEPTH
    past_shifts, past_targets = memory[0], memory[1]
    mixed, residual = np.zeros((c, d)), np.zeros((1, size))[0]
    for i in range(size):
        mixed[i // d, i % d] = residual[i] = past_shifts[newest, i] = shifts[i // d, i % d]
        past_targets[newest, i] = centers[i // d, i % d] + shifts[i // d, i % d]

    # Least squares by Gram-Schmidt, newest step first. A step that adds nothing new is left out.
    basis, targets, found = np.zeros((_DEPTH, size)), np.zeros((_DEPTH, size)), 0
    for age in range(1, remembered if remembered < _DEPTH else _DEPTH):
        step, full = (remembered - 1 - age) % _DEPTH, 0.0
        for i in range(size):
            basis[found, i] = past_shifts[newest, i] - past_shifts[step, i]
            targets[found, i] = past_targets[newest, i] - past_targets[step, i]
            full += basis[found, i] * basis[found, i]
        for earlier in range(found):
            overlap = 0.0
            for i in range(size):
                overlap += basis[found, i] * basis[earlier, i]
            for i in range(size):
                basis[found, i] -= overlap * basis[earlier, i]
                targets[found, i] -= overlap * targets[earlier, i]
        left, overlap = 0.0, 0.0
        for i in range(size):
            left += basis[found, i] * basis[found, i]
            overlap += basis[found, i] * residual[i]
        if left > 1e-6 * full:
            for i in range(size):
                residual[i] -= overlap / left * basis[found, i]
                mixed[i // d, i % d] -= overlap / left * targets[found, i]
                basis[found, i] /= math.sqrt(left)
                targets[found, i] /= math.sqrt(left)
            found += 1
    return mixed
