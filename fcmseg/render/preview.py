"""What the report's viewer shows of a result: a picture whole, or slices in three planes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.maps.layout import Layout
from fcmseg.render.display import shown_within
from fcmseg.render.preview_file import CLASSES, Stack, encode_preview
from fcmseg.render.views import View, choose_views, mask_of_volume

_PICTURE_SIDE, _DETAIL_SIDE, _SLICE_SIDE, _SLICES = 800, 512, 256, 5
_SIDES = {"axial": "LR", "coronal": "LR", "sagittal": "PA"}
_MOST_LABELS = 65_535


def draw_preview(image: Image, layout: Layout, labels: Array, layers: Mapping[str, Array]) -> str:
    """The text of preview.json. Only the mask shows.

    Parameters
    ----------
    layout, labels
        Where the rows lie, and each row's class.
    layers
        Further label images on the image's grid, such as "objects" or "lesions".

    Returns
    -------
    str
    """
    is_volume = sum(length > 1 for length in image.shape) > 2
    mask = mask_of_volume(layout)
    views = choose_views(image, mask, _SLICE_SIDE if is_volume else _PICTURE_SIDE, slices=_SLICES)
    if is_volume and "lesions" in layers:
        views = [_through(view, layers["lesions"]) for view in views]

    def classes_in(view: View) -> Array:
        index = layout.index_at(view.coordinates)
        return labels.take(index.astype(np.intp) - 1) * (index > 0)

    classes = [classes_in(view) for view in views]
    stacks = [Stack(view.name, _SIDES.get(view.name, ""), (), _aspect(view)) for view in views]
    if len(views) == 1 and classes[0].ndim == 2 and max(image.shape) > _PICTURE_SIDE:
        outlined = views[0].of(layers["objects"]) if "objects" in layers else classes[0]
        detail, box = _detail(choose_views(image, mask, max(image.shape))[0], outlined)
        views, classes = [*views, detail], [*classes, classes_in(detail)]
        stacks.append(Stack(detail.name, stacks[0].sides, (), _aspect(detail), box=box))

    values = [view.of(image.data).reshape(-1, image.channels) for view in views]
    inside = np.concatenate([own.ravel() for own in classes]) > 0
    pixels = shown_within(image, np.concatenate(values), inside)
    for place, (view, own) in enumerate(zip(views, classes, strict=True)):
        shape = (-1, *own.shape[-2:])
        seen, pixels = np.split(pixels, [own.size])
        seen = seen.reshape(*shape, 3) if seen.shape[1] == 3 else seen.reshape(shape)
        drawn = {CLASSES: own, **{name: _wrapped(view.of(map)) for name, map in layers.items()}}
        stacks[place] = stacks[place].holding(seen, {n: m.reshape(shape) for n, m in drawn.items()})
    return encode_preview(stacks)


def _aspect(view: View) -> float:
    return round(float(view.extent[0] / view.extent[1]), 6)


def _wrapped(labels: Array) -> Array:
    """Numbers need only differ between neighbors."""
    if labels.max() <= _MOST_LABELS:
        return labels
    return np.where(labels, labels % _MOST_LABELS + 1, 0)


def _through(view: View, marked: Array) -> View:
    """With one of its middle slices moved to where most is marked, which all might miss."""
    stacked = [axis for axis, at in enumerate(view.coordinates) if at.ndim == 3 and len(at) > 2]
    if not stacked or not marked.any():
        return view
    coordinates, axis = list(view.coordinates), stacked[0]
    most = np.argmax(marked.sum(axis=tuple(set(range(marked.ndim)) - {axis})))
    depths = coordinates[axis] = coordinates[axis].copy()
    if most not in depths:
        depths[1 + np.argmin(abs(depths[1:-1] - most))] = most
        depths[:] = np.sort(depths, axis=0)[:: 1 if depths[0] < depths[-1] else -1]
    return replace(view, coordinates=tuple(coordinates))


def _detail(whole: View, thinned: Array) -> tuple[View, list[float]]:
    """The part of `whole` in which its `thinned` labels have the most outlines, and its box."""
    shape = np.array(np.broadcast_shapes(*(at.shape for at in whole.coordinates)))
    size = np.minimum(shape, _DETAIL_SIDE)
    edges = np.diff(thinned, axis=1, prepend=thinned[:, :1]) != 0
    height, width = np.maximum(size * edges.shape // shape, 1)
    sums = np.pad(edges.cumsum(0, np.int32).cumsum(1, np.int32), ((1, 0), (1, 0)))
    sums = sums[height:] - sums[:-height]  # A summed-area table gives the count in every window.
    sums = sums[:, width:] - sums[:, :-width]
    best = np.array(np.unravel_index(sums.argmax(), sums.shape))
    top, left = np.minimum(best * shape // edges.shape, shape - size)
    cuts = slice(top, top + size[0]), slice(left, left + size[1])
    coordinates = tuple(
        at[
            *(
                cut if length > 1 else slice(None)
                for cut, length in zip(cuts, at.shape, strict=True)
            )
        ]
        for at in whole.coordinates
    )
    down, across = (size / shape).tolist()
    extent = whole.extent[0] * across, whole.extent[1] * down
    box = [float(left / shape[1]), float(top / shape[0]), across, down]
    return View(coordinates, extent, "detail at full resolution"), box
