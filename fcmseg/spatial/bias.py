"""Estimate the multiplicative bias field of uneven coils or lighting.

Classification alternates with a weighted least-squares fit of a spline to the log residuals [1]_.

References
----------
.. [1] Van Leemput, Maes, Vandermeulen and Suetens (1999). Automated model-based bias field
       correction of MR images of the brain. IEEE Transactions on Medical Imaging 18(10), 885-896.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Protocol

import numpy as np

from fcmseg.base.errors import TooFewPointsError
from fcmseg.base.image import Array, Mask
from fcmseg.engine.fit import cluster
from fcmseg.spatial.modes import clustering_weights, find_modes, without_outliers
from fcmseg.spatial.samples import (
    SampleGrid,
    channel_deviations,
    face_offsets,
    homogeneity,
    sample_grid,
)
from fcmseg.spatial.spline import Spline

SAMPLES = 30_000
_ORDER = 3  # Of the penalized derivative: ramps and a coil's bright center cost nothing.
_RESTARTS = (0, 2, 4)  # Classes found under much of the bias may be the wrong ones.
_LEAST_DEVIATION = 0.01
_MOST_CLASSES = 16


class Classifier(Protocol):
    """Classifies the samples anew after each fit of the field."""

    @property
    def stiffnesses(self) -> tuple[float, ...]:
        """Of the field in each iteration: high while the classes are unsure."""

    def memberships(self, values: Array, weights: Array) -> Array: ...


class FuzzyClassifier:
    """Classes found from the values alone, by fuzzy c-means."""

    stiffnesses: tuple[float, ...] = (300, 300, 30, 30, 3, 3, 1, 0.4, 0.4, 0.4, 0.4, 0.4)

    def __init__(self, c: int) -> None:
        self._c, self._modes = min(c, _MOST_CLASSES), list[Array]()

    def memberships(self, values: Array, weights: Array) -> Array:
        start = None if len(self._modes) in _RESTARTS else self._modes[-1]
        some = slice(None, None, 1 + len(values) // 8000)
        fuzzy = clustering_weights(weights[some])
        model = cluster(values[some], self._c, m=2, weights=fuzzy, init=start, tol=2e-3)
        self._modes.append(find_modes(values[some], weights[some], model.centers, steps=4))
        return replace(model, centers=self._modes[-1]).memberships(values)


def estimate_bias(
    data: Array,
    inside: Mask | None,
    spacing: Sequence[float] | None,
    c: int,
    scale: float | None = None,
) -> Callable[[], Array]:
    """Find one smooth gain for all channels, under which the image falls into `c` tight classes.

    Parameters
    ----------
    data
        Values that grow with the signal from 0, shaped `(*shape, channels)`.
    inside
        The elements that take part. None means all.
    spacing
        An element's size along each axis. None means 1.
    c
        The number of classes.
    scale
        The distance over which the gain can change, in the unit of `spacing`. None means a
        quarter of the longest side.

    Returns
    -------
    callable
        Gives a positive float32 field shaped `shape`, about 1 on average. Divide by it.
    """
    planes = np.moveaxis(data, -1, 0)
    inside = np.broadcast_to(True, data.shape[:-1]) if inside is None else inside
    spacing = spacing or (1.0,) * inside.ndim
    grid = sample_grid(inside, spacing, SAMPLES)
    weights = homogeneity(grid, planes, inside, face_offsets(inside.shape, spacing))
    spline = Spline.over(inside.shape, spacing, scale)
    fitted = fit_bias(spline, grid, grid.take(planes), weights, FuzzyClassifier(c), shared=True)
    return partial(spline.field, fitted[0])


def fit_bias(
    spline: Spline,
    grid: SampleGrid,
    values: Array,
    weights: Array,
    classifier: Classifier,
    *,
    shared: bool = False,
) -> Array:
    """Alternate between classifying the corrected samples and fitting the residuals to the spline.

    The fit is to logarithms. Each class is weighted by its precision, so that a scan's white matter
    leads and its fluid, where noise is as large as the signal, has almost no weight.

    Returns
    -------
    ndarray
        The spline's coefficients for each channel, or one row of them if they are `shared`.
    """
    spline = spline.at(grid)
    signal = values.mean(axis=1, keepdims=True) if shared else values
    logs = np.log(np.maximum(signal, np.finfo(np.float32).tiny), dtype=np.float64)
    penalty, units = spline.roughness(_ORDER), channel_deviations(values)
    # Errors within one span are correlated, so all its samples count as one.
    per_sample = spline.cells * grid.inside.mean() / weights.sum()
    coefficients, gains = np.zeros((signal.shape[1], len(penalty))), np.zeros_like(logs)
    for stiffness in classifier.stiffnesses:
        corrected = values / units / np.exp(gains, dtype=np.float32)
        kept = without_outliers(corrected, weights)
        try:
            memberships = classifier.memberships(corrected, kept)
        except TooFewPointsError:  # So few values have no bias field.
            break
        labels, certainty = memberships.argmax(axis=1), reduce(np.maximum, memberships.T) ** 2
        for channel, (log, gain) in enumerate(zip(logs.T, gains.T, strict=True)):
            weight = kept * certainty * (signal[:, channel] > 0)
            precision = _robust_weights(log - gain, labels, weight, memberships.shape[1])
            fitted = _solve(spline, grid, log, labels, per_sample * precision, stiffness * penalty)
            gain[:] = spline.evaluate(fitted)[grid.inside]
            level = np.average(gain, weights=weights > 0)
            coefficients[channel] = fitted - level  # The splines sum to one everywhere.
            gain -= level
    return coefficients


def _robust_weights(logs: Array, labels: Array, weights: Array, c: int) -> Array:
    """Weights for a robust fit: more for a tight class, and less for its outliers (Cauchy)."""
    totals = np.bincount(labels, weights, c) + 1e-30
    residuals = logs - (np.bincount(labels, weights * logs, c) / totals)[labels]
    deviations = 1.25 * np.bincount(labels, weights * np.abs(residuals), c) / totals
    deviations = np.maximum(deviations, _LEAST_DEVIATION)
    # Halfway between equal and precision weights: the tightest class has its own anatomy too.
    precisions = 1 / (deviations * deviations[totals >= totals.max() / 10].min())
    return weights * precisions[labels] / (1 + np.square(residuals / deviations[labels] / 2))


def _solve(
    spline: Spline, grid: SampleGrid, logs: Array, labels: Array, weights: Array, penalty: Array
) -> Array:
    """Fit the field and the classes' levels at once: in turns, they would trade off slowly."""
    normal = spline.gram(grid.scatter(weights)) + penalty
    right = spline.project(grid.scatter(weights * logs))
    for label in np.flatnonzero(np.bincount(labels, weights)):
        own = weights * (labels == label)
        overlap = spline.project(grid.scatter(own))
        normal -= np.outer(overlap, overlap / own.sum())
        right -= overlap * ((own * logs).sum() / own.sum())
    normal[np.diag_indices(len(normal))] += 1e-4  # Pins the field's level, which is free.
    return np.linalg.solve(normal, right)
