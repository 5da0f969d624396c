"""The `brain` preset: find the brain, clean it, cluster it, name the tissues, and unmix them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fcmseg.assignment import Assignment
from fcmseg.engine.points import RowPoints
from fcmseg.engine.solver import reordered
from fcmseg.errors import InputError, OptionError
from fcmseg.features.space import FeatureSpace
from fcmseg.image import Array, Scene
from fcmseg.maps.layout import MaskLayout
from fcmseg.model import ImageModel
from fcmseg.options import Options
from fcmseg.parallel import map_blocks
from fcmseg.recipes.fitting import applied, classes_wanted, fit_classes
from fcmseg.spatial.peaks import clustering_weights, deviations_about, find_peaks, nearest
from fcmseg.tissue.crop import Crop
from fcmseg.tissue.fractions import fit_mixtures, tissue_fractions
from fcmseg.tissue.mask import find_brain
from fcmseg.tissue.names import TISSUES, Anatomy, check_priors, name_tissues
from fcmseg.tissue.scan import CleanScan, clean_scan


def segment_brain(scene: Scene, options: Options, stored: ImageModel | None) -> Assignment:
    image = scene.image
    options = replace(options, m=options.m or (None if options.method == "gmm" else 2))
    _check(scene, options, stored)
    spacing = image.spacing or (1.0,) * len(image.shape)
    smoothing = 1.0 if options.smooth is None else float(options.smooth)

    brain, notes = find_brain(scene, spacing, trusted=options.contrast is not None)
    crop = Crop.around(brain, spacing)
    scan = clean_scan(image.data, brain, crop, smoothing, options.bias is None or options.bias)

    weighted = RowPoints.over(
        scan.samples, clustering_weights(scan.levelness), clusters=classes_wanted(options)
    )
    space = FeatureSpace(name="values", channels=image.channels, dtype="float32")
    model, details, fit_notes = fit_classes(weighted, space, options)
    quality = _quality(scan, image.unit)
    if model.c == 3:
        model, deviation, contrast, name_notes = _as_tissues(model, scan, options, stored)
        quality |= {"contrast": contrast, "gm_wm_contrast": _contrast(model)}
        notes += name_notes
    if stored is not None:
        scan = _scaled_to(stored, model, scan)
        model = applied(stored, RowPoints.over(scan.samples, weighted.weights, clusters=model.c))

    layout, index = MaskLayout(brain), crop.rows(brain)

    def by_row(planes: Array) -> Array:
        return np.stack(map_blocks(lambda plane: plane.ravel()[index], planes))

    fractions = None
    if _unmixes(model.c, options):
        fractions = by_row(_fractions(scan, model, deviation, scene.priors, smoothing))
    return Assignment(
        image=image,
        layout=layout,
        points=RowPoints.over(by_row(scan.planes).T, clusters=model.c),
        model=model,
        centers=np.transpose(
            [s.values(c) for s, c in zip(scan.scales, model.centers.T, strict=True)]
        ),
        margin=options.margin,
        soft_rows=None if fractions is None else lambda rows: fractions[:, rows],
        extras=_extras(image.data, layout, scan, by_row),
        details={**details, "quality": quality},
        notes=(*notes, *fit_notes),
    )


def _unmixes(c: int | range | None, options: Options) -> bool:
    """Whether soft values are tissue fractions. Another rule gives the memberships it asks for."""
    return c in (None, 3) and options.method in (None, "fcm") and options.m == 2


def _check(scene: Scene, options: Options, stored: ImageModel | None) -> None:
    if stored is not None:
        stored.space.adapted_to(scene.image)
    if options.space not in (None, "values"):
        raise OptionError("the brain preset clusters the signal itself: leave out --space")
    if scene.priors is not None and not (
        scene.priors.shape[-1] == 3 and _unmixes(options.c, options)
    ):
        raise OptionError("--priors takes three maps (CSF, GM, WM), and the usual c, m and method")


def _as_tissues(
    model: ImageModel, scan: CleanScan, options: Options, stored: ImageModel | None
) -> tuple[ImageModel, Array, str | None, list[str]]:
    """The model with its classes named and in order, their deviation, the contrast, and notes."""
    peaks = find_peaks(scan.samples, scan.levelness, model.centers)
    labels = nearest(scan.samples, peaks)
    deviation = deviations_about(scan.samples, scan.levelness, labels, peaks)
    anatomy = Anatomy(scan.grid, labels, scan.levelness, peaks, deviation)
    known = all(scale.zero_is_known for scale in scan.scales)
    order, contrast, notes = name_tissues(anatomy, known, options.contrast)
    if _unmixes(model.c, options):
        model = replace(model, centers=peaks)
    ordered = vars(reordered(model, np.array(order)))
    return (
        ImageModel(**{**ordered, "class_names": TISSUES}),
        deviation[list(order)],
        contrast,
        notes,
    )


def _scaled_to(stored: ImageModel, own: ImageModel, scan: CleanScan) -> CleanScan:
    """The scan in the stored model's units, which its own classes give away."""
    if own.c != stored.c:
        raise InputError(f"it holds only {own.c} distinct value(s), but the model has {stored.c}")
    theirs, ours = stored.centers, own.centers
    if (np.argsort(theirs[:, 0]) != np.argsort(ours[:, 0])).any() and own.c == 3:
        raise InputError("its contrast differs from that of the model's scan: leave out --model")
    factors = ((theirs * ours).sum(axis=0) / np.square(ours).sum(axis=0)).astype(np.float32)
    np.multiply(scan.planes.T, factors, out=scan.planes.T)
    scales = [replace(s, unit=s.unit / float(f)) for s, f in zip(scan.scales, factors, strict=True)]
    return replace(scan, samples=scan.samples * factors, scales=scales)


