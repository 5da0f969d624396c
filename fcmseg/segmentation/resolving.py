"""From the options that were given to those that hold for one image."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from fcmseg.base.errors import OptionError
from fcmseg.base.settings.options import Options
from fcmseg.base.settings.parsing import USUAL_CLASSES
from fcmseg.base.settings.presets import PRESETS, Preset

if TYPE_CHECKING:
    from fcmseg.segmentation.image_model import ImageModel


def resolve(
    options: Options, kind: str | None, model: "ImageModel | None", inputs: Collection[str] = ()
) -> Options:
    """Fill in the preset and, from a given model, all that it fixes.

    Refuses the options, and the further `inputs`, that only other presets take.
    """
    if model is not None:
        options = _fixed_by(model, options)
    elif "strokes" in inputs and options.preset != "brain":
        options = replace(options, preset="strokes")
    elif options.preset is None:
        usual = next(name for name, preset in PRESETS.items() if preset.default_for == kind)
        options = replace(options, preset=usual)
    if options.space == "hed" and options.standardize is None and model is None:
        options = replace(options, standardize=True)  # Or the strongest stain takes every class.
    for name in (*options.active(), *inputs):
        takers = [other for other, preset in PRESETS.items() if name in preset.accepts]
        if takers and options.preset not in takers:
            other = "plain" if "plain" in takers else takers[0]
            way_on = "" if model or "strokes" in inputs else f", or use `preset={other!r}`"
            raise OptionError(
                f"`{name}` does not apply under the {options.preset} preset: leave it out{way_on}"
            )
    has_objects = options.objects or preset_of(options).finds_objects
    for name in ("no_split", "expand", *["diameter"] * (model is None)):
        if getattr(options, name) and not has_objects:
            raise OptionError(f'`{name}` goes with `objects` or `preset="nuclei"`')
    if options.method == "pve" and options.preset != "brain":
        raise OptionError('`method="pve"` is for the brain preset: leave it out')
    if options.deep_model and "deep" not in options.weights:
        raise OptionError("`deep_model` needs deep among the `features`")
    return options


def preset_of(resolved: Options) -> Preset:
    return PRESETS[cast(str, resolved.preset)]


def classes_wanted(resolved: Options) -> int:
    """The c to fit or, of a range, the largest. "auto" seldom goes past the usual range."""
    c = USUAL_CLASSES if resolved.c == "auto" else resolved.c or preset_of(resolved).c
    return c[-1] if isinstance(c, range) else c


def with_settings(model: "ImageModel | None", resolved: Options) -> "ImageModel | None":
    """The model, remembering also the settings that were given beside it."""
    return model and replace(model, settings={**model.settings, **resolved.settings()})


def _fixed_by(model: "ImageModel", options: Options) -> Options:
    fixed = {"preset": model.preset, "c": model.c, "m": model.m, "method": model.method}
    given = options.given()
    spanned = {
        "space": model.space.name,
        "features": model.settings.get("features", "color"),
        "standardize": model.space.mean is not None,
    }
    for name, value in (fixed | spanned).items():
        if given.get(name, value) != value:
            raise OptionError(
                f"the model has {name} {value}, not {given[name]}: leave out `{name}`"
            )
    return Options(**{**model.settings, **given, **fixed})
