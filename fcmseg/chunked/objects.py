"""Nuclei, and the objects of a class, in a slide or a volume that is read tile by tile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fcmseg.base.image import Array, Scene
from fcmseg.base.settings.options import Options
from fcmseg.chunked.fitting import Fit, TiledObjects
from fcmseg.chunked.overlap import core_of, overlapping_fit
from fcmseg.chunked.tasks import reporting
from fcmseg.chunked.volume import Tile, Volume
from fcmseg.maps.tiling import Region
from fcmseg.objects.classes import ClassObjects, class_signal, estimate_class, label_of
from fcmseg.objects.nuclei import LABEL, Nuclei, estimate_nuclei
from fcmseg.objects.parts import Part
from fcmseg.objects.sampling import Grid, sample_regions, sample_scene
from fcmseg.objects.tiles import Finder
from fcmseg.segmentation.assignment import Assignment, Objects
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.memory import TILE_BYTES_PER_ELEMENT

_FLAT_BYTES_PER_ELEMENT = 36  # A 2-D tile holds its maps, and is split up again for the work.


def fit_nuclei(volume: Volume, options: Options, stored: ImageModel | None) -> Fit:
    """The `nuclei` preset by tiles."""
    with reporting("reading", 0.0, 0.1):
        grid = Grid.of(volume.image)
        regions = sample_regions(grid, volume.map_regions)
        sample = sample_scene(grid, volume.map_regions, regions)
    nuclei = estimate_nuclei(grid, sample, options, stored)
    finder, find = nuclei.finder, partial(_find_nuclei, nuclei)
    # The sample stands for the whole in the objective and the validity indices.
    whole = tuple(slice(0, length) for length in sample.image.shape)
    on_sample = replace(
        finder, grid=Grid(sample.image.shape, tuple(range(len(whole))), grid.spacing)
    )
    codes = on_sample.find(sample, whole, [0] * len(whole))[1]
    assignment = nuclei.assignment(
        replace(volume.image, value_range=sample.image.value_range), codes
    )
    inside = volume.read(regions[0]).inside
    inside_at = np.array([cut.start for cut in regions[0]])
    inside_at += 0 if inside is None else np.unravel_index(inside.argmax(), inside.shape)
    assign = partial(_classes_of, find)
    fit = overlapping_fit(
        volume, assignment, assign, finder.halo, _bytes_per_element(finder), inside_at
    )
    return _with_objects(fit, LABEL, TiledObjects(finder, find))


def fit_with_objects(
    fit_classes: Callable[[ImageModel | None], Fit], options: Options, stored: ImageModel | None
) -> Fit:
    """The fit of classes, with the objects of the class `options.objects`."""
    fit = fit_classes(stored)

    def sampled(_: Sequence[Region], sample: Scene) -> Array:
        return class_signal(fit.assign(Tile.whole(sample)), label_of(options, fit.assignment.model))

    plan = estimate_class(fit.assignment, fit.volume.map_regions, sampled, options, stored is None)
    if plan.refitted:
        fit = fit_classes(plan.refitted)
    assignment = replace(
        fit.assignment, notes=(*(() if plan.refitted else fit.assignment.notes), *plan.notes)
    )
    finder, halo = plan.finder, plan.finder.wide_halo
    find, assign = partial(_find_class, fit.assign, plan), partial(_core_classes, fit.assign)
    tiled = overlapping_fit(fit.volume, assignment, assign, halo, _bytes_per_element(finder))
    tiled = replace(tiled, thumbnail=fit.thumbnail, done=fit.done)
    return _with_objects(tiled, plan.label, TiledObjects(finder, find))


def _bytes_per_element(finder: Finder) -> int:
    return _FLAT_BYTES_PER_ELEMENT if len(finder.grid.axes) == 2 else TILE_BYTES_PER_ELEMENT


def _with_objects(fit: Fit, label: int, objects: TiledObjects) -> Fit:
    unknown = Objects(label, np.empty(0, np.uint32), {})
    return replace(fit, assignment=replace(fit.assignment, objects=unknown), objects=objects)


def _find_nuclei(nuclei: Nuclei, tile: Tile) -> tuple[Assignment, list[Part]]:
    parts, codes = nuclei.finder.find(tile.scene, tile.core, [cut.start for cut in tile.window])
    return nuclei.assignment(tile.core_scene.image, codes), parts


def _classes_of(find: Callable[[Tile], tuple[Assignment, list[Part]]], tile: Tile) -> Assignment:
    return find(tile)[0]


def _find_class(
    assign: Callable[[Tile], Assignment], plan: ClassObjects, tile: Tile
) -> tuple[Assignment, list[Part]]:
    assignment, corner = assign(tile), [cut.start for cut in tile.window]
    parts, _ = plan.finder.find(tile.scene, tile.core, corner, plan.layers(assignment))
    return core_of(assignment, tile), parts


def _core_classes(assign: Callable[[Tile], Assignment], tile: Tile) -> Assignment:
    return assign(Tile.whole(tile.core_scene))
