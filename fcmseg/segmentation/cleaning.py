"""Taking noise and shading out of an image before it is clustered."""

from collections.abc import Callable

import numpy as np

from fcmseg.base.image import Array, Image, Mask
from fcmseg.base.settings.options import Options
from fcmseg.segmentation.resolving import classes_wanted

Extras = dict[str, Callable[[], Array]]

_FAR_FROM_ZERO = 256  # Ranges. Beyond, float32 would keep fewer than 16 bits of the range.


def cleaned(image: Image, inside: Mask | None, options: Options) -> tuple[Array, Array, Extras]:
    """The values with their bias and noise taken out, where that is asked for.

    The second array keeps its noise, since smoothing would take the texture with it.
    """
    smooths = bool(options.smooth) and "color" in options.weights
    if not (smooths or options.bias):
        return image.data, image.data, {}
    offset = _offset(image.data, inside)
    data = near_zero = image.data if offset is None else image.data - offset
    keep = np.broadcast_to(True, image.shape) if inside is None else inside

    def restored(values: Array) -> Array:
        return values if offset is None else values + offset * keep[..., None]

    if smooths:
        from fcmseg.spatial.noise import smooth

        data = smooth(data, inside, image.spacing, float(options.smooth or 0))
    if not options.bias:
        return restored(data), image.data, {}
    from fcmseg.spatial.bias import estimate_bias

    scale = None if options.bias is True else options.bias
    # The field is evaluated anew when it is needed, since it is as large as a channel.
    field = estimate_bias(data, inside, image.spacing, classes_wanted(options), scale)

    def corrected(values: Array = near_zero, out: Array | None = None) -> Array:
        out = np.zeros_like(values, np.float32) if out is None else out
        return restored(np.divide(values, field()[..., None], out=out, where=keep[..., None]))

    data = corrected(data, out=data if smooths else None)
    detailed = corrected() if options.smooth and "texture" in options.weights else data
    return data, detailed, {"bias": lambda: field() * keep, "corrected": corrected}


def _offset(data: Array, inside: Mask | None) -> Array | None:
    """What to take from each channel so that float32 keeps its range. None: nothing."""
    if data.itemsize <= 2:
        return None
    shown, axes = True if inside is None else inside[..., None], tuple(range(data.ndim - 1))
    low = np.minimum.reduce(data, axes, float, initial=np.inf, where=shown)
    high = np.maximum.reduce(data, axes, float, initial=-np.inf, where=shown)
    far = (low < high) & (np.abs(low) > _FAR_FROM_ZERO * (high - low))
    return np.where(far, low - (high - low), 0) if far.any() else None
