"""The `brain` preset: find the brain, clean it, cluster it, name the tissues, and unmix them."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError, OptionError
from fcmseg.base.image import Array, Scene
from fcmseg.base.methods import METHODS
from fcmseg.base.options import Options
from fcmseg.brain.bone import without_bone
from fcmseg.brain.crop import Crop
from fcmseg.brain.mask import find_brain
from fcmseg.brain.names import TISSUES
from fcmseg.brain.quality import quality_of
from fcmseg.brain.scan import CleanScan, clean_scan
from fcmseg.brain.tissues import Tissues, find_anatomy, find_tissues, unmix
from fcmseg.engine.fit import cluster
from fcmseg.engine.points import RowPoints
from fcmseg.features.space import FeatureSpace
from fcmseg.maps.layout import MaskLayout
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.classes import applied, fit_classes
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.resolving import classes_wanted
from fcmseg.spatial.peaks import clustering_weights, nearest

_BONE_NOTE = "a rim that is darker than any tissue was taken for bone, and left out"


def segment_brain(scene: Scene, options: Options, stored: ImageModel | None) -> Assignment:
    image = scene.image
    options = replace(
        options, m=options.m or (None if METHODS[options.method or "fcm"].is_mixture else 2)
    )
    _check(scene, options, stored)
    spacing = image.spacing or (1.0,) * len(image.shape)
    smoothing = 1.0 if options.smooth is None else float(options.smooth)

    brain, notes = find_brain(scene, spacing, trusted=options.contrast is not None)
    crop = Crop.around(brain, image.data[..., 0], spacing)
    scan = clean_scan(image.data, brain, crop, smoothing, options.bias is None or options.bias)

    space = FeatureSpace(name="values", channels=image.channels, dtype="float32")
    model, details, fit_notes = fit_classes(_sample(scan, classes_wanted(options)), space, options)
    tissues = None
    if model.c == 3:
        anatomy = find_anatomy(scan, options.seed)
        if (tighter := without_bone(brain, scan, anatomy, options.contrast)) is not None:
            found = segment_brain(replace(scene, mask=tighter), options, stored)
            return replace(found, notes=(*notes, _BONE_NOTE, *found.notes))
        tissues = find_tissues(scan, anatomy, options.contrast)
        model = _named(model, scan, tissues, options)
    quality = quality_of(scan, tissues, image.unit)
    if stored:
        factors = _factors_to(stored, model)
        scan = scan.rescaled(factors)
        model = applied(stored, _sample(scan, model.c))
        if tissues:
            tissues = replace(tissues, peaks=model.centers, deviations=tissues.deviations * factors)

    layout, fractions = MaskLayout(brain), None
    if tissues and _unmixes(options):
        fractions = crop.gather(unmix(scan, tissues, scene.priors, smoothing))
    return Assignment(
        image=image,
        layout=layout,
        points=RowPoints.over(crop.gather(scan.planes).T, clusters=model.c),
        model=model,
        centers=scan.values(model.centers),
        margin=options.margin,
        soft_rows=None if fractions is None else lambda rows: fractions[:, rows],
        extras=_extras(image.data, layout, scan),
        details={**details, "quality": quality},
        notes=(*notes, *fit_notes, *(tissues.notes if tissues else ())),
    )


def _unmixes(options: Options) -> bool:
    """Whether soft values are tissue fractions. Another rule gives the memberships it asks for."""
    return METHODS[options.method or "fcm"].is_plain and options.m == 2


def _check(scene: Scene, options: Options, stored: ImageModel | None) -> None:
    if stored is not None:
        stored.space.adapted_to(scene.image)
    if scene.priors is not None and not (
        scene.priors.shape[-1] == 3 and options.c in (None, 3) and _unmixes(options)
    ):
        raise OptionError("--priors takes three maps (CSF, GM, WM), and the usual c, m and method")


def _sample(scan: CleanScan, c: int) -> RowPoints:
    return RowPoints.over(scan.samples, clustering_weights(scan.levelness), clusters=c)


def _named(model: ImageModel, scan: CleanScan, tissues: Tissues, options: Options) -> ImageModel:
    """The model with the tissues as its classes. Another rule starts from them, and may move."""
    passes = 0 if _unmixes(options) else 1000
    rule: dict[str, Any] = {"method": model.method, "m": model.m, "tol": 1e-4, "max_iter": passes}
    found = cluster(_sample(scan, 3), init=tissues.peaks, **rule)
    expected, labels = nearest(scan.samples, tissues.peaks), found.predict(scan.samples)
    if np.any(2 * np.bincount(expected, labels == expected) < np.bincount(expected)):
        raise InputError(
            f"under {model.method} with m={model.m:g} its classes are not the three tissues: "
            "leave out --method and --m"
        )
    if not passes:
        found = replace(found, converged=model.converged, history=model.history)
    fitted = {field.name: getattr(found, field.name) for field in fields(found)}
    return replace(model, **fitted, class_names=TISSUES)


def _factors_to(stored: ImageModel, own: ImageModel) -> Array:
    """What brings each channel to the stored model's units, as the scan's own classes tell."""
    if own.c != stored.c:
        raise InputError(f"it holds only {own.c} distinct value(s), but the model has {stored.c}")
    factors = (stored.centers * own.centers).sum(axis=0) / np.square(own.centers).sum(axis=0)
    if own.c == 3 and (nearest(own.centers * factors, stored.centers) != range(3)).any():
        raise InputError("its contrast differs from that of the model's scan: leave out --model")
    return factors


def _extras(data: Array, layout: MaskLayout, scan: CleanScan) -> dict[str, Callable[[], Array]]:
    gains, zeros = scan.gains, np.array([s.zero for s in scan.scales], np.float32)

    def paint(rows: Array) -> Array:
        return layout.paint(rows[:, 0])[..., None] if len(zeros) == 1 else layout.paint(rows)

    def corrected() -> Array:
        return paint((layout.gather(data).astype(np.float32) - zeros) / gains + zeros)

    return {"bias": lambda: paint(gains), "corrected": corrected}
