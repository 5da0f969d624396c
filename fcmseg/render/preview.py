"""What the report's viewer shows of a result: a picture whole, or slices in three planes."""

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.render.display import shown_within
from fcmseg.render.preview_file import Stack, encode_preview
from fcmseg.render.views import choose_views

_PICTURE_SIDE, _SLICE_SIDE, _SLICES = 800, 256, 5
_SIDES = {"axial": "LR", "coronal": "LR", "sagittal": "PA"}


def draw_preview(image: Image, index: Array, labels: Array, objects: Array | None = None) -> str:
    """The text of preview.json. Only the mask shows.

    `index` holds each element's row plus one, or 0 outside the mask, and `labels` each row's class.
    `objects` numbers the image's objects, if any were found.
    """
    is_volume = sum(length > 1 for length in image.shape) > 2
    views = choose_views(image, index, _SLICE_SIDE if is_volume else _PICTURE_SIDE, slices=_SLICES)
    by_index = np.concatenate([np.zeros(1, labels.dtype), labels])
    classes = [by_index.take(view.of(index)) for view in views]
    values = [view.of(image.data).reshape(-1, image.channels) for view in views]
    inside = np.concatenate([own.ravel() for own in classes]) > 0
    pixels = shown_within(image, np.concatenate(values), inside)
    if objects is not None:
        for view, own in zip(views, classes, strict=True):
            _open_seams(own, view.of(objects))
    stacks = []
    for view, own in zip(views, classes, strict=True):
        shape = (-1, *own.shape[-2:])
        seen, pixels = np.split(pixels, [own.size])
        seen = seen.reshape(*shape, 3) if seen.shape[1] == 3 else seen.reshape(shape)
        aspect = round(float(view.extent[0] / view.extent[1]), 6)
        empty = Stack(view.name, _SIDES.get(view.name, ""), (0, 0, 0), aspect)
        stacks.append(empty.holding(seen, own.reshape(shape).astype(own.dtype.newbyteorder("<"))))
    return encode_preview(stacks)


def _open_seams(classes: Array, objects: Array) -> None:
    """Leave a line without a class between objects that touch, so that each gets an outline."""
    for axis in (-1, -2):
        own, numbers = np.moveaxis(classes, axis, 0), np.moveaxis(objects, axis, 0)
        own[1:][(numbers[1:] != numbers[:-1]) & (numbers[1:] > 0) & (numbers[:-1] > 0)] = 0
