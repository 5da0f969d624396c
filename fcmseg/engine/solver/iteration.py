"""Alternating optimization: the one loop that every method and back end iterates in."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.image import Array
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernels.plan import DISTANCES, OBJECTIVE
from fcmseg.engine.model import Iteration, Model
from fcmseg.engine.points import Block, Points
from fcmseg.engine.solver.hamerly import Bounds
from fcmseg.engine.solver.lbfgs import GRADIENT, LBFGS, POSITION, STEP
from fcmseg.engine.solver.updates import (
    alternating_update,
    guard_covariances,
    spreads_of,
    sufficient_statistics,
    with_parameters,
)

_PATIENCE = 3
_MAX_ACCELERATED_VALUES = 1 << 19  # In all covariances, of which L-BFGS would hold 27 copies.


@dataclass(frozen=True)
class Schedule:
    """When to stop, and which centers may move. `tol=0` asks for textbook iterations."""

    tol: float
    max_iter: int
    free: Array  # bool, one for each center
    min_decrease: float = 0.0  # Also stop once a pass lowers the objective by less than this share.
    has_settled: bool = False  # The start is past any slow drift, so one small step is a stall.


def solve(
    points: Points, clusters: Clusters, schedule: Schedule, history: tuple[Iteration, ...] = ()
) -> Model:
    """Alternate between memberships and parameters until the parameters converge.

    Unless `tol` is 0, steps are accelerated by L-BFGS, one that would raise the objective is
    rejected, and an empty cluster is relocated to the point farthest from all centers.

    Parameters
    ----------
    points, clusters
        The data, and the start.
    schedule
        When to stop, and which centers may move.
    history
        Earlier iterations on the same points, which count toward `max_iter`.

    Returns
    -------
    Model
    """
    survey = points.survey
    noise = 2 * points.epsilon / survey.frame.scale
    tolerance = max(schedule.tol * survey.spread, noise)
    has_tol = schedule.tol > 0
    is_smooth = clusters.m > 1 or clusters.traits.is_mixture
    covariance_values = 0 if clusters.covariances is None else clusters.covariances.size
    accelerates = has_tol and is_smooth and covariance_values <= _MAX_ACCELERATED_VALUES
    relocates = has_tol and clusters.traits.is_plain and clusters.m <= 2
    lbfgs, steps = LBFGS(), list(history)
    converged, last = False, len(steps) >= schedule.max_iter
    bounds, costs = Bounds(), schedule.has_settled
    if covariance_values:
        clusters = replace(clusters)  # The caller's start need not keep the factors.
    sums = sufficient_statistics(points, clusters, costs=last or costs, bounds=bounds)

    while not last:
        update, move, empty = alternating_update(
            clusters, sums, schedule.free, points, gradient=accelerates
        )
        if schedule.has_settled and steps and empty < 0:
            decrease = -np.einsum("jk,jk", update[STEP], update[GRADIENT])  # Known without a pass.
            if converged := decrease < schedule.min_decrease * sums[0, OBJECTIVE]:
                break
        if empty >= 0 and relocates and (point := _farthest_point(points, clusters)) is not None:
            update[STEP, empty], move = point - update[POSITION, empty], math.inf
            lbfgs.reset()
        elif accelerates and move > noise and sums[0, OBJECTIVE] != 0:
            # At a very large m the objective underflows, and could not reject a step.
            plain_step = update[STEP].copy()
            move = max(move, lbfgs.improve(update))
            if clusters.covariances is not None:
                guard_covariances(update, plain_step, points)
        else:
            lbfgs.reset()
        converged = move <= tolerance or _has_stalled(steps, schedule.min_decrease)
        last = (converged and has_tol) or len(steps) + 1 >= schedule.max_iter
        trial = with_parameters(clusters, update[POSITION] + update[STEP], points)
        del update  # This and the old sums are as large as all covariances: free them for the pass.
        if not lbfgs.is_accelerating:
            del sums
            clusters = trial
            sums = sufficient_statistics(points, clusters, costs=last or costs, bounds=bounds)
        elif (
            better := _unless_uphill(points, trial, sums[0, OBJECTIVE], last or costs)
        ) is not None:
            clusters, sums = trial, better
        else:
            lbfgs.reset()
            sums = sufficient_statistics(points, clusters, costs=True) if last else sums
        steps.append(Iteration(clusters.centers, float(sums[0, OBJECTIVE])))

    return Model(
        method=clusters.method,
        m=clusters.m,
        centers=clusters.centers.copy(),
        spreads=spreads_of(clusters, sums),
        covariances=clusters.covariances,
        priors=clusters.priors,
        objective=float(sums[0, OBJECTIVE]),
        converged=bool(converged),
        history=tuple(steps),
    )


def _unless_uphill(points: Points, trial: Clusters, objective: float, costs: bool) -> Array | None:
    try:
        sums = sufficient_statistics(points, trial, costs=costs)
    except np.linalg.LinAlgError:  # The step made a covariance singular.
        return None
    return sums if sums[0, OBJECTIVE] - objective <= 8 * points.epsilon * abs(objective) else None


def _has_stalled(steps: list[Iteration], min_decrease: float) -> bool:
    """Judged over a few passes, since one whose step was rejected gains nothing."""
    if len(steps) <= _PATIENCE or not min_decrease:
        return False
    before, now = steps[-1 - _PATIENCE].objective, steps[-1].objective
    return before - now < _PATIENCE * min_decrease * now


def _farthest_point(points: Points, clusters: Clusters) -> Array | None:
    """The point farthest from every center, unless all lie on centers."""
    squared = clusters.pointwise_pass(points.survey.frame, DISTANCES)

    def search(block: Block) -> tuple[float, list[float]]:
        nearest = np.concatenate([squared(piece).min(axis=0) for piece in block.pieces(clusters.c)])
        if len(block.weights):
            nearest *= block.weights > 0
        return float(nearest.max()), block.X[nearest.argmax()].tolist()

    distance, point = points.reduce(search, max)
    return np.array(point) if distance > 0 else None
