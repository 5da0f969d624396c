"""`--shared`: one model fitted over all inputs, so that a class is the same in each.

Every stage is a job on the runner. An input that fails in one is left out, for its own
segmentation to report.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np

from fcmseg.base.errors import InputError, OptionError
from fcmseg.base.fingerprints import fingerprint
from fcmseg.base.image import Scene
from fcmseg.base.settings.options import Options
from fcmseg.base.summary import checksum, read_summary
from fcmseg.batch.pooling import (
    common_range,
    fit_pooled,
    mean_model,
    sample_of,
    sample_size,
    variety,
)
from fcmseg.batch.runner import Outcome, Runner
from fcmseg.batch.segmenting import SegmentTask, SharedModel
from fcmseg.run import assign, find, in_chunks
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.memory import extent_of_scene, planned
from fcmseg.segmentation.resolving import preset_of, resolve
from fcmseg.segmentation.sources import load_model

_ANY_DISTANCE = 1e300

Found = list[tuple[SegmentTask, Any]]


def fit_shared(
    tasks: Sequence[SegmentTask], options: Options, run: Runner, say: Callable[[str], None]
) -> SharedModel | None:
    """The model, from an earlier run on the same inputs if one has it. None: no input is usable."""
    has_strokes = any(task.sources.strokes for task in tasks)
    if not has_strokes and (stores := [task.path for task in tasks if task.sources.is_chunked]):
        raise OptionError(
            f"`shared` cannot pool what is read in chunks, such as {stores[0]}: use `model`"
        )
    # By content, so that neither the names nor the order of the inputs shape the model.
    origins = sorted(_each(run, partial(_origin, options), tasks), key=lambda pair: pair[1])
    key = fingerprint(origin.encode() for _, origin in origins)
    readable = [task for task, _ in origins]
    stored, unfinished = _fitted_before(readable, key)
    if has_strokes:
        options = resolve(options, None, None, ["strokes"])
        unfinished = [task for task in unfinished if task.sources.strokes]
    forms = _each(run, partial(_form, options), unfinished)
    refusals = _refusals(forms, options, stored["preset"] if stored else None)
    if stored:
        return SharedModel(stored, key, refusals)

    forms = [(task, form) for task, form in forms if task.folder.name not in refusals]
    if not forms:
        return None
    say(f"fitting one model to {len(forms)} input{'s' * (len(forms) > 1)}")
    resolved = resolve(options, forms[0][1]["kind"], None)
    if preset_of(resolved).learns_in:
        model = _learned(_best_first(forms), resolved, run)
    elif preset_of(resolved).gives_fractions:
        models = _own_models(forms, options, run)
        model = mean_model(models) if models else None
    elif preset_of(resolved).finds_objects:
        models = sorted(_own_models(forms, options, run), key=lambda one: np.ptp(one.centers))
        model = models[len(models) // 2] if models else None
    else:
        model = _pooled(forms, resolved, run, say)
    return SharedModel(model.to_json(), key, refusals) if model else None


def _each(run: Runner, step: Callable[[SegmentTask], Any], tasks: Sequence[SegmentTask]) -> Found:
    """What `step` gives for each task on which it succeeds, in the tasks' order."""
    values: dict[str, Any] = {}
    run(tasks, partial(_outcome, step), lambda outcome: values.update(outcome.summary))
    return [(task, values[task.folder.name]) for task in tasks if task.folder.name in values]


def _outcome(step: Callable[[SegmentTask], Any], task: SegmentTask) -> Outcome:
    return Outcome(task.path, "done", summary={task.folder.name: step(task)})


def _origin(options: Options, task: SegmentTask) -> str:
    origin = task.origin(options)
    return origin["input"]["fingerprint"] + json.dumps(origin)


def _fitted_before(
    tasks: Sequence[SegmentTask], key: str
) -> tuple[dict[str, Any] | None, list[SegmentTask]]:
    """The model that an earlier run on these inputs fitted, and the tasks that it did not do."""
    stored, unfinished = None, list(tasks)
    for task in tasks:
        with suppress(OSError, InputError, KeyError):
            summary = read_summary(task.summary_path)
            if summary["checksum"] == checksum(summary) and summary["options"]["shared"] == key:
                stored = summary["model"]
                unfinished.remove(task)
    return stored, unfinished


def _form(options: Options, task: SegmentTask) -> dict[str, Any]:
    opened = in_chunks(task.sources, options)
    scene = Scene(opened[0].image) if opened else task.sources.load(options)
    image = scene.image
    return {
        "kind": image.kind,
        "channels": image.channels,
        "dtype": image.data.dtype.name,
        "range": image.value_range,
        "variety": 0.0 if opened else variety(scene),
    }


