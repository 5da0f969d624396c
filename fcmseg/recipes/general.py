"""The `photo` and `plain` presets, which differ in their feature space and usual c."""

from collections.abc import Callable

import numpy as np

from fcmseg.assignment import Assignment
from fcmseg.errors import InputError
from fcmseg.features.rows import feature_rows
from fcmseg.features.space import FeatureSpace
from fcmseg.image import Array, Image, Mask, Scene
from fcmseg.model import ImageModel
from fcmseg.options import Options
from fcmseg.recipes.fitting import applied, classes_wanted, fit_classes

Extras = dict[str, Callable[[], Array]]


def segment_values(scene: Scene, options: Options, model: ImageModel | None) -> Assignment:
    image, inside = scene.image, scene.inside
    if inside is not None and not inside.any():
        raise InputError("nothing is left to segment: all is transparent, NaN or masked out")
    space = model.space.adapted_to(image) if model else space_for(image, options)
    data, extras = _cleaned(image, inside, options)
    layout, points = feature_rows(data, inside, space, classes_wanted(options))

    fitted, details, notes = (
        (applied(model, points), {}, ()) if model else fit_classes(points, space, options)
    )

    return Assignment(
        image=image,
        layout=layout,
        points=points,
        model=fitted,
        centers=space.decode(fitted.centers),
        margin=options.margin,
        extras=extras,
        details=details,
        notes=notes,
    )


def space_for(image: Image, options: Options) -> FeatureSpace:
    return FeatureSpace.of(
        image, options.space or ("lab" if options.preset == "photo" else "values")
    )


def _cleaned(image: Image, inside: Mask | None, options: Options) -> tuple[Array, Extras]:
    """The values with their bias and noise taken out, where that is asked for."""
    data, extras = image.data, Extras()
    if options.smooth:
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
    return data, extras
