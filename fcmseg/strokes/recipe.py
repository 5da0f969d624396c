"""The `strokes` preset: fit a pixel classifier and a model of regions, and use what suits."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from fcmseg.base.errors import InputError, OptionError
from fcmseg.base.image import Array, Image, Scene, Strokes
from fcmseg.base.settings.options import Options
from fcmseg.engine.points import RowPoints
from fcmseg.load.annotations.strokes import class_order
from fcmseg.maps.tiling import Region
from fcmseg.regions.model import class_summary, template_of
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.cleaning import cleaned
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.memory import confirm
from fcmseg.segmentation.prototypes import Prototypes
from fcmseg.segmentation.units import misfit_notes
from fcmseg.segmentation.values import require_elements, with_bands, without_small_objects
from fcmseg.strokes.choice import choose
from fcmseg.strokes.image import MemorySource, PixelFeatures, Source, Window
from fcmseg.strokes.matching import match_image
from fcmseg.strokes.parameters import PARAMETERS
from fcmseg.strokes.prediction import Pins, PixelPredictor, RegionPredictor
from fcmseg.strokes.preparation import PreparedImage, prepare
from fcmseg.strokes.regions import Regions, classify_superpixels, fit_prototypes, tally
from fcmseg.strokes.sampling import (
    Labeled,
    Marks,
    PixelSet,
    Sample,
    find_marks,
    sample_strokes,
)
from fcmseg.strokes.training import corrected, fit_classifier, softmax, unfitted_classifier


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What one image's strokes give to a model. Classes count `names` from 0.

    Attributes
    ----------
    template
        A model that brings other images into the same feature space.
    rows, marks
        The features of the marked superpixels, and their marks, shaped (names, rows).
    classify
        What suits these strokes by themselves, if they mark two classes or more.
    """

    template: ImageModel
    names: tuple[str, ...]
    rows: Array
    marks: Array
    pixels: PixelSet
    classify: str | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """A model on one image. `assign` gives the result for any window."""

    model: ImageModel
    predictor: PixelPredictor | RegionPredictor
    centers: Array
    margin: float
    details: Mapping[str, Any]
    notes: tuple[str, ...]
    extras: Mapping[str, Callable[[], Array]] = field(default_factory=dict)

    def assign(
        self, image: Image, window: Window, core: Region, corner: Sequence[int]
    ) -> Assignment:
        """`image` is the `core` of a window that begins at `corner` and holds the core's halo."""
        shared = {name: value for name, value in vars(self).items() if name != "predictor"}
        return Assignment(image=image, **shared, **self.predictor.rows(window, core, corner))


def segment_strokes(scene: Scene, options: Options, stored: ImageModel | None) -> Assignment:
    """Classify an image in memory by its strokes, by a stored model, or by both.

    Parameters
    ----------
    scene, options
        The image with its masks and any strokes, and resolved options.
    stored
        A model that gives the classes. Strokes beside it correct this image only.

    Returns
    -------
    assignment
        Marked elements have their stroke's class, with a soft value of 1.
    """
    check_inputs(scene.strokes is not None, options, stored)
    source, extras = memory_source(scene, options)
    result = follow_strokes(prepare(source, options, stored), scene.strokes, options, stored)
    return without_small_objects(
        assign_whole(replace(result, extras=extras), source), options.min_size or 0
    )


def check_inputs(has_strokes: bool, options: Options, stored: ImageModel | None) -> None:
    if not (has_strokes or stored):
        raise OptionError("the strokes preset needs `strokes`, or a `model` that was made of some")
    if options.classify == "pixels" and stored and not stored.classifier:
        raise OptionError(
            "this model has no pixel classifier: fit it again, or leave out `classify`"
        )
    if options.classify == "pixels" and not _suit_pixels(options):
        raise OptionError('`classify="pixels"` goes by color and texture: leave out `features`')


def memory_source(scene: Scene, options: Options) -> tuple[MemorySource, Any]:
    """The scene's cleaned values, and the further maps that cleaning gives."""
    image, inside = with_bands(scene.image, options.bands), scene.inside
    require_elements(inside is None or bool(inside.any()))
    data, unsmoothed, extras = cleaned(image, inside, options)
    return MemorySource(image, Window(data, inside), unsmoothed), extras


def assign_whole(result: Result, source: MemorySource) -> Assignment:
    core = tuple(slice(0, length) for length in source.image.shape)
    return result.assign(source.image, source.whole, core, [0] * len(core))