def _refusals(forms: Found, options: Options, known: str | None) -> dict[str, str]:
    """By name, why an input is refused whose preset is not that of most. It may be damaged."""
    presets = {task: _preset_for(options, form["kind"]) for task, form in forms}
    usual, count = (Counter(presets.values()).most_common(1) or [(None, 0)])[0]
    if not known and 0 < 2 * count <= len(presets):
        paths = {preset: task.path for task, preset in presets.items()}
        examples = ", ".join(f"{path} gets {preset}" for preset, path in paths.items())
        raise OptionError(f"`shared` needs one preset for all, but {examples}: give `preset`")
    usual = known or usual
    return {
        task.folder.name: f"it gets the {preset} preset, but most inputs get {usual}, and "
        "`shared` needs one for all: check the file, or give `preset`"
        for task, preset in presets.items()
        if preset != usual
    }


def _preset_for(options: Options, kind: str) -> str | None:
    return resolve(Options(preset=options.preset), kind, None).preset


def _best_first(forms: Found) -> Found:
    """First comes the input whose feature space suits the most."""
    counts = Counter((form["channels"], form["dtype"]) for _, form in forms)

    def suitability(pair: tuple[SegmentTask, Any]) -> tuple[bool, int, float]:
        form = pair[1]
        takes_gray_too = form["kind"] == "picture" and form["channels"] == 3
        return takes_gray_too, counts[form["channels"], form["dtype"]], form["variety"]

    return sorted(forms, key=suitability, reverse=True)


def _pooled(
    forms: Found, resolved: Options, run: Runner, say: Callable[[str], None]
) -> ImageModel | None:
    """A fit to samples of all inputs, in the feature space of a template fitted to one."""
    plain = replace(resolved, method=None, objects=None, no_split=None, expand=None, diameter=None)
    ranges = [(form["dtype"], form["range"]) for _, form in forms if form["range"]]
    for first, form in _best_first(forms):
        widest = form["range"] and common_range(form["dtype"], ranges)
        for _, summary in _each(run, partial(_fit_one, plain, widest), [first]):
            template = load_model(summary)
            size = sample_size(len(forms), template)
            alike = {task.folder for task, own in forms if own["dtype"] == form["dtype"]}
            sample = partial(_sample, plain, template, alike, size)
            if samples := [one for _, one in _each(run, sample, [task for task, _ in forms])]:
                model, notes = fit_pooled(samples, template, resolved)
                for note in notes:
                    say(f"the shared model: {note}")
                return model
    return None


def _own_models(forms: Found, options: Options, run: Runner) -> list[ImageModel]:
    fits = _each(run, partial(_fit_one, options, None), [task for task, _ in forms])
    return [load_model(summary) for _, summary in fits]


def _fit_one(options: Options, value_range: Any, task: SegmentTask) -> dict[str, Any]:
    scene = task.sources.load(options)
    scene = replace(scene, image=replace(scene.image, value_range=value_range))
    resolved = resolve(options, scene.image.kind, None, task.sources.given())
    with planned(extent_of_scene(scene), resolved, ["labels"]):
        return {"model": assign(scene, resolved).model.to_json()}


def _sample(
    options: Options, template: ImageModel, alike: set[Path], size: int, task: SegmentTask
) -> Any:
    """Inputs of the template's number type count however far they lie from its own classes."""
    if task.folder in alike:
        template = replace(template, spreads=np.full(template.c, _ANY_DISTANCE))
    result_maps, _ = find(replace(task.sources, model=template), replace(options, c=None))
    return sample_of(result_maps.assignment, size, options.seed)


def _learned(forms: Found, resolved: Options, run: Runner) -> ImageModel | None:
    """A model whose classes have several centers. The first usable input sets the feature space."""
    tasks = [task for task, _ in forms]
    for at, task in enumerate(tasks):
        for _, first in _each(run, partial(_training_set, resolved, None), [task]):
            others = _each(run, partial(_training_set, resolved, first.template), tasks[at + 1 :])
            return _learner(resolved).fit_model([first, *(one for _, one in others)], resolved)
    return None


def _training_set(resolved: Options, template: ImageModel | None, task: SegmentTask) -> Any:
    if opened := in_chunks(task.sources, resolved):
        return resolve_name(cast(str, preset_of(resolved).learns_in_chunks))(*opened, template)
    return _learner(resolved).training_set(task.sources.load(resolved), resolved, template)


def _learner(resolved: Options) -> Any:
    return import_module(cast(str, preset_of(resolved).learns_in))
