"""Leave out the bone that a loose mask holds, where no tissue is as dark.

On T2 and PD it would pass for white matter, or take a class and shift every name. On T1 and FLAIR
it looks like fluid, and stays.
"""

import numpy as np

from fcmseg.base.image import Mask
from fcmseg.brain.coverage import with_holes_filled
from fcmseg.brain.names import Anatomy
from fcmseg.brain.scan import CleanScan
from fcmseg.maps.layout import MaskLayout

_BRIGHT_FLUID = ("t2", "pd")
_DARKER = 0.45  # Than the darkest tissue.
# As shares of the brain. Dark fluid would fill the ventricles, and even small ones are more.
_LEAST_BONE, _MOST_DEEP = 0.015, 0.008


def without_bone(
    brain: Mask, scan: CleanScan, anatomy: Anatomy, contrast: str | None
) -> Mask | None:
    """A smaller mask, or None if this one will do."""
    if (level := _bone_level(scan, anatomy, contrast)) is None:
        return None
    tissue = MaskLayout(brain).paint(scan.crop.gather(scan.planes)[0] > level)
    tighter = with_holes_filled(tissue) & brain  # Nuclei rich in iron can be as dark.
    return tighter if np.count_nonzero(tighter) < (1 - _LEAST_BONE / 2) * brain.sum() else None


def _bone_level(scan: CleanScan, anatomy: Anatomy, contrast: str | None) -> float | None:
    """The first channel's signal below which all is bone."""
    if contrast not in (None, *_BRIGHT_FLUID):
        return None
    low, middle, _ = np.sort(anatomy.peaks[:, 0])
    has_a_class = low < _DARKER * middle
    level = float((low + middle) / 2 if has_a_class else _DARKER * low)
    dark = scan.samples[:, 0] < level
    if dark.mean() < _LEAST_BONE or np.mean(dark & anatomy.deep()) > _MOST_DEEP:
        return None
    if contrast is None and (reading := anatomy.reading()):
        contrast = reading[1]
    # With bone for its fluid, PD reads as FLAIR.
    return level if contrast in _BRIGHT_FLUID or (has_a_class and contrast != "t1") else None