def _fractions(
    scan: CleanScan, model: ImageModel, deviation: Array, priors: Array | None, smoothing: float
) -> Array:
    csf, gm, wm = model.centers
    # White matter meets fluid only at the ventricles. Unless something tells that mixture from
    # gray matter, allowing it would cost more cortex than it gains.
    share = np.dot(gm - csf, wm - csf) / np.dot(wm - csf, wm - csf)
    apart = np.linalg.norm((gm - csf - share * (wm - csf)) / np.maximum(deviation[1], 1e-3))
    pairs = [(0, 1), (1, 2), (0, 2)][: 2 + (apart > 2)]
    if priors is not None:
        priors = np.stack([scan.crop.take(prior) for prior in np.moveaxis(priors, -1, 0)])
        priors = np.nan_to_num(priors.astype(np.float32)).clip(0)
        check_priors(scan.grid.take(priors), nearest(scan.samples, model.centers))
        priors /= np.maximum(priors.sum(axis=0), np.finfo(np.float32).tiny)
    # Gray matter varies more than white, but its measured spread also holds mixed voxels.
    pooled = deviation[1:].mean(axis=0)
    deviation = pooled + (deviation[[1, 1, 2]] - pooled) / 3
    mixtures = fit_mixtures(scan.samples, model.centers, deviation, pairs)
    spacing = scan.crop.spacing
    return tissue_fractions(scan.planes, scan.inside, spacing, mixtures, priors, smoothing)


def _quality(scan: CleanScan, unit: str | None) -> dict[str, Any]:
    """Figures of the first channel. Noise is a share of the brain's median signal."""
    gains = scan.gains[0][scan.grid.points][scan.levelness > 0]
    volume = int(np.count_nonzero(scan.inside)) * math.prod(scan.crop.spacing) / 1000
    return {
        **({"total_volume_ml": volume} if unit == "mm" and scan.inside.ndim == 3 else {}),
        "noise_percent": 100 * float(scan.noise[0]),
        "bias_min": float(gains.min()),
        "bias_max": float(gains.max()),
    }


def _contrast(model: ImageModel) -> float:
    """The difference between gray and white matter over their mean."""
    _, gm, wm = model.centers[:, 0].tolist()
    return 2 * abs(wm - gm) / (wm + gm)


def _extras(
    data: Array, layout: MaskLayout, scan: CleanScan, by_row: Callable[[Array], Array]
) -> dict[str, Callable[[], Array]]:
    gains, zeros = by_row(scan.gains).T, np.array([s.zero for s in scan.scales], np.float32)

    def paint(rows: Array) -> Array:
        return layout.paint(rows[:, 0])[..., None] if len(zeros) == 1 else layout.paint(rows)

    def corrected() -> Array:
        return paint((layout.gather(data).astype(np.float32) - zeros) / gains + zeros)

    return {"bias": lambda: paint(gains), "corrected": corrected}
