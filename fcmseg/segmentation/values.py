"""The `photo` and `plain` presets, which differ in their feature space and usual c."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image, Mask, Scene
from fcmseg.base.settings.options import Options
from fcmseg.engine.first_run import expecting_pass
from fcmseg.engine.model import reordered
from fcmseg.engine.points import Block, RowPoints
from fcmseg.features.rows import Elements, feature_rows, held_if_affordable
from fcmseg.features.space import FeatureSpace
from fcmseg.load.arrays import some_channels
from fcmseg.maps.layout import Layout
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.classes import applied, fit_classes
from fcmseg.segmentation.cleaning import cleaned
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.outliers import OverImage
from fcmseg.segmentation.resolving import classes_wanted, preset_of
from fcmseg.segmentation.units import misfit_notes, space_in_units_of

ColorRows = Callable[[FeatureSpace], tuple[Layout, RowPoints]]


def segment_values(scene: Scene, options: Options, stored: ImageModel | None) -> Assignment:
    image, inside, c = with_bands(scene.image, options.bands), scene.inside, classes_wanted(options)
    require_elements(inside is None or bool(inside.any()))
    data, detailed, extras = cleaned(image, inside, options)
    color_rows = partial(feature_rows, data, inside, clusters=c)
    space = choose_space(replace(image, valid=inside), color_rows, options, stored)

    if options.weights.keys() == {"color"}:
        with expecting_pass(np.float32):
            assignment = classify(image, *color_rows(space), space, options, stored)
    else:
        from fcmseg.features.mixing import mixed_rows

        whole = np.ones(image.shape, bool) if inside is None else np.ascontiguousarray(inside)
        elements = Elements(whole)
        space, points = mixed_rows(image, data, detailed, elements, space, options, c)
        assignment = classify(
            image, elements.layout, held_if_affordable(points), space, options, stored
        )
        if not space.has_color:
            assignment = _with_mean_colors(
                assignment, elements.reader(data), inside, options, stored
            )
    return without_small_objects(replace(assignment, extras=extras), options.min_size or 0)


def require_elements(has_some: bool) -> None:
    if not has_some:
        raise InputError("nothing is left to segment: all is transparent, NaN or masked out")


def choose_space(
    image: Image, color_rows: ColorRows, options: Options, stored: ImageModel | None
) -> FeatureSpace:
    """The space of the image's colors. `color_rows` gives its elements in any such space."""
    if stored:
        return space_in_units_of(stored, image)
    usual = preset_of(options).space or ("lab" if image.kind == "picture" else "values")
    usual = "values" if options.bands and len(options.bands) == 2 else usual
    space = FeatureSpace.of(image, options.space or usual)
    return space.standardized(color_rows(space)[1].survey) if options.standardize else space


def classify(
    image: Image,
    layout: Layout,
    points: RowPoints,
    space: FeatureSpace,
    options: Options,
    stored: ImageModel | None,
    over_image: OverImage | None = None,
) -> Assignment:
    """Fit a model to the points or apply the stored one, whether they are in memory or not."""
    model, details, notes = (
        (applied(stored, points), {}, misfit_notes(stored, space, points))
        if stored
        else fit_classes(
            points, space, options, over_image or (lambda count: count(layout, points))
        )
    )
    return Assignment(
        image=image,
        layout=layout,
        points=points,
        model=model,
        centers=space.decode(model.centers) if space.has_color else model.centers,
        margin=options.margin,
        details=details,
        notes=notes,
    )


def with_bands(image: Image, bands: tuple[int, ...] | None) -> Image:
    """The image as if it had only these channels, counted from 1."""
    if bands is None:
        return image
    if max(bands) > image.channels:
        raise InputError(
            f"`bands` names {max(bands)}, but it has {image.channels} channel(s); "
            "`channel_axis` says which axis holds them"
        )
    data = some_channels(image.data, [band - 1 for band in bands])
    if image.kind == "picture" and len(bands) == 2:  # Neither gray nor color.
        return replace(image, data=data, kind="array", value_range=None)
    return replace(image, data=data)


def _with_mean_colors(
    assignment: Assignment,
    read: Callable[[slice], Array],
    inside: Mask | None,
    options: Options,
    stored: ImageModel | None,
) -> Assignment:
    """Classes of texture or place alone get their mean colors, and go from dark to light."""
    model, centers = assignment.model, _mean_values(assignment.model, assignment.points, read)
    if not stored:
        colors = FeatureSpace.of(replace(assignment.image, valid=inside), model.space.name)
        order = np.argsort(colors.lightness(colors.encode(centers)), kind="stable")
        model, centers = ImageModel(**vars(reordered(model, order))), centers[order]
    idle = ["`smooth` acts on color alone, which is not among the features"] * bool(options.smooth)
    return replace(assignment, model=model, centers=centers, notes=(*assignment.notes, *idle))


def _mean_values(model: ImageModel, points: RowPoints, read: Callable[[slice], Array]) -> Array:
    """The centers that the classes would have among the stored values."""

    def sums(block: Block) -> Array:
        values = np.vstack([read(block.rows).T, np.ones(len(block.X))])
        # The tiny floor gives a class that is absent the mean of the image.
        weights = model.memberships(block.X).T.astype(float) ** model.m + 1e-200
        return np.einsum("ji,ki->jk", weights, values)

    totals = points.reduce(sums)
    return totals[:, :-1] / totals[:, -1:]


def without_small_objects(assignment: Assignment, least: int) -> Assignment:
    if least < 2:
        return assignment
    from fcmseg.segmentation.small_objects import agreeing_with, sieved_rows

    layout, points, labels = sieved_rows(
        assignment.layout, assignment.points, assignment.ranking.first, least
    )
    split = replace(assignment, layout=layout, points=points)
    return replace(split, soft_rows=agreeing_with(labels, split.soft.read))
