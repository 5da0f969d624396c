"""A model fitted to an image, and its form in summary.json."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from fcmseg.base.settings.methods import IMAGE_METHODS, Method
from fcmseg.base.settings.options import SETTINGS, Options
from fcmseg.base.settings.parsing import MAX_CLASSES, UNPRINTABLE
from fcmseg.base.settings.presets import PRESETS
from fcmseg.base.summary import FORMAT_VERSION
from fcmseg.engine.model import Model
from fcmseg.features.space import FeatureSpace
from fcmseg.features.stored import as_json
from fcmseg.segmentation.migration import migrate
from fcmseg.segmentation.pixel_classifier import PixelClassifier
from fcmseg.segmentation.prototypes import Prototypes

_ARRAYS = ("centers", "spreads", "covariances", "priors")
_COURSE = ("objective", "converged", "history")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImageModel(Model):
    """Fitted clusters with all that is needed to apply them to another image.

    Attributes
    ----------
    preset, space
        The recipe, and the feature space in which the centers lie.
    class_names
        In the order of the labels.
    settings
        The options, such as `smooth`, under which another image must be prepared.
    prototypes
        Under strokes and regions, the several centers of each class. `centers` are their means.
    classifier
        Under strokes, what classifies single pixels. The models of 0.2.0 have none.
    """

    preset: str
    space: FeatureSpace
    class_names: tuple[str, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    prototypes: Prototypes | None = None
    classifier: PixelClassifier | None = None

    @property
    def traits(self) -> Method:
        return IMAGE_METHODS[self.method]

    def to_json(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return {
            "preset": self.preset,
            "space": asdict(self.space),
            "settings": dict(self.settings),
            "method": self.method,
            "m": self.m,
            **{name: values.tolist() for name, values in arrays.items() if values is not None},
            "class_names": list(self.class_names),
            **({"prototypes": as_json(self.prototypes)} if self.prototypes else {}),
            **({"classifier": as_json(self.classifier)} if self.classifier else {}),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ImageModel":
        """Raises KeyError, TypeError or ValueError where `stored` is not a whole, sound model."""
        if unknown := set(stored["settings"]) - {*SETTINGS, "contrast"}:
            raise ValueError(f"{min(unknown)} is no setting")
        options = Options(
            preset=str(stored["preset"]),
            method=str(stored["method"]),
            m=float(stored["m"]),
            **stored["settings"],
        )
        space = FeatureSpace.from_json(stored["space"])
        _check_agreement(options, space)
        names = tuple(stored["class_names"])
        c, d = len(names), space.dimension
        plain = all(name and not UNPRINTABLE.search(name) for name in names)
        if not (plain and 0 < len(set(names)) == c <= MAX_CLASSES):
            raise ValueError("class_names must differ and be printable text")
        has_prototypes = PRESETS[stored["preset"]].learns_in
        method = IMAGE_METHODS[stored["method"]]
        shapes = method.stored_shapes(c, d)
        arrays: dict[str, Any] = {name: np.array(stored[name], np.float64) for name in shapes}
        for name, values in arrays.items():
            if values.shape != shapes[name] or not np.isfinite(values).all():
                raise ValueError(f"{name} must be finite numbers of shape {shapes[name]}")
            may_be_zero = name == "spreads" and not method.gives_typicalities
            if values.ndim == 1 and (values.min() < 0 or not (may_be_zero or values.all())):
                raise ValueError(f"{name} must be positive")
        if "covariances" in arrays:
            np.linalg.cholesky(arrays["covariances"])
        return cls(
            **arrays,
            method=stored["method"],
            m=float(stored["m"]),
            objective=math.nan,
            converged=True,
            preset=stored["preset"],
            space=space,
            class_names=names,
            settings=stored["settings"],
            prototypes=Prototypes.from_json(stored["prototypes"], c, d) if has_prototypes else None,
            classifier=PixelClassifier.from_json(stored["classifier"], c, space.channels)
            if "classifier" in stored
            else None,
        )

    def __getstate__(self) -> dict[str, Any]:
        """As in summary.json, with the course of the fit, so that the same migrations serve."""
        fit = super().__getstate__()
        course = {name: fit[name] for name in _COURSE}
        return {"format_version": FORMAT_VERSION, "model": self.to_json(), **course}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The pickles of 0.1.0 and 0.2.0 hold the fields, which bear the names of format 1.
        stored = state["model"] if "model" in state else as_json(state)
        model = self.from_json(migrate(stored, state.get("format_version", 1)))
        vars(self).update(vars(model))
        super().__setstate__(vars(model) | {name: state[name] for name in _COURSE})


ImageModel.__module__ = "fcmseg"  # The name under which it is pickled.


def _check_agreement(options: Options, space: FeatureSpace) -> None:
    features = space.mixture.factors if space.mixture else ["color"]
    if set(options.weights) != set(features):
        raise ValueError("its features differ from those of its space")
    if bool(options.standardize) != (space.mean is not None):
        raise ValueError("standardize must go with a mean and a deviation")
    if options.bands and len(options.bands) != space.channels:
        raise ValueError(f"bands must name {space.channels} channel(s)")


def numbered(c: int) -> tuple[str, ...]:
    """The names of classes that are no known tissue."""
    return tuple(str(label) for label in range(1, c + 1))
