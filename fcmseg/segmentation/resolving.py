"""Which recipe an input gets."""

from dataclasses import replace

from fcmseg.base.errors import OptionError
from fcmseg.base.image import Scene
from fcmseg.base.options import Options, flag
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.values import segment_values

_DEFAULT_PRESETS = {"picture": "photo", "scan": "brain", "array": "plain"}
# With the value of each that changes nothing.
_NOT_FOR_BRAINS = {
    "space": None,
    "features": "color",
    "bands": None,
    "standardize": False,
    "min_size": 0,
}


def run_recipe(scene: Scene, options: Options, model: ImageModel | None = None) -> Assignment:
    """Segment a scene, fitting a model unless one is given."""
    options = resolve(options, scene.image.kind, model)
    if model is not None:
        model = replace(model, settings={**model.settings, **options.settings()})
    if options.preset == "brain":
        from fcmseg.brain.recipe import segment_brain

        return segment_brain(scene, options, model)
    if options.contrast is not None or scene.priors is not None:
        raise OptionError(f"--contrast and --priors need the brain preset, not {options.preset}")
    return segment_values(scene, options, model)


def resolve(options: Options, kind: str, model: ImageModel | None) -> Options:
    """Fill in the preset and, from a given model, all that it fixes."""
    if model is None:
        options = replace(options, preset=options.preset or _DEFAULT_PRESETS[kind])
    else:
        options = _fixed_by(model, options)
    if options.preset == "brain":
        for name, harmless in _NOT_FOR_BRAINS.items():
            if getattr(options, name) not in (None, harmless):
                raise OptionError(
                    f"{flag(name)} does not apply under the brain preset: "
                    "leave it out, or use --preset plain"
                )
    return options


def _fixed_by(model: ImageModel, options: Options) -> Options:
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
                f"the model has {name} {value}, not {given[name]}: leave out --{name}"
            )
    return Options(**{**model.settings, **given, **fixed})
