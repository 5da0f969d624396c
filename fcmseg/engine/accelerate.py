"""Quasi-Newton steps: L-BFGS, with the textbook update as its first guess at the inverse Hessian.

Unlike methods that only seek a fixed point, it heads downhill from a saddle, and an objective with
many clusters is full of those.
"""

import math

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel

POSITION, STEP, GRADIENT = range(3)  # An update has these three, each with a row a cluster.
_DEPTH = 9  # Updates remembered.
_MAX_GAIN = 32.0


class Accelerator:
    """Lengthens and turns each textbook step by what the last few showed of the curvature."""

    def __init__(self) -> None:
        self._past = np.empty((0, 0, 0))
        self.forget()

    def forget(self) -> None:
        self._known, self._gain = 0, 1.0

    @property
    def is_guessing(self) -> bool:
        """Whether the last step differed from the textbook's, and so may have led uphill."""
        return self._known > 1 or self._gain > 1

    def improve(self, update: Array) -> float:
        """Replace the step in `update`, and return its longest row."""
        if not self._past.size:
            self._past = np.empty((_DEPTH, 3, update[STEP].size))
        self._known, self._gain, longest = _improve(update, self._past, self._known, self._gain)
        return longest


@kernel
def _improve(update: Array, past: Array, known: int, gain: float) -> tuple[int, float, float]:
    _, c, width = update.shape
    size = c * width
    # The oldest slot keeps this update. The one before it becomes the change since then.
    now, change = known % _DEPTH, (known - 1) % _DEPTH
    for part in range(3):
        for i in range(size):
            past[now, part, i] = update[part, i // width, i % width]
            if known:
                past[change, part, i] = past[now, part, i] - past[change, part, i]
    curvature, expected = 0.0, 0.0
    for i in range(size if known else 0):
        curvature += past[change, GRADIENT, i] * past[change, POSITION, i]
        expected -= past[change, GRADIENT, i] * past[change, STEP, i]
    oldest = known - _DEPTH + 1 if known >= _DEPTH else 0
    bends_up = curvature > 0 and expected > 0
    if bends_up:
        gain = curvature / expected if curvature > expected else 1.0
    elif known:  # No minimum is in sight: go on downhill, faster each time.
        gain, oldest = 2 * gain, known
    gain = gain if gain < _MAX_GAIN else _MAX_GAIN

    work = np.zeros((4, size + _DEPTH))
    gradient, step, shares, curvatures = work[0], work[1], work[2], work[3]
    for i in range(size):
        gradient[i], step[i] = past[now, GRADIENT, i], gain * past[now, STEP, i]
    for age in range(known - 1, oldest - 1, -1):
        slot = age % _DEPTH
        for i in range(size):
            curvatures[slot] += past[slot, POSITION, i] * past[slot, GRADIENT, i]
            shares[slot] += past[slot, POSITION, i] * gradient[i]
        shares[slot] /= curvatures[slot]
        for i in range(size):
            gradient[i] -= shares[slot] * past[slot, GRADIENT, i]
            step[i] -= shares[slot] * gain * past[slot, STEP, i]
    for age in range(oldest, known):
        slot, overlap = age % _DEPTH, 0.0
        for i in range(size):
            overlap += past[slot, GRADIENT, i] * step[i]
        for i in range(size):
            step[i] -= (shares[slot] + overlap / curvatures[slot]) * past[slot, POSITION, i]

    longest = 0.0
    for j in range(c):
        length = 0.0
        for k in range(width):
            update[STEP, j, k] = step[j * width + k]
            length += update[STEP, j, k] * update[STEP, j, k]
        longest = length if length > longest else longest
    for i in range(0 if bends_up else size):
        for part in range(3):
            past[0, part, i] = past[now, part, i]
    return known + 1 if bends_up else 1, gain, math.sqrt(longest)
