"""Where a scan has signal, as opposed to the blank that stripping or resampling left."""

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Mask, Scene
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.preprocessing.intensity import background_of, typical_signal
from fcmseg.spatial.components import connected_to
from fcmseg.spatial.masked import overlapping_slabs
from fcmseg.spatial.morphology import dilate
from fcmseg.spatial.tiles import bounding_box


def filled_part(scene: Scene, scan: Array) -> Mask:
    """What is valid, under the user's mask and not blank. The excluded voxels are among them."""
    filled, valid = scan != background_of(scan), scene.image.valid
    if valid is not None:
        filled &= valid
    if scene.mask is not None:
        mask = scene.mask if valid is None else scene.mask & valid
        # A few dark voxels belong to a mask; a stripped rim does not.
        few = np.count_nonzero(mask > filled) <= 0.02 * np.count_nonzero(mask)
        filled = mask if few else mask & filled
    if not filled.any():
        raise InputError("there is nothing to segment: all is zero, constant, NaN or masked out")
    if scene.exclude is not None and not (filled > scene.exclude).any():
        raise InputError("`exclude` leaves nothing of the brain")
    return filled


def without_ringing(scan: Array, filled: Mask, background: float) -> Mask:
    """Spline and sinc resampling leave faint ringing, of either sign, around a stripped brain."""
    some = (slice(None, None, 3),) * scan.ndim
    values = scan[some][filled[some]].astype(np.float64) - background
    if not len(values):
        return filled
    p, typical = PARAMETERS, typical_signal(values)
    lowest = np.quantile(values, 0.01) / typical
    if not p.deepest_ringing < lowest < p.ringing_level:  # Far lower values are z-scores.
        return filled
    return _with_holes_filled(filled & (scan > background + p.brain_edge * typical)) & filled


def _with_holes_filled(mask: Mask) -> Mask:
    """What opens to the outside only through a narrow cleft is a hole too."""
    box = np.atleast_1d(np.squeeze(mask[bounding_box(mask)]))
    rim = np.pad(np.zeros(np.add(box.shape, 2), bool), 1, constant_values=1)
    outside = dilate(connected_to(~dilate(np.pad(box, 2)), rim))
    box |= ~outside[(slice(2, -2),) * box.ndim]
    return mask


def blank_part(values: Array, background: float) -> Mask:
    """Where a channel shows nothing. A dark voxel here and there is signal."""
    blank = np.empty(values.shape, bool)
    for slab in overlapping_slabs(values.shape, 3):
        own = np.ascontiguousarray(values[slab.whole] == background)
        blank[slab.core] = (own & dilate(~dilate(~own), 2) if own.any() else own)[slab.inner]
    return blank
