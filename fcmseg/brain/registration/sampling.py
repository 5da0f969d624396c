"""Bring a brain's map to the coarser grid of a registration."""

from collections.abc import Callable, Sequence

import numpy as np

from fcmseg.base.image import Array
from fcmseg.brain.registration.field import resample
from fcmseg.spatial.filters import gaussian, gaussian_radius
from fcmseg.spatial.masked import Packing, overlapping_slabs

_TRUNCATE = 2.5


def downsampled(
    make: Callable[[slice], Array],
    packing: Packing,
    sigma: Array,
    to_box: Array,
    shape: Sequence[int],
    rim: int = 0,
) -> Array:
    """Blur a map against aliasing, and interpolate it on another grid.

    Parameters
    ----------
    make, packing
        Gives a run of the map's rows, and where they lie. It is 0 outside their mask.
    sigma
        The blur's standard deviation along each axis of the box, in voxels.
    to_box, shape
        The 4×4 matrix from an index in the grid to one in the box, and the grid's shape.
    rim
        With 1, the map is 0 beyond the box. With 0, the box's faces continue.

    Returns
    -------
    volume
        float32.
    """
    # What is blurred by more than a voxel loses nothing if every other one is left out.
    steps, parts = np.ceil(sigma).clip(1).astype(int), []
    for slab in overlapping_slabs(packing.shape, gaussian_radius(sigma[0], _TRUNCATE)):
        volume = Packing(packing.inside[slab.whole]).unpack(make(packing.span(slab.whole)))
        volume = gaussian(volume, sigma, truncate=_TRUNCATE)[slab.inner]
        volume = volume[-slab.core.start % steps[0] :: steps[0], :: steps[1], :: steps[2]].copy()
        parts.append(volume)
    to_parts = to_box[:3] / steps[:, None]
    to_parts[:, 3] += rim
    return resample(np.pad(np.concatenate(parts), rim)[None], to_parts, shape)[0]
