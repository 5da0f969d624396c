"""The fit step that the recipes share."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from fcmseg.base.errors import TooFewPointsError
from fcmseg.base.methods import MethodName
from fcmseg.base.options import Options
from fcmseg.engine.choose import choose_c
from fcmseg.engine.fit import cluster
from fcmseg.engine.model import Model, reordered
from fcmseg.engine.points import Points
from fcmseg.engine.updates import objective_on
from fcmseg.features.space import FeatureSpace
from fcmseg.segmentation.image_model import ImageModel, numbered
from fcmseg.segmentation.resolving import classes_wanted

_TOL = 1e-4  # Of the data's spread: far below one gray level.
_FEW_CLASSES = 25  # More centers than these drift long after the objective has settled.
_MOST_MIXED_POINTS = 1 << 19  # Texture and place make every element distinct, and dear to compute.
_MISFIT_SAMPLE = 2048


def fit_classes(
    points: Points, space: FeatureSpace, options: Options
) -> tuple[ImageModel, dict[str, Any], tuple[str, ...]]:
    """Return the model, summary entries, and notes. Classes with a color go from dark to light."""
    method = cast(MethodName, options.method or "fcm")
    shared: dict[str, Any] = {"m": options.m, "method": method, "seed": options.seed}
    c, details, notes = classes_wanted(options), {}, []
    every = points
    if space.mixture and points.count > 2 * _MOST_MIXED_POINTS:
        points = points.sample(_MOST_MIXED_POINTS, options.seed)
    try:
        if isinstance(options.c, range):
            choice = choose_c(points, options.c, silhouettes=False, **shared)
            c, details = choice.best, {"choice": choice.table}
            if c == options.c[-1] and len(options.c) > 1:
                notes.append(f"c={c} is the top of the range: it may have no natural classes")
        model = cluster(points, c, tol=_TOL * min(max(1, c / _FEW_CLASSES) ** 2, 40), **shared)
    except TooFewPointsError:
        model = _one_class_each(points, c, shared)
        notes.append(f"it holds only {model.c} distinct value(s), so there are as many classes")
    if points is not every:
        model = replace(model, objective=objective_on(every, model))
    if not model.converged:
        notes.append(f"the centers still moved after {model.n_iter} passes")
    if space.has_color:
        model = reordered(model, np.argsort(space.lightness(model.centers), kind="stable"))
    preset = cast(str, options.preset)
    names = numbered(model.c)
    fitted = ImageModel(
        **vars(model), preset=preset, space=space, class_names=names, settings=options.settings()
    )
    return fitted, details, tuple(notes)


def _one_class_each(points: Points, c: int, shared: dict[str, Any]) -> Model:
    while True:
        try:
            return cluster(points, c, tol=_TOL, **shared)
        except TooFewPointsError as error:
            c = error.found


def applied(model: ImageModel, points: Points) -> ImageModel:
    """A stored model, with its objective on these points."""
    return replace(model, objective=objective_on(points, model), history=())


def misfit_notes(model: ImageModel, points: Points) -> tuple[str, ...]:
    """A warning where a stored model lies far from most of these points."""
    sample = points.sample(_MISFIT_SAMPLE, 0)
    share = np.average(model.outliers(sample.read(slice(None))), weights=sample.weights)
    if share <= 0.5:
        return ()
    return (f"about {share:.0%} of it is far from every class: is it in the model's units?",)
