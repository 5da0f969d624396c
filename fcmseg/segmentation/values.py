"""The `photo` and `plain` presets, which differ in their feature space and usual c."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image, Mask, Scene
from fcmseg.base.options import Options
from fcmseg.engine.points import Block, RowPoints
from fcmseg.engine.solver import reordered
from fcmseg.features.rows import Elements, feature_rows, held_if_affordable
from fcmseg.features.space import FeatureSpace
from fcmseg.maps.layout import Layout
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.classes import applied, classes_wanted, fit_classes, misfit_notes
from fcmseg.segmentation.image_model import ImageModel

Extras = dict[str, Callable[[], Array]]


def segment_values(scene: Scene, options: Options, stored: ImageModel | None) -> Assignment:
    image, inside, c = with_bands(scene.image, options.bands), scene.inside, classes_wanted(options)
    if inside is not None and not inside.any():
        raise InputError("nothing is left to segment: all is transparent, NaN or masked out")
    seen = replace(image, valid=inside)
    space = stored.space.adapted_to(seen) if stored else space_for(seen, options)
    data, detailed, extras = _cleaned(image, inside, options)
    if options.standardize and not stored:
        space = space.standardized(feature_rows(data, inside, space, c)[1].survey)

    layout: Layout
    if options.weights.keys() == {"color"}:
        layout, points = feature_rows(data, inside, space, c)
    else:
        from fcmseg.features.mixing import mixed_rows

        whole = np.ones(image.shape, bool) if inside is None else np.ascontiguousarray(inside)
        layout = (elements := Elements(whole)).layout
        space, points = mixed_rows(image, data, detailed, elements, space, options.weights, c)
        points = held_if_affordable(points)

    model, details, notes = (
        (applied(stored, points), {}, misfit_notes(stored, points))
        if stored
        else fit_classes(points, space, options)
    )

    if space.has_color:
        centers = space.decode(model.centers)
    else:
        centers = _mean_values(model, points, elements.reader(data))
        if not stored:
            colors = FeatureSpace.of(seen, space.name)
            order = np.argsort(colors.lightness(colors.encode(centers)), kind="stable")
            model, centers = ImageModel(**vars(reordered(model, order))), centers[order]
        if options.smooth:
            notes += ("--smooth acts on color alone, which is not among the features",)
    found = Assignment(
        image=image,
        layout=layout,
        points=points,
        model=model,
        centers=centers,
        margin=options.margin,
        extras=extras,
        details=details,
        notes=notes,
    )
    return _without_specks(found, options.min_size or 0)


def with_bands(image: Image, bands: tuple[int, ...] | None) -> Image:
    """The image as if it had only these channels, counted from 1."""
    if bands is None:
        return image
    if max(bands) > image.channels:
        raise InputError(
            f"--bands names {max(bands)}, but it has {image.channels} channel(s); "
            "--channel-axis says which axis holds them"
        )
    data = np.stack([image.data[..., band - 1] for band in bands], axis=-1)
    if image.kind == "picture" and len(bands) == 2:  # Neither gray nor color.
        return replace(image, data=data, kind="array", value_range=None)
    return replace(image, data=data)


def space_for(image: Image, options: Options) -> FeatureSpace:
    has_colors = options.preset == "photo" and not (options.bands and len(options.bands) == 2)
    return FeatureSpace.of(image, options.space or ("lab" if has_colors else "values"))


def _mean_values(model: ImageModel, points: RowPoints, read: Callable[[slice], Array]) -> Array:
    """The centers that the classes would have among the stored values."""

    def sums(block: Block) -> Array:
        values = np.vstack([read(block.rows).T, np.ones(len(block.X))])
        # The tiny floor gives a class that is absent the mean of the image.
        weights = model.memberships(block.X).T.astype(float) ** model.m + 1e-200
        return np.einsum("ji,ki->jk", weights, values)

    totals = points.reduce(sums)
    return totals[:, :-1] / totals[:, -1:]


def _without_specks(found: Assignment, least: int) -> Assignment:
    if least < 2:
        return found
    from fcmseg.segmentation.specks import agreeing_with, without_specks

    layout, points, labels = without_specks(found.layout, found.points, found.ranking.first, least)
    split = replace(found, layout=layout, points=points)
    return replace(split, soft_rows=agreeing_with(labels, split.soft.read))


def _cleaned(image: Image, inside: Mask | None, options: Options) -> tuple[Array, Array, Extras]:
    """The values with their bias and noise taken out, where that is asked for.

    The second array keeps its noise, since smoothing would take the texture with it.
    """
    data, detailed, extras = image.data, image.data, Extras()
    if options.smooth and "color" in options.weights:
        from fcmseg.spatial.noise import smooth

        data = smooth(data, inside, image.spacing, float(options.smooth))
    if options.bias:
        from fcmseg.spatial.bias import estimate_bias

        scale = None if options.bias is True else options.bias
        field = estimate_bias(data, inside, image.spacing, classes_wanted(options), scale)
        keep = np.ones(image.shape, bool) if inside is None else inside

        def corrected(values: Array = image.data) -> Array:
            out = np.zeros_like(values, np.float32)
            return np.divide(values, field[..., None], out=out, where=keep[..., None])

        data, extras = corrected(data), {"bias": lambda: field * keep, "corrected": corrected}
        detailed = corrected() if options.smooth and "texture" in options.weights else data
    return data, detailed, extras