def follow_strokes(
    image: PreparedImage, strokes: Strokes | None, options: Options, stored: ImageModel | None
) -> Result:
    """Fit a model to the strokes, or else match the stored one to the image and correct it."""
    marks = find_marks(image, strokes, options.seed) if strokes else None
    sample = image.sample
    soft, details = None, dict[str, Any]()
    if stored is None:
        assert marks and sample
        model, reason, soft = _fit_one(image, marks, sample, options)
        features, details = image.regions, {"reason": reason}
        classifier, notes = model.classifier, _fitting_notes(model, marks)
    elif stored.classifier and sample:
        match = match_image(stored.classifier, sample.features)
        model, features = stored, match.applied_to(image.regions, stored.classifier.bank)
        classifier, notes = stored.classifier.matched(match.gains, match.offsets), match.notes
        details = {"matched": not match.is_identity, "unlike_share": match.unlike}
    else:
        features = image.regions
        points = RowPoints.over(features.rows, features.superpixels.counts, clusters=stored.c)
        model, classifier, notes = stored, None, misfit_notes(stored, features.space, points)

    classes = _classes_of(marks, model) if marks else np.empty(0, np.intp)
    pins = Pins(strokes.labels, classes) if strokes else None
    if soft is None:
        tallied = tally(features, marks, classes, model.c) if marks else None
        soft = classify_superpixels(features, model, tallied)
    labels = features.superpixels.labels
    predictor: PixelPredictor | RegionPredictor
    if model.settings.get("classify") == "pixels":
        assert classifier and sample and image.pixels
        confirm(by_pixels=True)
        if stored and marks:
            pixels = sample_strokes(image, marks, sample, options.seed).renumbered(classes)
            classifier = corrected(classifier, pixels)
        log_priors = PARAMETERS.region_weight * np.log(np.pad(soft, [(0, 0), (1, 0)]) + 0.01)
        predictor = PixelPredictor(
            image.pixels, classifier, labels, log_priors, pins, features.points
        )
        sampled = softmax(classifier.scores(sample.features))
        centers, validity = class_summary(sampled, np.ones(len(sample.values)), sample.values)
    else:
        rows, pinned = np.vstack([features.rows, model.centers]), np.eye(model.c, dtype=np.float32)
        predictor = RegionPredictor(labels, rows, np.hstack([soft, pinned]), pins)
        centers, validity = class_summary(soft, features.superpixels.counts, labels.means)
    details = {"classified": model.settings.get("classify", "regions"), **details}
    return Result(
        model, predictor, centers, options.margin, {"strokes": details, **validity}, notes
    )


def training_set(scene: Scene, options: Options, template: ImageModel | None) -> TrainingSet:
    """What the scene's strokes give to a shared model. Further sets take the first's `template`."""
    assert scene.strokes
    return training_set_in(memory_source(scene, options)[0], scene.strokes, options, template)


def training_set_in(
    source: Source, strokes: Strokes, options: Options, template: ImageModel | None
) -> TrainingSet:
    """The same, for an image that need not be in memory."""
    check_inputs(True, options, None)
    image = prepare(source, options, template)
    marks, sample = find_marks(image, strokes, options.seed), cast(Sample, image.sample)
    own = _training_set(image, marks, sample_strokes(image, marks, sample, options.seed), options)
    # The template hands its filter bank on to the other images, in a classifier of one class.
    blank = unfitted_classifier(cast(PixelFeatures, image.pixels).bank, own.pixels, options.seed)
    own = replace(own, template=replace(own.template, classifier=blank))
    if len(marks.marked) < 2 or options.classify:
        return own
    alone = _fit_one(image, marks, sample, replace(options, c=None))[0]
    return replace(own, classify=alone.settings["classify"])


def fit_model(sets: Sequence[TrainingSet], options: Options) -> ImageModel:
    """One model of several images, whose classes are matched by name. They vote on what suits."""
    classifier = sets[0].template.classifier
    assert classifier
    votes = Counter(one.classify for one in sets)
    usual = "pixels" if votes["pixels"] > votes["regions"] else "regions"
    names = _class_names([(one.names, one.pixels) for one in sets], options)
    pixels = _pooled([one.pixels.renumbered(_same(names, one.names).argmax(0)) for one in sets])
    classifier = fit_classifier(classifier.bank, pixels, len(names), options.seed)
    model = replace(_fit_regions(sets, names, options), classifier=classifier)
    return _classifying(model, options.classify or usual)


def _training_set(
    image: PreparedImage, marks: Marks, pixels: PixelSet, options: Options
) -> TrainingSet:
    kinds = len(marks.names)
    tallied = tally(image.regions, marks, np.arange(kinds), kinds)
    used, template = tallied.any(axis=0), template_of(image.regions, options)
    return TrainingSet(template, marks.names, image.regions.rows[used], tallied[:, used], pixels)


