"""Where a scan has signal, as opposed to the blank that stripping or resampling left."""

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Mask
from fcmseg.brain.signal import background_of
from fcmseg.spatial.tiles import bounding_box

# As shares of the usual signal.
_DUST, _DEEPEST_RIPPLE, _EDGE = 0.02, 0.25, 0.1
_LEAST_DUST = 0.01  # Of the voxels that are not blank.


def without_ripples(scan: Array, filled: Mask) -> Mask:
    """Spline and sinc resampling spread faint ripples, of either sign, around a stripped brain."""
    some = (slice(None, None, 3),) * scan.ndim
    values = scan[some][filled[some]].astype(np.float64) - (background := background_of(scan))
    bright = values[values > np.abs(values).sum() / max(len(values), 1) / 2]
    if not len(bright):
        return filled
    usual = np.median(bright)
    has_dust = np.mean(values < _DUST * usual) > _LEAST_DUST
    if not has_dust or np.quantile(values, 0.01) < -_DEEPEST_RIPPLE * usual:  # As when z-scored.
        return filled
    return with_holes_filled(filled & (scan > background + _EDGE * usual), gaps=True) & filled


def with_holes_filled(mask: Mask, *, gaps: bool = False) -> Mask:
    """With `gaps`, what opens to the outside only through a narrow cleft is a hole too."""
    from scipy import ndimage

    mask = mask.copy("K")
    box = np.atleast_1d(np.squeeze(mask[bounding_box(mask)]))
    box |= ndimage.binary_fill_holes(box | ndimage.binary_closing(box) if gaps else box)
    return mask


def within_channels(data: Array, brain: Mask) -> tuple[Mask, list[str]]:
    """The part of the brain that every further channel covers, and notes."""
    notes = []
    for index in range(1, data.shape[-1]):
        blank = data[..., index] == background_of(data[..., index])
        if not (brain & blank).any():
            continue
        from scipy import ndimage

        # A dark voxel here and there is signal.
        blank = ndimage.binary_opening(blank, np.ones(np.minimum(blank.shape, 2)))
        if (share := np.count_nonzero(brain & blank) / np.count_nonzero(brain)) == 1:
            raise InputError(f"channel {index + 1} is blank throughout the brain: leave it out")
        if share:
            brain = brain > blank
            notes.append(f"{share:.1%} of the brain is blank in channel {index + 1}, and left out")
    return brain, notes
