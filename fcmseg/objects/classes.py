"""The objects of one class of any recipe's result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Mask, Scene
from fcmseg.base.parallel import map_blocks
from fcmseg.base.settings.options import Options
from fcmseg.maps.layout import Layout, is_whole
from fcmseg.maps.tiling import Region
from fcmseg.objects.detection.contrast import Field
from fcmseg.objects.detection.estimation import estimate
from fcmseg.objects.detection.parameters import CLASS
from fcmseg.objects.parts import joined
from fcmseg.objects.sampling import Grid, MapRegions, in_memory, sample_regions, sample_scene
from fcmseg.objects.summary import Totals, with_totals
from fcmseg.objects.tiles import Finder
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.values import segment_values

_LOWEST = -0.25  # Of the signal of two classes. Noise shows above this.


@dataclass(frozen=True, eq=False)
class ClassObjects:
    """What was estimated for the objects of a class.

    `refitted` is a model to use in place of the first, if an artifact had taken a class of that.
    """

    label: int
    finder: Finder
    refitted: ImageModel | None
    notes: tuple[str, ...]

    def layers(self, assignment: Assignment) -> Callable[[Region], list[Array]]:
        """What gives the class's signal and its soft values in a region."""
        soft = assignment.soft.derive(lambda soft: soft[self.label - 1], np.float32)
        return _painter(assignment.layout, _signal(assignment, self.label), soft)


def with_objects(
    assignment: Assignment, scene: Scene, options: Options, is_fitted: bool
) -> Assignment:
    """The assignment of an image in memory, with the objects of the class `options.objects`."""
    layout = assignment.layout
    shown = Scene(assignment.image, None if is_whole(layout) else assignment.inside())

    def sampled(regions: Sequence[Region], _: Scene) -> Array:
        paint = _painter(layout, _signal(assignment, label_of(options, assignment.model)))
        return Grid.of(assignment.image).mosaic([paint(region)[0] for region in regions])

    plan = estimate_class(assignment, in_memory(shown), sampled, options, is_fitted)
    if plan.refitted:
        assignment = replace(segment_values(scene, options, plan.refitted), notes=())
    shape, finder = assignment.image.shape, plan.finder
    whole = tuple(slice(0, length) for length in shape)
    parts = finder.find(shown, whole, [0] * len(shape), plan.layers(assignment))[0]
    objects = joined(finder.grid, parts, plan.label)
    assignment = replace(assignment, objects=objects, notes=(*assignment.notes, *plan.notes))
    return with_totals(assignment, finder, Totals.of(parts))


def estimate_class(
    assignment: Assignment,
    map_regions: MapRegions,
    sampled: Callable[[Sequence[Region], Scene], Array],
    options: Options,
    is_fitted: bool,
) -> ClassObjects:
    """Estimate the size of a class's objects from a sample of the image.

    Parameters
    ----------
    assignment, map_regions
        The classes, and the way to read parts of their image.
    sampled
        Gives the class's signal in the sample, from its regions or from their scene.
    options, is_fitted
        Resolved; and whether the classes were fitted to this image, and so may be fitted again.
    """
    image, model, grid = assignment.image, assignment.model, Grid.of(assignment.image)
    label = label_of(options, model)
    regions = sample_regions(grid, map_regions)
    sample = sample_scene(grid, map_regions, regions)
    models: list[ImageModel] = []

    def refit(kept: Mask) -> Field:
        again = segment_values(replace(sample, mask=kept), replace(options, bands=None), None)
        models.append(replace(again.model, settings=model.settings))
        return Field.of(class_signal(again, label), kept, _quantum(again, label))

    can_refit = is_fitted and model.c == 2 and model.preset in ("photo", "plain")
    field = Field.of(sampled(regions, sample), sample.inside, _quantum(assignment, label))
    radius = grid.radius(options.diameter)
    guess = estimate(field, grid.spacing, CLASS, radius, refit if can_refit else None)
    finder = Finder(
        grid=grid,
        detector=guess.detector,
        split=not options.no_split,
        expand=options.expand,
        white=image.value_range if model.space.name == "hed" and image.channels == 3 else None,
    )
    notes = [f"{guess.artifact} took no part in the fit"] * bool(guess.artifact)
    notes += [
        f"class {label} has no edges, as if it were noise or shading: "
        "only what stands far out of the field counts as an object"
    ] * (not guess.detector.has_edges)
    refitted = models[-1] if guess.artifact else None
    return ClassObjects(label, finder, refitted, tuple(notes))


def class_signal(assignment: Assignment, label: int) -> Array:
    """A map that is 0 at the center of the nearest other class, and 1 at that of this one."""
    return assignment.layout.paint(_signal(assignment, label))


def _painter(layout: Layout, *columns: Array) -> Callable[[Region], list[Array]]:
    """What gives each column of rows as a map of a region, with 0 outside."""
    if layout.counts is None:  # Maps are then no larger than rows.
        maps = [layout.paint(column) for column in columns]
        return lambda region: [one[region] for one in maps]
    tables = [np.insert(column, 0, 0) for column in columns]

    def paint(region: Region) -> list[Array]:
        index = layout.index_at(region).astype(np.intp)
        return [table.take(index) for table in tables]

    return paint


def _quantum(assignment: Assignment, label: int) -> float:
    """The signal's step from one stored integer to the next."""
    if assignment.image.data.dtype.kind not in "iu" or assignment.model.c == 1:
        return 0
    gaps = np.abs(np.delete(assignment.centers, label - 1, axis=0) - assignment.centers[label - 1])
    return 1 / max(float(gaps.max(axis=1).min()), 1e-9)


def label_of(options: Options, model: ImageModel) -> int:
    wanted, names = options.objects or "", model.class_names
    if len(names) == 1 and wanted.isdecimal():  # A blank field has one class, and no objects.
        return 1
    for label, name in enumerate(names, 1):
        if wanted.casefold() in (str(label), name.casefold()):
            return label
    raise InputError(
        f"`objects` names no class: give 1 to {len(names)}, or one of {', '.join(names)}"
    )


def _signal(assignment: Assignment, label: int) -> Array:
    """For each row, how far it lies on the way from the nearest other class to this one.

    Memberships are a function of this, but they level off near both centers and fall again beyond
    them, which hides dim objects and the seams between bright ones.
    """
    model = assignment.model
    if model.c == 1:
        return np.zeros(assignment.layout.rows, np.float32)
    if assignment.soft_rows or model.covariances is not None:  # Distance does not decide the label.
        soft = assignment.soft.derive(lambda soft: soft[label - 1], np.float32)
        return np.where(assignment.ranking.first == label, np.maximum(soft, 0.5), 0)
    # A camera's gray values are proportional to the light, and lightness is not.
    is_gray = model.space.mixture is None and model.space.channels == 1
    as_measured = model.space.decode if is_gray else np.asarray
    centers = as_measured(model.centers)
    ways = centers[label - 1] - np.delete(centers, label - 1, axis=0)
    ways /= np.square(ways).sum(axis=1, keepdims=True) + 1e-300
    signal = np.empty(assignment.layout.rows, np.float32)
    # A class beyond the nearest, such as glass around cytoplasm, is not the objects' background.
    lowest = _LOWEST if model.c == 2 else 0

    def fill(rows: slice) -> None:
        beyond = as_measured(assignment.points.read(rows)) - centers[label - 1]
        signal[rows] = np.maximum(1 + np.einsum("jk,ik->ji", ways, beyond).min(axis=0), lowest)

    map_blocks(fill, assignment.soft.blocks)
    return signal
