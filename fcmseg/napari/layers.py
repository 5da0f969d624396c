"""From napari's layers to what `segment` takes, and from its result back to layers."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.render.display import HIGHLIGHT, hex_code, label_colors
from fcmseg.results.result import Segmentation

_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


def values_of(image: Image | None) -> tuple[Array, int | None]:
    """The layer's finest values, and their `channel_axis`."""
    if image is None:
        raise InputError("there is no image layer: open an image first")
    values = np.asarray(_finest(image))
    if values.ndim > 2 and not (image.rgb and values.ndim == 3):
        # napari has settled which axes are colors; a last axis of 3 must not be taken for them.
        return values[..., :3] if image.rgb else values[..., None], -1
    is_odd_color = image.rgb and values.dtype.char not in "BHfd"
    return values.astype(np.float32) if is_odd_color else values, None


def marks_of(marks: Labels, image: Image) -> Array:
    """What is painted in a layer that must lie like the image."""
    corners = np.vstack([np.zeros(image.ndim), np.eye(image.ndim)])
    if marks.ndim != image.ndim or not all(
        np.allclose(marks.data_to_world(corner), image.data_to_world(corner)) for corner in corners
    ):
        raise InputError(f"{marks.name} is not placed like {image.name}: give both the same scale")
    return np.asarray(_finest(marks))


def shape_of(image: Image) -> tuple[int, ...]:
    return _finest(image).shape[: image.ndim]


def spacing_of(image: Image) -> list[float]:
    """An element's size along each axis under all of the layer's transforms."""
    steps = np.array([image.data_to_world(step) for step in np.eye(image.ndim)])
    return np.linalg.norm(steps - image.data_to_world(np.zeros(image.ndim)), axis=1).tolist()


def placed_like(image: Image, title: str) -> dict[str, Any]:
    """The name and placement of a layer that belongs to the image."""
    return {"name": f"{image.name} {title}", **{key: getattr(image, key) for key in _PLACEMENT}}


def result_layers(result: Segmentation, image: Image) -> list[Any]:
    """napari's tuples for the soft layers, the labels, and what lies between classes."""

    def layer(kind: str, title: str, content: Array, **style: Any) -> Any:
        return content, placed_like(image, title) | style, kind

    colors = [hex_code(color) for color in label_colors(result.model.class_names)]
    hidden = {"rgb": False, "visible": False, "blending": "additive", "contrast_limits": (0, 1)}
    soft = [
        layer("image", f"soft {title}", result.soft[..., j], colormap=colors[j], **hidden)
        for j, title in enumerate(result.model.class_names)
    ]
    by_label = dict([(None, "transparent"), *enumerate(colors, 1)])
    marked = {None: "transparent", 1: hex_code(np.array(HIGHLIGHT))}
    return [
        *soft,
        layer("labels", "labels", result.labels, colormap=by_label, metadata=result.summary),
        layer("labels", "between", result.between.astype(np.uint8), colormap=marked),
    ]


def _finest(layer: Image | Labels) -> Any:
    return layer.data[0] if layer.multiscale else layer.data
