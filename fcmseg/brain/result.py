"""A brain that is ready for the tissue model, found with the atlas or without."""

from dataclasses import dataclass, field
from typing import Any

from fcmseg.base.image import Array, Mask
from fcmseg.brain.preprocessing.cleaning import CleanScan
from fcmseg.brain.preprocessing.crop import Crop
from fcmseg.brain.registration.alignment import Registration
from fcmseg.brain.tissues.signals import Signals


@dataclass(frozen=True, eq=False)
class Brain:
    """The voxels of the scan's region get a label. Without `signals`, classes are only numbered."""

    crop: Crop
    stored: list[Array]  # The first channels as they were read, on the scan's grid.
    scan: CleanScan
    signals: Signals | None
    registration: Registration | None = None
    intracranial: Mask | None = None
    has_skull: bool = False  # Whether the outline is the intracranial mask's, and not the user's.
    resampled: list[Array] = field(default_factory=list)  # The others before cleaning, as rows.
    notes: list[str] = field(default_factory=list)
    quality: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
