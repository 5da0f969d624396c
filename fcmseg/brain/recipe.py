"""The `brain` preset: one generative model of a head, fitted from coarse to fine.

Voxel i, at position xᵢ, has the intensity yᵢ = b(xᵢ) (μₛ + noise), where b is a smooth bias field
and s is the voxel's state: one class, a mixture of two that touch, or an outlier. The prior of s
is read from a probabilistic atlas at φ(xᵢ), where φ is a warp, and a Markov random field favors the
state of the neighbors. The fit maximizes, by block coordinate ascent as in [1]_,

    Σᵢ log Σₛ p(s | φ(xᵢ)) p(yᵢ / b(xᵢ) | s)  -  roughness(φ)  -  roughness(b).

While φ is sought, p(y | s) is a histogram, which assumes no contrast and also suits the scalp.
Within the skull it then becomes a Gaussian about the state's mean.

1. The affine part of φ, and a rough warp (`registration`).
2. Denoising, and b in turns with the tissues' signals (`preprocessing`, `tissues.signals`).
3. The fine warp, and the intracranial mask (`tissues.intracranial`).
4. The states' weights, and each voxel's expected fractions (`tissues.mixture`, `partial_volume`).
5. Lesions, which are the outliers within the white matter (`anatomy.lesions`).

`parameters` holds the constants. Under `method="fcm"`, `tissues.fuzzy` replaces steps 4 and 5.

References
----------
.. [1] Ashburner and Friston (2005). Unified segmentation. NeuroImage 26(3), 839-851.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fcmseg.base.blas import one_blas_thread
from fcmseg.base.errors import InputError, OptionError
from fcmseg.base.image import Array, Scene
from fcmseg.base.settings.options import Options
from fcmseg.brain.anatomy.lesions import Lesions, count_as_white_matter, find_lesions
from fcmseg.brain.atlas_based import prepare_with_atlas
from fcmseg.brain.outputs import further_maps
from fcmseg.brain.preprocessing.cleaning import Cleaning
from fcmseg.brain.preprocessing.crop import Selection
from fcmseg.brain.quality.metrics import quality_of, signal_notes
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues import models
from fcmseg.brain.tissues.fractions import Fractions
from fcmseg.brain.tissues.fuzzy import fuzzy_memberships
from fcmseg.brain.tissues.partial_volume import partial_volumes
from fcmseg.brain.tissues.priors import priors_of
from fcmseg.engine.points import RowPoints
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.classes import applied, fit_classes
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.resolving import classes_wanted


@dataclass(frozen=True, eq=False)
class _Classes:
    brain: Brain  # In the units of the model.
    model: ImageModel
    soft: Fractions | None = None  # None: the model's own memberships.
    lesions: Lesions | None = None
    details: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@one_blas_thread()
def segment_brain(scene: Scene, options: Options, stored: ImageModel | None) -> Assignment:
    """Segment a head or a stripped brain.

    Parameters
    ----------
    scene
        The scan, with any further channels, mask, excluded voxels and priors.
    options
        Resolved for the `brain` preset.
    stored
        A model whose class signals are kept, or None.

    Returns
    -------
    Assignment
    """
    _check(scene, options, stored)
    options = replace(options, no_atlas=bool(options.no_atlas))  # The model remembers it.
    smoothing = 1.0 if options.smooth is None else float(options.smooth)
    cleaning = Cleaning(smoothing, options.bias is None or options.bias)
    if options.no_atlas:
        from fcmseg.brain.intensity_only import prepare_without_atlas

        own = prepare_without_atlas(scene, options, cleaning, stored)
    else:
        own = prepare_with_atlas(scene, cleaning)
    rows = own.crop.select(own.scan.region.packing)
    classes = _classify(own, scene.priors, options, smoothing, stored)

    if scene.parcellation and classes.lesions is None:
        raise OptionError("`parcellation` needs the atlas, and the default `c`, `m` and `method`")

    brain, model = classes.brain, classes.model
    own = own if brain.signals else replace(own, signals=None)
    fractions = classes.soft if model.method == "pve" else None
    quality = quality_of(own, scene.image.unit, options.contrast, classes.lesions)
    (channels, count), read = brain.scan.rows.shape, partial(_read, rows, brain.scan.rows)
    return Assignment(
        image=scene.image,
        layout=rows.layout,
        points=RowPoints(count, channels, brain.scan.rows.dtype, read, clusters=model.c),
        model=model,
        centers=brain.scan.stored(model.centers),
        margin=options.margin,
        soft_rows=None if classes.soft is None else partial(_shares, rows, classes.soft),
        extras=further_maps(scene, brain, rows, fractions, classes.lesions),
        details={**classes.details, **brain.details, "quality": quality},
        notes=(*brain.notes, *classes.notes, *signal_notes(own, options.contrast)),
    )


def _read(selection: Selection, intensities: Array, rows: slice) -> Array:
    return intensities.take(selection.places(rows), axis=1).T


def _shares(selection: Selection, fractions: Fractions, rows: slice) -> Array:
    return fractions.at(selection.places(rows))


def _classify(
    brain: Brain, given: Array | None, options: Options, smoothing: float, stored: ImageModel | None
) -> _Classes:
    details: dict[str, Any] = {}
    if brain.signals is None or options.c not in (None, 3):
        numbered = _numbered(brain, options, stored)
        if brain.signals is None or numbered.model.c != 3:
            return numbered
        details = numbered.details  # A range of c has chosen 3.

    method = options.method or ("fcm" if options.m else "pve")
    priors = priors_of(brain, given)
    if method == "pve":
        brain = models.in_units_of(stored, brain, brain.signals.means) if stored else brain
        mixture, fractions = partial_volumes(brain, priors, smoothing)
        model = models.mixture_model(mixture, brain.scan, options)
        lesions = find_lesions(brain, fractions) if brain.registration else None
        if lesions:
            count_as_white_matter(fractions, lesions)
        model = replace(stored, objective=model.objective, history=()) if stored else model
        return _Classes(brain, model, fractions, lesions, details)

    if stored is None:
        model = models.clustered_model(brain, priors, replace(options, method=method))
    elif method == "fcm":
        brain, model = _with_stored(brain, models.fuzzy_centers_like(stored, brain, priors), stored)
    else:
        own = models.clustered_model(brain, priors, replace(options, method=method))
        brain, model = _with_stored(brain, own.centers, stored)
    soft = fuzzy_memberships(brain, priors, model) if method == "fcm" else None
    return _Classes(brain, model, soft, details=details)


def _numbered(brain: Brain, options: Options, stored: ImageModel | None) -> _Classes:
    """Classes that are no known tissues."""
    if options.method == "pve":
        raise OptionError('`method="pve"` needs `c=3` and, under `no_atlas=True`, a `contrast`')
    options = replace(options, m=options.m or (None if options.method == "gmm" else 2))
    points = models.sample_points(brain.scan, classes_wanted(options))
    model, details, notes = fit_classes(points, models.space_of(brain.scan), options)
    brain = replace(brain, signals=None)
    if stored:
        brain, model = _with_stored(brain, model.centers, stored)
    return _Classes(brain, model, details=details, notes=notes)


def _with_stored(brain: Brain, centers: Array, stored: ImageModel) -> tuple[Brain, ImageModel]:
    brain = models.in_units_of(stored, brain, centers)
    return brain, applied(stored, models.sample_points(brain.scan, stored.c))


def _check(scene: Scene, options: Options, stored: ImageModel | None) -> None:
    channels = sum(image.channels for image in (scene.image, *scene.channels))
    if stored is not None and stored.space.channels != channels:
        raise InputError(
            f"the model was fitted to {stored.space.channels} channel(s), but this has {channels}"
        )
    uses_priors = options.c in (None, 3) and options.method in (None, "pve", "fcm")
    if scene.priors is not None and not (scene.priors.shape[-1] == 3 and uses_priors):
        raise OptionError(
            "`priors` takes three maps (CSF, GM, WM), with three classes by pve or fcm"
        )
