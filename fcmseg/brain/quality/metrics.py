"""The figures and notes by which a reader judges a scan."""

import math
from typing import Any

from fcmseg.brain.anatomy.lesions import Lesions
from fcmseg.brain.result import Brain


def quality_of(
    brain: Brain, unit: str | None, given_contrast: str | None, lesions: Lesions | None
) -> dict[str, Any]:
    """Figures of the first channel. Noise is a share of the brain's median signal."""
    scan, region = brain.scan, brain.scan.region
    quality: dict[str, Any] = {}
    if unit == "mm" and region.inside.ndim == 3:
        voxel = math.prod(region.spacing) / 1000
        quality["total_volume_ml"] = region.packing.rows * voxel
        if lesions is not None:
            quality["lesion_volume_ml"] = float(lesions.shares.sum(dtype=float)) * voxel
    quality["noise_percent"] = 100 * float(scan.noise[0])
    gains = scan.biases[0].at_samples(region.grid)[scan.homogeneity > 0]
    quality["bias_min"], quality["bias_max"] = float(gains.min()), float(gains.max())
    if brain.signals:
        named = None if brain.registration else given_contrast
        quality["contrast"] = named or brain.signals.contrast()
        quality["gm_wm_contrast"] = float(brain.signals.gm_wm_contrast()[0])
    return quality | brain.quality


def signal_notes(brain: Brain, given_contrast: str | None) -> list[str]:
    """What the user should know about the tissues' signals."""
    notes = []
    if brain.signals and brain.signals.csf_resembles_gm(brain.scan.noise):
        notes.append("its CSF is hard to tell from GM, so both volumes are unsure: add `channels`")
    if (
        brain.signals
        and brain.registration
        and given_contrast not in (None, brain.signals.contrast())
    ):
        notes.append(
            f"it does not look like {given_contrast}, so the atlas alone has named the tissues"
        )
    return notes
