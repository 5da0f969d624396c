"""Which elements of a mask are inside, however it was made."""

import numpy as np

from fcmseg.base.image import Array, Image, Mask

_LEVELS = 255
_FEWEST_SOFT_STEPS = 16  # Fewer whole numbers are labels.


def inside_of(mask: Image) -> Mask:
    """The opaque part of a cut-out, the upper half of a soft mask, or else all that is positive."""
    values = mask.data[..., 0]
    for channel in range(1, min(mask.channels, 3)):
        values = np.maximum(values, mask.data[..., channel])
    if mask.valid is not None:
        values = np.where(mask.valid, values, 0)
    alpha = mask.data[..., 3] if mask.channels == 4 else mask.alpha
    if alpha is not None and alpha.min() == 0:
        opaque = alpha > alpha.max() / 2
        if not _is_drawn_on_black(values[opaque], int((~opaque).sum())):
            return opaque
        values = np.where(opaque, values, 0)

    top = values.max().item()
    positive, upper = values > max(top, 0) * 1e-6 * (values.dtype.kind == "f"), values > top / 2
    if top <= 0 or np.array_equal(positive, upper):
        return positive
    if values.dtype.kind == "f" and top < 1.5 and _are_fractions(values):
        return values > 0.5
    may_be_soft = top >= _FEWEST_SOFT_STEPS or top < 1.5
    return upper if may_be_soft and _is_soft(values, top) else positive


def _is_drawn_on_black(shown: Array, transparent: int) -> bool:
    """Whether black, rather than transparency, stands for the outside."""
    black = np.count_nonzero(shown == 0)
    if black in (0, shown.size):
        return False
    top = shown.max()
    two_tone = top > 127 and black + np.count_nonzero(shown > 0.9 * top) > 0.9 * shown.size
    return bool(black > transparent or two_tone)


def _are_fractions(values: Array) -> bool:
    """Probabilities pile up at 0 or 1, or never reach 0. A scan peaks in between."""
    positive = values[values > 0]
    counts, _ = np.histogram(positive, 20, (0, np.quantile(positive, 0.99)))
    ends = max(counts[0], (positive > 0.995).sum())
    return bool(positive.size == values.size or 2 * ends > counts[1:-1].max())


def _is_soft(values: Array, top: float) -> bool:
    """Whether these are two plateaus joined by a thin ramp, or by a JPEG's ripples."""
    levels = np.rint(values.clip(0) * np.float32(_LEVELS / top)).astype(np.uint8)
    counts = np.bincount(levels.ravel("K"), minlength=_LEVELS + 1)
    lower, upper = np.split(counts, 2)
    has_plateau = counts[int(0.9 * _LEVELS) :].sum() > upper.sum() / 4
    is_thin = lower[lower.argmax() + 1 :].sum() < 20 * upper.sum()
    if not (has_plateau and is_thin and lower[1:].any() and upper[:-1].any()):
        return False
    # A label fills an area, where a ramp passes through each of its levels.
    passing = np.bincount(levels[_differs_from_both_neighbors(levels)], minlength=_LEVELS + 1)
    if np.mean((passing > counts / 2)[1:-1][counts[1:-1] > 0]) <= 0.5:
        return False
    # A ramp's contours run side by side, where those of a scan wind through its inside.
    outer, *inner = (_outline(levels > share * _LEVELS) for share in (0.15, 0.3, 0.5, 0.7))
    return max(inner) <= 1.25 * outer


def _differs_from_both_neighbors(levels: Array) -> Mask:
    differs = np.zeros_like(levels, bool)
    for axis in range(levels.ndim):
        along = np.moveaxis(levels, axis, 0)
        steps = along[1:] != along[:-1]
        np.moveaxis(differs, axis, 0)[1:-1] |= steps[1:] & steps[:-1]
    return differs


def _outline(region: Mask) -> int:
    return sum(int(np.diff(region, axis=axis).sum()) for axis in range(region.ndim))
