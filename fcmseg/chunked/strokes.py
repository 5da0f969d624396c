"""Strokes and their models on a slide or a Zarr or Dask image, with the results of memory."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fcmseg.base.fingerprints import fingerprint
from fcmseg.base.image import Array, Image, Scene, Strokes
from fcmseg.base.settings.options import Options
from fcmseg.chunked.fitting import Fit, with_range
from fcmseg.chunked.opening import open_volume
from fcmseg.chunked.overlap import overlapping_fit
from fcmseg.chunked.tasks import reporting
from fcmseg.chunked.volume import Tile, Volume
from fcmseg.load.annotations.sparse import sparse_strokes
from fcmseg.load.annotations.strokes import load_strokes
from fcmseg.load.faults import reading
from fcmseg.load.tiff.slide import tiled_series
from fcmseg.maps.tiling import Region, regions
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.sources import is_dask, is_zarr
from fcmseg.strokes.image import Record, Window
from fcmseg.strokes.preparation import prepare
from fcmseg.strokes.recipe import Result, TrainingSet, check_inputs, follow_strokes, training_set_in


def fit_strokes(volume: Volume, options: Options, stored: ImageModel | None) -> Fit:
    """One pass bins the image, a few windows train the model, and tiles apply it when asked."""
    check_inputs(volume.sources.strokes is not None, options, stored)
    strokes, source = _strokes_of(volume, options), _VolumeSource(volume)
    with reporting("reading", 0.0, 0.1):
        image = prepare(source, options, stored)
    result = follow_strokes(image, strokes, options, stored)

    whole = replace(volume.image, value_range=source.ranged().value_range)
    element = Scene(replace(whole, data=np.ones_like(whole.data[*[slice(1)] * len(whole.shape)])))
    assign, predictor = partial(_assign, result), result.predictor
    halo = predictor.halo or (0,) * len(whole.shape)
    first = source.element_inside
    fit = overlapping_fit(
        volume, assign(Tile.whole(element)), assign, halo, predictor.bytes_per_element, first
    )
    return replace(fit, digest=fingerprint([fit.digest.encode(), _contents(strokes)]))


def training_set(volume: Volume, options: Options, template: ImageModel | None) -> TrainingSet:
    """What the volume's strokes give to a shared model."""
    strokes = _strokes_of(volume, options)
    assert strokes
    return training_set_in(_VolumeSource(volume), strokes, options, template)


def _assign(result: Result, tile: Tile) -> Assignment:
    corner = [cut.start for cut in tile.window]
    return result.assign(tile.core_scene.image, _window(tile.scene), tile.core, corner)


def _window(scene: Scene) -> Window:
    return Window(scene.image.data, scene.inside)


@dataclass(eq=False)
class _VolumeSource:
    """A volume as a `Source`. A pass also notes its extreme values, and an element that counts."""

    volume: Volume
    extremes: Array | None = None
    element_inside: Array | None = None

    @property
    def image(self) -> Image:
        return self.volume.image

    def fold(
        self,
        function: Callable[[Window, Sequence[int]], Record],
        combine: Callable[[Record, Record], Record],
    ) -> Record:
        record, ends, self.element_inside = self.volume.fold(
            partial(_visit, function), partial(_combine, combine)
        )
        self.extremes = np.array(ends, self.image.data.dtype)
        return record

    def read(self, parts: Sequence[Region]) -> list[Window]:
        return self.volume.map_regions(_window, parts)

    def ranged(self) -> Image:
        assert self.extremes is not None
        return with_range(self.image, self.extremes)


def _visit(function: Callable[[Window, Sequence[int]], Any], tile: Tile) -> Any:
    (data, inside), corner = _window(tile.scene), np.array([cut.start for cut in tile.region])
    record = function(Window(data, inside), corner.tolist())
    if inside is None:
        return record, [data.min(), data.max()], corner
    if not inside.any():
        return record, [], None
    values, first = data[inside], np.unravel_index(inside.argmax(), inside.shape)
    return record, [values.min(), values.max()], corner + first


def _combine(combine: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    ends, inside = first[1] + second[1], second[2] if first[2] is None else first[2]
    return combine(first[0], second[0]), ends and [min(ends), max(ends)], inside


def _strokes_of(volume: Volume, options: Options) -> Strokes | None:
    """Shapes are drawn window by window, and of a chunked label image only the marks are held."""
    given, image = volume.sources.strokes, volume.image
    if given is None:
        return None
    is_tiled = image.format == "pyramid" and tiled_series(given) is not None
    if is_tiled or is_zarr(given) or is_dask(given):
        labels = open_volume(replace(volume.sources, mask=given, exclude=None), options).unchunked[
            -1
        ]
        if labels.shape[-1] == 1:
            with reading(given):
                return sparse_strokes(labels, list(regions(image.shape, volume.cutter.tile)))
        given = given if is_tiled else np.asarray(labels)
    blank = replace(image, data=np.broadcast_to(np.uint8(0), image.data.shape))
    return load_strokes(given, blank, lazily=True)


def _contents(strokes: Strokes | None) -> Any:
    if strokes and isinstance(strokes.labels, np.ndarray):
        return fingerprint([repr(strokes.names).encode(), strokes.labels.ravel().data]).encode()
    return pickle.dumps(strokes)
