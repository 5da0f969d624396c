"""Which recipe an input gets."""

from dataclasses import replace

from fcmseg.assignment import Assignment
from fcmseg.errors import OptionError
from fcmseg.image import Scene
from fcmseg.model import ImageModel
from fcmseg.options import Options
from fcmseg.recipes.general import segment_values

_DEFAULT_PRESETS = {"picture": "photo", "scan": "brain", "array": "plain"}


def run_recipe(scene: Scene, options: Options, model: ImageModel | None = None) -> Assignment:
    """Segment a scene, fitting a model unless one is given."""
    options = resolve(options, scene.image.kind, model)
    if options.preset == "brain":
        from fcmseg.recipes.brain import segment_brain

        return segment_brain(scene, options, model)
    if options.contrast is not None or scene.priors is not None:
        raise OptionError(f"--contrast and --priors need the brain preset, not {options.preset}")
    return segment_values(scene, options, model)


def resolve(options: Options, kind: str, model: ImageModel | None) -> Options:
    """Fill in the preset and, from a given model, all that it fixes."""
    if model is None:
        return replace(options, preset=options.preset or _DEFAULT_PRESETS[kind])
    fixed = {"preset": model.preset, "c": model.c, "m": model.m, "method": model.method}
    given = options.given()
    for name, value in {**fixed, "space": model.space.name}.items():
        if given.get(name, value) != value:
            raise OptionError(
                f"the model has {name} {value}, not {given[name]}: leave out --{name}"
            )
    return Options(**{**model.settings, **given, **fixed})
