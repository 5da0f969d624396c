"""Intensity normalization: the background value, the zero of the signal, and a common scale."""

import math
from dataclasses import dataclass

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks

_STEPS = 4096 * math.sqrt(2)  # To the unit. Irrational, so that no whole value lands on a tie.
_BLOCK = 1 << 16


def typical_signal(signal: Array) -> float:
    """The median of what is not air, in a sample of signals that grow from 0."""
    capped = np.abs(signal)
    capped = capped.clip(max=np.quantile(capped, 0.995))
    return float(np.median(capped[capped >= capped.mean() / 2]))


def background_of(scan: Array) -> float:
    """The value that fills most corners of a volume, or else 0."""
    corners = scan[np.ix_(*([0, -1],) * scan.ndim)]
    values, counts = np.unique(corners[np.isfinite(corners)], return_counts=True)
    return values[counts.argmax()] if 4 * counts.max(initial=0) >= 3 * corners.size else 0


@dataclass(frozen=True)
class Scale:
    """Signal is `(value - zero) / unit`, about 1 in the brain."""

    zero: float
    unit: float
    ceiling: float

    @classmethod
    def of(cls, values: Array, background: float, *, with_air: bool = False) -> "Scale":
        """Measure a sample of the values in the brain. With `with_air`, most may be air."""
        if values.min() == values.max():
            raise InputError(f"it has the one value {values[0]:g} throughout the mask")
        low, middle, high = np.quantile(values.astype(np.float64), [0.01, 0.5, 0.99]).tolist()
        if with_air:
            middle = (middle + high) / 2
        span = high - low or float(values.max()) - float(values.min())
        if background == 0 and low >= -0.05 * span and middle > 0:
            zero = 0.0
        elif 0 < low - background < 4 * span:  # The background was shifted along with the brain.
            zero = float(background)
        else:
            zero = low - span / 4
        return cls(zero, middle - zero, (high + span - zero) / (middle - zero))

    def signal(self, values: Array, inside: Mask, out: Array | None = None) -> Array:
        """Quantized float32, so that a scan times any factor gives the same. It is 0 outside."""
        steps = np.empty(values.shape, np.float32) if out is None else out

        def fill(some: slice) -> None:
            exact = np.subtract(values[some], self.zero, dtype=np.float64, order="C")
            exact *= _STEPS / self.unit
            exact.clip(-_STEPS, round(self.ceiling * _STEPS), out=exact)
            steps[some] = 0
            np.rint(exact, out=steps[some], where=inside[some], casting="same_kind")
            steps[some] *= np.float32(1 / _STEPS)

        map_blocks(fill, blocks(len(values), max(_BLOCK // values[0].size, 1)))
        return steps


def without_overflow(scan: Array) -> Array:
    """Undo the overflow of a signed type, which turns the brightest values into the lowest ones."""
    low, high = float(np.nanmin(scan)), float(np.nanmax(scan))
    if not (low < 0 < high and abs(high + low) < 0.05 * high):
        return scan
    wrapped = scan < 0
    if 2 * np.count_nonzero(scan < low / 2) <= np.count_nonzero(wrapped) or wrapped.mean() > 0.2:
        return scan
    return np.where(wrapped, scan + np.float32(high - low), scan)
