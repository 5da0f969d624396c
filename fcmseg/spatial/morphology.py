"""Binary dilation by a box, with shifted views."""

from collections.abc import Sequence

import numpy as np

from fcmseg.base.image import Array, Mask


def dilate(mask: Mask, radius: int | Sequence[int] | Array = 1) -> Mask:
    """Dilate by `radius` elements along each axis. It spares the import of `scipy.ndimage`."""
    mask = mask.copy("K")
    for axis, count in enumerate(np.broadcast_to(radius, mask.ndim)):
        lines = np.moveaxis(mask, axis, 0)
        for _ in range(count):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return mask
