"""Strokes that were painted in colors: on a transparent layer, a plain background or a copy."""

import re
from collections.abc import Sequence

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image, Strokes

# In the order in which they become classes.
COLORS = {
    "red": (230, 20, 20),
    "green": (20, 200, 40),
    "blue": (20, 60, 230),
    "yellow": (250, 240, 20),
    "magenta": (240, 20, 240),
    "cyan": (20, 230, 240),
    "orange": (255, 140, 10),
    "purple": (130, 40, 160),
    "pink": (255, 175, 200),
    "brown": (140, 85, 45),
    "white": (255, 255, 255),
    "gray": (128, 128, 128),
    "black": (0, 0, 0),
}
_AS_CODE = (1 << 16, 1 << 8, 1)
_CHANGED = 40  # Levels. Saving a picture again as JPEG moves it by less.
_SAME_PAINT, _SAME_EXACT_PAINT = 70, 12
_FRINGE = 3  # Pixels from a stroke within which other colors may be its soft edge.
_MOST_PAINTS, _MOST_TRIES, _LEAST_DAB = 32, 200, 6


def painted_strokes(layer: Image, image: Image) -> Strokes:
    """One class for each color of paint, named after it. Soft edges are left unmarked."""
    colors = _as_bytes(layer)
    alpha = colors[..., 3] if layer.channels == 4 else layer.alpha
    painted = None if alpha is None or alpha.min() > 0 else alpha > alpha.max() / 2
    colors = np.broadcast_to(colors[..., :3], (*layer.shape, 3))
    # A picture with transparent parts keeps them in a copy, where they set off no strokes.
    is_layer = painted is not None and (
        image.alpha is None or 2 * np.count_nonzero(painted) < np.count_nonzero(image.alpha)
    )
    is_lossy = False
    if painted is None or not is_layer:
        change = _change(colors, image)
        changed = change > _CHANGED
        is_lossy = bool(np.count_nonzero(change) > 10 * np.count_nonzero(changed))
        painted = changed if painted is None else changed & painted

    places = np.argwhere(painted)
    paints, labels = list[Array](), np.zeros(layer.shape, np.uint8)
    used = colors[painted].astype(np.int32)
    is_exact = len(np.unique(used @ _AS_CODE)) <= _MOST_PAINTS
    for paint, own in _paints(used, is_exact):
        at = places[own]
        is_noise = is_lossy and _is_scattered(at, labels.shape)
        if not is_noise and not _is_fringe(at, labels, 1 if is_exact else _FRINGE):
            paints.append(paint)
            labels[*at.T] = len(paints)
        if len(paints) > _MOST_PAINTS:
            raise InputError(
                f"it holds more than {_MOST_PAINTS} colors of paint; use an opaque brush, "
                "or save only the layer with the strokes, as PNG"
            )
    return Strokes(labels, _names(paints))


def paints_of(names: Sequence[str]) -> list[tuple[int, ...]]:
    """The colors that these classes are named after. Empty unless all of them are."""
    paints = [
        tuple(bytes.fromhex(name[1:])) if re.fullmatch("#[0-9a-f]{6}", name) else COLORS.get(name)
        for name in names
    ]
    return [paint for paint in paints if paint] if all(paints) else []


def _as_bytes(image: Image) -> Array:
    if image.data.dtype == np.uint8:
        return image.data
    low, high = image.value_range or (0, np.nanmax(image.data) or 1)
    unit = (np.nan_to_num(image.data.astype(np.float32)) - low) / (high - low)
    return np.rint(255 * unit.clip(0, 1)).astype(np.uint8)


def _change(colors: Array, image: Image) -> Array:
    """How far the colors are from what is under the paint: the picture, one color, or any gray."""
    some = (slice(None, None, max(min(image.shape) // 64, 1)),) * len(image.shape)
    plain = np.median(colors[some].reshape(-1, 3), axis=0).astype(np.uint8)
    grounds = [np.broadcast_to(plain, colors.shape)]
    if image.channels in (1, 3):
        grounds.insert(0, np.broadcast_to(_as_bytes(image), colors.shape))
    errors = [np.quantile(_gap(colors[some], ground[some]), 0.5) for ground in grounds]
    misses = [np.mean(_gap(colors[some], ground[some]) > _CHANGED) for ground in grounds]
    best = np.lexsort([errors, misses])[0]
    if errors[best] <= _CHANGED / 4:
        if best == len(grounds) - 1 and np.ptp(plain) > _CHANGED:  # No canvas, but a large class.
            return np.full(image.shape, 255, np.uint8)
        return _gap(colors, grounds[best])
    # A viewer may have stretched a gray image before it was painted on.
    if np.median(np.ptp(colors[some], axis=-1)) <= 2 and image.channels == 1:
        return _gap(colors, np.roll(colors, 1, axis=-1))
    raise InputError(
        "it is neither a label image, nor paint on a transparent layer, a plain background or a "
        "copy of this picture; save only the layer with the strokes, as PNG"
    )


def _gap(first: Array, second: Array) -> Array:
    """The largest difference among the channels, without leaving uint8."""
    gap = np.zeros(first.shape[:-1], np.uint8)
    for channel in range(3):
        a, b = first[..., channel], second[..., channel]
        np.maximum(gap, np.maximum(a, b) - np.minimum(a, b), out=gap)
    return gap


def _paints(colors: Array, is_exact: bool) -> list[tuple[Array, Array]]:
    """The commonest colors, each with the rows that are near it."""
    bins = (colors if is_exact else colors >> 4) @ _AS_CODE
    left, paints = np.arange(len(colors)), list[tuple[Array, Array]]()
    while len(left) and len(paints) < _MOST_TRIES:
        occupied, counts = np.unique(bins[left], return_counts=True)
        paint = np.median(colors[left[bins[left] == occupied[counts.argmax()]]], axis=0)
        gaps = np.linalg.norm(colors[left] - paint, axis=1)
        near = gaps <= (_SAME_EXACT_PAINT if is_exact else _SAME_PAINT)
        paints.append((paint, left[near]))
        left = left[~near]
    return paints


def _is_scattered(places: Array, shape: tuple[int, ...]) -> bool:
    """Whether these are specks, as JPEG leaves them: a brush fills squares of 2 × 2."""
    flat, row = np.ravel_multi_index(tuple(places.T), shape), shape[-1]
    solid = np.isin(flat[:, None] + [1, row, row + 1], flat).all(axis=1)
    return bool(solid.sum() < max(len(flat) / 3, _LEAST_DAB))


def _is_fringe(places: Array, labels: Array, reach: int) -> bool:
    """Whether nearly all of these places lie beside a stroke that is already known."""
    places = places[:: len(places) // 512 + 1]
    steps = np.argwhere(np.ones((2 * reach + 1,) * labels.ndim)) - reach
    around = (places[:, None] + steps).clip(0, np.array(labels.shape) - 1)
    return bool(labels[*around.T].any(axis=0).mean() > 0.7)


def _names(paints: list[Array]) -> tuple[str, ...]:
    """Everyday names, or hex codes where two paints would share one."""
    known = np.array([*COLORS.values()])
    names = [[*COLORS][np.square(known - paint).sum(axis=1).argmin()] for paint in paints]
    codes = ["#" + bytes(paint.astype(np.uint8)).hex() for paint in paints]
    return tuple(
        name if names.count(name) == 1 else code for name, code in zip(names, codes, strict=True)
    )
