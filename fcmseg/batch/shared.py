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
from typing import Any

from fcmseg.base.errors import InputError, OptionError
from fcmseg.base.fingerprints import fingerprint
from fcmseg.base.options import Options
from fcmseg.base.presets import PRESETS
from fcmseg.base.summary import checksum, read_summary
from fcmseg.batch.pooling import fit_pooled, mean_model, sample_size, sampled, variety
from fcmseg.batch.runner import Outcome, Runner
from fcmseg.batch.segmenting import SegmentTask, SharedModel
from fcmseg.run import assign, find
from fcmseg.segmentation.resolving import resolve
from fcmseg.segmentation.sources import load_model

Found = list[tuple[SegmentTask, Any]]


def fit_shared(
    tasks: Sequence[SegmentTask], options: Options, run: Runner, say: Callable[[str], None]
) -> SharedModel | None:
    """The model, from an earlier run on the same inputs if one has it. None: no input is usable."""
    if stores := [task.path for task in tasks if task.sources.is_chunked]:
        raise OptionError(
            f"--shared cannot pool what is read in chunks, such as {stores[0]}: use --model"
        )
    # By content, so that neither the names nor the order of the inputs shape the model.
    origins = sorted(_each(run, partial(_origin, options), tasks), key=lambda pair: pair[1])
    key = fingerprint(origin.encode() for _, origin in origins)
    readable = [task for task, _ in origins]
    stored, unfinished = _fitted_before(readable, key)
    forms = _each(run, partial(_form, options), unfinished)
    preset, refusals = _preset(forms, options, stored["preset"] if stored else None)
    if stored:
        return SharedModel(stored, key, refusals)

    forms = [(task, form) for task, form in forms if task.folder.name not in refusals]
    usable = [task for task, _ in forms]
    if forms:
        resolve(options, forms[0][1]["kind"], None)  # Raises for an option of another preset.
    say(f"fitting one model to {len(usable)} inputs")
    if preset and PRESETS[preset].gives_fractions:
        fits = _each(run, partial(_fit_one, options, None), usable)
        model = mean_model([load_model(summary) for _, summary in fits]) if fits else None
    elif template := _template(forms, options, run):
        size = sample_size(len(usable), load_model(template))
        samples = _each(run, partial(_sample, options, template, size), usable)
        model, notes = fit_pooled([sample for _, sample in samples], load_model(template), options)
        for note in notes:
            say(f"the shared model: {note}")
    else:
        model = None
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
    scene = task.sources.load(options)
    image = scene.image
    return {
        "kind": image.kind,
        "channels": image.channels,
        "dtype": image.data.dtype.name,
        "range": image.value_range,
        "variety": variety(scene),
    }


def _preset(forms: Found, options: Options, known: str | None) -> tuple[str | None, dict[str, str]]:
    """The preset of most inputs, and why each of the others, such as a damaged one, is refused."""
    presets = {task: _preset_for(options, form["kind"]) for task, form in forms}
    usual, count = (Counter(presets.values()).most_common(1) or [(None, 0)])[0]
    if not known and 0 < 2 * count <= len(presets):
        paths = {preset: task.path for task, preset in presets.items()}
        examples = ", ".join(f"{path} gets {preset}" for preset, path in paths.items())
        raise OptionError(f"--shared needs one preset for all, but {examples}: give --preset")
    usual = known or usual
    return usual, {
        task.folder.name: f"it gets the {preset} preset, but most inputs get {usual}, and "
        "--shared needs one for all: check the file, or give --preset"
        for task, preset in presets.items()
        if preset != usual
    }


def _preset_for(options: Options, kind: str) -> str | None:
    return resolve(Options(preset=options.preset), kind, None).preset


def _template(forms: Found, options: Options, run: Runner) -> dict[str, Any] | None:
    """A summary whose model, fitted to one input, has the feature space that suits the most."""
    counts = Counter((form["channels"], form["dtype"]) for _, form in forms)

    def suitability(pair: tuple[SegmentTask, Any]) -> tuple[bool, int, float]:
        form = pair[1]
        takes_gray_too = form["kind"] == "picture" and form["channels"] == 3
        return takes_gray_too, counts[form["channels"], form["dtype"]], form["variety"]

    for task, form in sorted(forms, key=suitability, reverse=True):
        ranges = [
            own["range"] for _, own in forms if own["range"] and own["dtype"] == form["dtype"]
        ]
        ends = [end for own in ranges for end in own]
        widest = (min(ends), max(ends)) if form["range"] else None
        for _, summary in _each(run, partial(_fit_one, options, widest), [task]):
            return summary
    return None


def _fit_one(options: Options, value_range: Any, task: SegmentTask) -> dict[str, Any]:
    scene = task.sources.load(options)
    scene = replace(scene, image=replace(scene.image, value_range=value_range))
    resolved = resolve(options, scene.image.kind, None, task.sources.given())
    return {"model": assign(scene, resolved).model.to_json()}


def _sample(options: Options, template: dict[str, Any], size: int, task: SegmentTask) -> Any:
    found = find(replace(task.sources, model=template), replace(options, c=None))[0].found
    return sampled(found.points, size, options.seed)
