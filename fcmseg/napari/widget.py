"""The widget: napari builds its controls from the signature of `segment_layer`."""

import warnings
from typing import Annotated, Any

import numpy as np
from napari.layers import Image, Labels
from napari.types import LayerDataTuple

from fcmseg.api import segment
from fcmseg.base.errors import FcmsegWarning, InputError
from fcmseg.base.image import Array
from fcmseg.base.methods import METHODS
from fcmseg.base.presets import PRESETS
from fcmseg.render.display import HIGHLIGHT, distinct_colors, hex_code
from fcmseg.results.result import Segmentation

_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


def segment_layer(
    image: Image,
    mask: Labels | None = None,
    preset: Annotated[str, {"choices": ["auto", *PRESETS]}] = "auto",
    c: Annotated[int, {"min": 0, "max": 255}] = 0,
    method: Annotated[str, {"choices": [*METHODS]}] = "fcm",
    m: Annotated[float, {"min": 0, "max": 10, "step": 0.1}] = 0,
    smooth: bool = False,
    bias: bool = False,
    margin: Annotated[float, {"min": 0, "max": 1, "step": 0.05}] = 0.2,
) -> list[LayerDataTuple]:
    """Segment a layer into soft layers, labels, and what lies between classes.

    Parameters
    ----------
    image : Image
        A picture or a volume. Of several resolutions, the finest is used.
    mask : Labels
        Segment only where this is painted.
    preset : str
        Auto takes photo for a picture and plain for a volume. Choose brain for an MRI scan.
    c : int
        The number of classes. 0 takes the preset's.
    method : str
        Fuzzy or possibilistic c-means, Gustafson-Kessel, or a Gaussian mixture.
    m : float
        Fuzziness; 1 is k-means. 0 takes the usual one.
    smooth : bool
        Suppress noise. The brain preset always does.
    bias : bool
        Even out shading. The brain preset always does.
    margin : float
        Soft values this close are between classes.
    """
    if image is None:
        raise InputError("there is no image layer: open an image first")
    if mask is not None and not _lies_like(mask, image):
        raise InputError(f"{mask.name} is not placed like {image.name}: give both the same scale")
    options = {
        "mask": None if mask is None else np.asarray(_finest(mask)) != 0,
        "spacing": _spacing(image),
        "preset": None if preset == "auto" else preset,
        "c": c or None,
        "method": method,
        "m": m or None,
        "smooth": smooth or None,
        "bias": bias or None,
        "margin": margin,
    }
    # Not as a Future: napari would add its layers from the working thread, which Qt forbids.
    result = _segmented(np.asarray(_finest(image)), image.rgb, options)
    for note in result.summary["notes"]:
        warnings.warn(f"{image.name}: {note}", FcmsegWarning, stacklevel=2)
    return _layers(result, image)


def _finest(layer: Image | Labels) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _lies_like(mask: Labels, image: Image) -> bool:
    corners = np.vstack([np.zeros(image.ndim), np.eye(image.ndim)])
    return mask.ndim == image.ndim and all(
        np.allclose(mask.data_to_world(corner), image.data_to_world(corner)) for corner in corners
    )


def _spacing(image: Image) -> list[float]:
    """An element's size along each axis under all of the layer's transforms."""
    steps = np.array([image.data_to_world(step) for step in np.eye(image.ndim)])
    return np.linalg.norm(steps - image.data_to_world(np.zeros(image.ndim)), axis=1).tolist()


def _segmented(values: Array, rgb: bool, options: dict[str, Any]) -> Segmentation:
    if values.ndim > 2 and not (rgb and values.ndim == 3):
        # napari has settled which axes are colors; a last axis of 3 must not be taken for them.
        values, options["channel_axis"] = values[..., :3] if rgb else values[..., None], -1
    elif rgb and values.dtype.char not in "BHfd":
        values = values.astype(np.float32)
    return segment(values, **options)


def _layers(result: Segmentation, image: Image) -> list[Any]:
    placement = {key: getattr(image, key) for key in _PLACEMENT}

    def layer(kind: str, title: str, content: Array, **style: Any) -> Any:
        return content, {"name": f"{image.name} {title}", **placement, **style}, kind

    colors = [hex_code(color) for color in distinct_colors(result.model.c)]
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
