"""The figures by which a reader judges a scan."""

import math
from typing import Any

import numpy as np

from fcmseg.brain.scan import CleanScan
from fcmseg.brain.tissues import Tissues


def quality_of(scan: CleanScan, tissues: Tissues | None, unit: str | None) -> dict[str, Any]:
    """Figures of the first channel. Noise is a share of the brain's median signal."""
    quality: dict[str, Any] = {}
    if unit == "mm" and scan.inside.ndim == 3:
        voxels = int(np.count_nonzero(scan.inside))
        quality["total_volume_ml"] = voxels * math.prod(scan.crop.spacing) / 1000
    quality["noise_percent"] = 100 * float(scan.noise[0])
    quality["bias_min"], quality["bias_max"] = scan.gain_range
    if tissues:
        _, gm, wm = tissues.peaks[:, 0].tolist()
        quality["contrast"] = tissues.contrast
        quality["gm_wm_contrast"] = 2 * abs(wm - gm) / (wm + gm)
    return quality
