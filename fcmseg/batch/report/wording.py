"""The report's prose about a study: what its figures mean, and a paragraph on its methods."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from fcmseg.batch.report.entries import Entry

# A term, the labels of the columns that it explains, and its meaning.
_MEANINGS = (
    ("share", r"(?!between).* share", "The part of the segmented area or volume that a class has."),
    (
        "volume, area",
        r".* (volume|area)",
        "The size of a class. For brain tissue it adds up each voxel's fraction of that tissue; "
        "otherwise it counts the elements that have the label. The total is that of all classes.",
    ),
    (
        "between share",
        "between share",
        "The part that lies between two classes: its two largest soft values differ by less than "
        "the margin. It rises with blur, noise and classes that overlap.",
    ),
    (
        "partition coefficient",
        "partition coefficient",
        "How distinct the classes are: 1 where every element belongs to one class alone, and 1/c "
        "where each belongs to all c classes alike.",
    ),
    ("noise", "noise", "The noise's standard deviation, against the brain's median signal."),
    (
        "bias min, bias max",
        "bias (min|max)",
        "The range of the smooth shading that was divided out. 1 is none.",
    ),
    ("contrast", "contrast", "The kind of scan, going by which tissues are bright."),
    (
        "gm wm contrast",
        "gm wm contrast",
        "The difference between the signals of gray and white matter, over their mean. The lower "
        "it is, the less sure is their boundary.",
    ),
    (
        "atlas fit",
        "atlas fit",
        "How much the atlas's tissues tell about the brain's signal, in nats a voxel. It falls "
        "with noise, with low contrast, and where the atlas lies wrongly.",
    ),
    ("atlas strain", "atlas strain", "How far the atlas was bent to fit. 0 is not at all."),
    ("intracranial volume", "intracranial volume", "The skull's cavity, if all of it is in view."),
    ("lesion volume", "lesion volume", "The lesions' fractions of each voxel, added up."),
    ("objects", "objects", "The number of separate objects in the class that was counted."),
)
_METHODS = {
    "fcm": "fuzzy c-means",
    "pcm": "possibilistic c-means",
    "gk": "Gustafson–Kessel fuzzy clustering",
    "gmm": "a Gaussian mixture model",
}
_STEPS = {
    "bias": "Smooth shading (the bias field) was estimated and divided out.",
    "smooth": "Noise was suppressed by smoothing that keeps edges.",
}
_RECIPES = {
    "brain": "Each voxel was divided into fractions of the tissues, whose sums are their sizes.",
    "regions": "Superpixels were merged into regions by their memberships, and these were classed.",
    "strokes": "The classes were learned from strokes, and smoothed up to the image's edges.",
}
_SPACES = {"lab": " in CIELAB color", "rgb": " in RGB color", "hed": " in stain densities"}
_REFERENCE = (
    "Fuzzy c-means is described in J. C. Bezdek, Pattern Recognition with Fuzzy Objective Function "
    "Algorithms, Plenum Press, 1981."
)


def meanings(labels: Collection[str]) -> Iterator[tuple[str, str]]:
    """The terms that these columns need."""
    for term, form, meaning in _MEANINGS:
        if any(re.fullmatch(form, label) for label in labels):
            yield term, meaning


def ways(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The current results that were made in one way, the most first."""
    alike = defaultdict(list)
    for entry in entries:
        if entry.status == "done":
            settings = {**entry.settings, "c": None, "m": None}  # These may be chosen for each.
            model = entry.is_applied and entry.model
            alike[entry.version, model, *sorted(settings.items())].append(entry)
    return sorted(alike.values(), key=len, reverse=True)


def method_name(entry: Entry) -> str:
    return _METHODS.get(entry.settings["method"], entry.settings["method"])


def methods_paragraph(entries: Sequence[Entry]) -> str:
    sentences = [sentence for way in ways(entries) for sentence in _sentences(way)]
    return " ".join([*sentences, _REFERENCE] if sentences else ["There is no current result."])


def _sentences(way: list[Entry]) -> Iterator[str]:
    first, settings = way[0], dict(way[0].settings)
    count = "One image was" if len(way) == 1 else f"{len(way)} images were"
    names = [one.name for one in first.classes if not one.name.isdigit()]
    listed = f" ({', '.join(names)})" if names else ""
    yield (
        f"{count} segmented into {_span(way, 'c')} classes{listed} "
        f"with fcmseg {first.version} (preset {settings['preset']}), by {method_name(first)}"
        f"{_SPACES.get(settings['space'], '')} with fuzziness m = {_span(way, 'm')}."
    )
    if "atlas_fit" in first.quality:
        yield "An atlas of the head was fitted, to find the brain and to name its tissues."
    yield from (step for name, step in _STEPS.items() if name in settings)
    if names or settings["preset"] != "brain":  # Without tissues, a brain has memberships only.
        yield from filter(None, [_RECIPES.get(settings["preset"])])
    if first.is_applied:
        yield "One model was applied to all." if len(way) > 1 else "A given model was applied."
    elif len(way) > 1:
        yield "A model was fitted to each image."
    stated = {"preset", "method", "c", "m", "space"}
    stated |= {name for name in _STEPS if settings.get(name) == "True"}
    if rest := [
        f"{key.replace('_', ' ')} {settings[key]}".removesuffix(" True")
        for key in settings
        if key not in stated
    ]:
        yield f"Further settings: {', '.join(rest)}."


def _span(way: list[Entry], setting: str) -> str:
    values = [float(entry.settings[setting]) for entry in way]
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in (min(values), max(values))))
