"""Find the brain: under the user's mask, in a stripped scan, or by extracting it from a head."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fcmseg.base.errors import InputError, MaskNeededError, import_extra
from fcmseg.base.image import Image, Mask, Scene
from fcmseg.base.parallel import thread_count
from fcmseg.brain.coverage import within_channels, without_ripples
from fcmseg.brain.head import has_skull
from fcmseg.brain.signal import Scale, background_of
from fcmseg.spatial.tiles import bounding_box

_BRAIN_ML = (250, 2800)  # From a newborn's to more than any adult's, with its fluid.
_WHOLE_HEAD_MM = 110
_ONE_AT_A_TIME = threading.Lock()  # The network takes over a gigabyte, whatever the scan's size.
_OTHER_WAYS = "give a brain mask with --mask, or use --preset plain for unnamed classes"
_IF_STRIPPED = "If it is stripped already, give it as its own --mask, with --contrast"


def find_brain(scene: Scene, spacing: Sequence[float], trusted: bool) -> tuple[Mask, list[str]]:
    """The voxels to segment, Fortran-ordered, and notes. A `trusted` mask may hold any layers."""
    image = scene.image
    scan = image.data[..., 0]
    filled = scan != background_of(scan)
    inside = replace(scene, exclude=None).inside
    if inside is None:
        inside = filled
    elif scene.mask is None or np.count_nonzero(inside > filled) > 0.02 * np.count_nonzero(inside):
        inside = inside & filled  # A few dark voxels belong to a mask; a stripped rim does not.
    if not inside.any():
        raise InputError("there is nothing to segment: all is zero, constant, NaN or masked out")

    notes = []
    if scene.mask is None:
        inside = without_ripples(scan, inside)
        if _is_head(image, inside, spacing):
            inside = _extract(image, spacing) & (True if image.valid is None else image.valid)
            notes.append("the brain was extracted from the head by deepbet")
        elif inside[bounding_box(inside)].mean() > 0.97:
            raise MaskNeededError(
                f"it has no background, so it is no stripped brain: {_OTHER_WAYS}"
            )
    elif not trusted and _is_head(image, inside, spacing):
        raise MaskNeededError(
            "the mask seems to hold scalp or skull: give a tighter --mask, or add --contrast to "
            "use this one as it is"
        )
    if scene.exclude is not None and not (inside := inside > scene.exclude).any():
        raise InputError("--exclude leaves nothing of the brain")
    inside, gaps = within_channels(image.data, inside)
    return np.asfortranarray(inside), notes + gaps


def _milliliters(inside: Mask, spacing: Sequence[float]) -> float:
    return np.count_nonzero(inside) * math.prod(spacing) / 1000


def _is_head(image: Image, inside: Mask, spacing: Sequence[float]) -> bool:
    if image.unit == "mm" and _milliliters(inside, spacing) > _BRAIN_ML[1]:
        return True
    box, scan = bounding_box(inside), image.data[..., 0]
    values = scan[box].T[inside[box].T]
    zero = Scale.of(values[:: 1 + len(values) // 100_000], background_of(scan)).zero
    return has_skull(scan[box], zero, inside[box], spacing)


def _extract(image: Image, spacing: Sequence[float]) -> Mask:
    """Run deepbet, which was trained on whole T1-weighted heads."""
    lengths = np.multiply(image.shape, spacing)
    if image.affine is None or len(lengths) != 3 or lengths.min() < _WHOLE_HEAD_MM:
        raise MaskNeededError(
            f"it seems to show skull or scalp, and too little of the head to extract the brain: "
            f"{_OTHER_WAYS}. {_IF_STRIPPED}"
        )
    try:
        deepbet = import_extra("deepbet", "brain", "extracting the brain")
    except ImportError as error:
        raise MaskNeededError(
            f"it seems to be a head with its skull. Either {_OTHER_WAYS}; {error}. {_IF_STRIPPED}"
        ) from error
    import nibabel
    import torch

    torch.set_num_threads(thread_count())
    head = nibabel.Nifti1Image(np.nan_to_num(image.data[..., 0].astype(np.float32)), image.affine)
    try:
        with _ONE_AT_A_TIME:
            brain = np.asarray(deepbet.BrainExtraction(no_gpu=True).run(head)[1].dataobj) > 0
    except (AssertionError, ValueError):  # How deepbet says that it found nothing.
        brain = np.zeros(image.shape, bool)
    if _milliliters(brain, spacing) < _BRAIN_ML[0] or _is_head(image, brain, spacing):
        raise MaskNeededError(f"no brain could be extracted from it: {_OTHER_WAYS}. {_IF_STRIPPED}")
    return brain