def _fit_one(
    image: PreparedImage, marks: Marks, sample: Sample, options: Options
) -> tuple[ImageModel, str, Array | None]:
    """The model of one image, why it classifies as it does, and any soft values of superpixels."""
    by_kind = sample_strokes(image, marks, sample, options.seed)
    names = _class_names([(marks.names, by_kind)], options)
    pixels = by_kind.renumbered(_same(names, marks.names).argmax(0))
    bank = cast(PixelFeatures, image.pixels).bank
    classifier = fit_classifier(bank, pixels, len(names), options.seed)
    model = _fit_regions([_training_set(image, marks, by_kind, options)], names, options)
    model = replace(model, classifier=classifier)
    if options.classify or not _suit_pixels(options):
        return _classifying(model, options.classify or "regions"), "the options ask for it", None
    tallied = tally(image.regions, marks, _classes_of(marks, model), model.c)
    soft = classify_superpixels(image.regions, model, tallied)
    superpixels = image.regions.superpixels
    rows = superpixels.labels.grid.ravel()[image.cells.binning.cell_at(sample.points)] - 1
    marked = Regions.find(soft, superpixels.graph, tallied).marked_counts(model.c)
    by_regions, is_binned = soft[:, rows].argmax(axis=0), image.cells.binning.sides.max() > 1
    classify, reason = choose(classifier, pixels, by_regions, marked, is_binned)
    return _classifying(model, classify), reason, soft


def _class_names(sets: Sequence[tuple[Sequence[str], PixelSet]], options: Options) -> Sequence[str]:
    """Those that any pixel is marked with, from each image's own names and pixels."""
    marked = {names[kind] for names, pixels in sets for kind in np.unique(pixels.marked.classes)}
    if len(marked) < 2:
        raise InputError(
            f"the strokes mark only one class, {min(marked)!r}, in what is segmented: "
            "mark a second, such as the background, with another number or color"
        )
    names = class_order(marked)
    if isinstance(options.c, int) and options.c != len(names):
        raise OptionError(f"the strokes have {len(names)} classes: leave out `c`")
    return names


def _same(names: Sequence[str], own: Sequence[str]) -> Array:
    """Which class, in rows, each of an image's `own` names stands for."""
    return np.array(names)[:, None] == own


def _fit_regions(sets: Sequence[TrainingSet], names: Sequence[str], options: Options) -> ImageModel:
    marks = np.hstack([_same(names, one.names) @ one.marks for one in sets])
    rows = np.concatenate([one.rows for one in sets])
    return fit_prototypes(sets[0].template, rows, marks, names, options)


def _pooled(sets: Sequence[PixelSet]) -> PixelSet:
    marked, near, around = (
        Labeled(*map(np.hstack, zip(*parts, strict=True)))
        for parts in zip(*((one.marked, one.near, one.around) for one in sets), strict=True)
    )
    strokes = np.concatenate([one.strokes * len(sets) + at for at, one in enumerate(sets)])
    unmarked = np.hstack([one.unmarked for one in sets])[:, :: -(-len(sets) // 2) | 1]
    return PixelSet(marked, strokes, near, around, unmarked)


def _suit_pixels(options: Options) -> bool:
    """The pixel classifier has color and texture of its own, but no place or deep features."""
    return "color" in options.weights and options.weights.keys() <= {"color", "texture"}


def _classifying(model: ImageModel, classify: str) -> ImageModel:
    return replace(model, settings={**model.settings, "classify": classify})


def _classes_of(marks: Marks, model: ImageModel) -> Array:
    """The model's class for each of the marks' names."""
    shares = cast(Prototypes, model.prototypes).shares
    known = {name: j for j, name in enumerate(model.class_names) if shares[j].any()}
    if unknown := [name for name in marks.marked if name not in known]:
        raise InputError(
            f"the strokes mark {unknown[0]!r}, but the model knows only {', '.join(known)}: "
            "leave out `model` to learn anew"
        )
    return np.array([known.get(name, 0) for name in marks.names])


def _fitting_notes(model: ImageModel, marks: Marks) -> tuple[str, ...]:
    names, notes = model.class_names, []
    if missing := [name for name in marks.names if name not in marks.marked]:
        notes.append(f"no stroke of {', '.join(map(repr, missing))} lies on the image")
    if all(map(str.isdecimal, names)) and names[-1] != str(model.c):
        notes.append(f"the strokes {', '.join(names)} have the labels 1 to {model.c}")
    return tuple(notes)
