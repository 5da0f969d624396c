"""The gain of single slices. Interleaved ones are excited in turns, and often differ."""

from collections.abc import Sequence

import numpy as np

from fcmseg.base.image import Array, Mask

_LINES = 3000  # Across the slices.
_SLOW = 1.5  # Slices. What changes more slowly is left to the bias field.
_LEAST = 0.007  # Anatomy alone alternates by up to 0.005.
_LEAST_PAIRS = 60


def slice_gains(plane: Array, inside: Mask, spacing: Sequence[float]) -> Array:
    """A gain that broadcasts against `plane`, along the axis with the clearest stripes, or 1."""
    axes = [a for a in range(plane.ndim) if plane.ndim == 3 and spacing[a] > 0.9 * max(spacing)]
    candidates = [(_log_gains(plane, inside, axis), axis) for axis in axes if plane.shape[axis] > 7]
    logs, axis = max(candidates, key=lambda one: _alternation(one[0]), default=(np.zeros(1), 0))
    if _alternation(logs) < _LEAST:
        return np.ones((1,) * plane.ndim, np.float32)
    return np.exp(logs, dtype=np.float32).reshape(-1, *[1] * (plane.ndim - 1 - axis))


def _alternation(logs: Array) -> float:
    """How far the gain usually swings from slice to slice, where it was measured."""
    swings = np.abs(np.diff(logs, 4)) / 16
    return float(np.quantile(swings, 0.6)) if len(swings) else 0


def _log_gains(plane: Array, inside: Mask, axis: int) -> Array:
    """Most voxels hold the same tissue as the next slice's, so their usual ratio is the gains'."""
    step = max(round((plane.size / plane.shape[axis] / _LINES) ** 0.5), 1)
    lines, known = (
        np.moveaxis(volume, axis, 0)[:, ::step, ::step].reshape(plane.shape[axis], -1)
        for volume in (plane, inside)
    )
    known = known & (lines > 0.5)
    pairs = known[1:] & known[:-1]
    ratios = np.sort(np.where(pairs, np.diff(np.log(lines.clip(0.5)), axis=0), np.inf), axis=1)
    counts = pairs.sum(axis=1)
    middle = np.take_along_axis(
        ratios, (counts[:, None] * np.linspace(0.3, 0.7, 21)).astype(int), 1
    )
    # Near the ends of the brain, few pairs say little.
    enough = counts >= max(_LEAST_PAIRS, counts.max() / 5)
    logs = np.r_[0, np.cumsum(np.where(enough, middle.mean(axis=1), 0))]
    bends = np.diff(np.eye(len(logs)), 2, axis=0)
    return logs - np.linalg.solve(np.eye(len(logs)) + _SLOW**4 * bends.T @ bends, logs)
