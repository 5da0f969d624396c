"""The options that shape a segmentation. Needs only the standard library, for a quick --help."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from fcmseg.base.errors import OptionError

METHODS = ("fcm", "pcm", "gk", "gmm")
PRESETS = ("photo", "brain", "plain")
CONTRASTS = ("t1", "t2", "pd", "flair")
SPACES = ("lab", "rgb")
USUAL_MAPS = ("labels", "soft", "between", "highlight", "quantized", "overview")
MAPS = (*USUAL_MAPS, "pairs", "blend", "entropy", "outliers", "bias", "corrected", "mask")
FEATURES = ("color", "texture", "xy")
# How an image is prepared and its labels are tidied, which its model must remember.
SETTINGS = ("smooth", "bias", "features", "bands", "standardize", "min_size")
MAX_CLASSES = 1024
AUTO_CLASSES = range(2, 11)

_BYTE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_LEAST_MEMORY = 1 << 20
_MOST_AXES = 64
_MOST_BANDS = 1 << 16
_WEIGHTS = 0.001, 1000


@dataclass(frozen=True, kw_only=True)
class Options:
    """An option that is not given is None until the preset and the method resolve it.

    `smooth` and `bias` are True for the usual strength or scale, False for none, or a number.
    `features` and `bands` are taken in any form that `parse_features` and `parse_bands` know.
    """

    c: int | range | None = None
    m: float | None = None
    method: str | None = None
    preset: str | None = None
    space: str | None = None
    features: str | None = None
    bands: tuple[int, ...] | None = None
    standardize: bool | None = None
    min_size: int | None = None
    smooth: float | bool | None = None
    bias: float | bool | None = None
    contrast: str | None = None
    margin: float = 0.2
    seed: int = 0
    channel_axis: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", parse_classes(self.c))
        object.__setattr__(self, "bands", parse_bands(self.bands))
        if self.features is not None:
            spelled = (f"{name}:{weight:g}" for name, weight in self.weights.items())
            words = ",".join(word.removesuffix(":1") for word in spelled)
            object.__setattr__(self, "features", words)
        if self.standardize not in (None, True, False):
            raise OptionError(f"standardize must be True or False, not {self.standardize!r}")
        for name, choices in [
            ("method", METHODS),
            ("preset", PRESETS),
            ("space", SPACES),
            ("contrast", CONTRASTS),
        ]:
            if (value := getattr(self, name)) not in (None, *choices):
                raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        self._require_number("m", float, 1)
        for switch in ("smooth", "bias"):
            if not isinstance(getattr(self, switch), bool):
                self._require_number(switch, float, 0)
        self._require_number("margin", float, 0, 1)
        self._require_number("seed", int, 0)
        self._require_number("min_size", int, 0)
        self._require_number("channel_axis", int, -_MOST_AXES, _MOST_AXES)
        check_fuzzifier(self.method, self.m)

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each feature that is in use."""
        return parse_features("color" if self.features is None else self.features)

    def _require_number(self, name: str, kind: type, low: int, high: float = math.inf) -> None:
        value = getattr(self, name)
        if value is not None or getattr(Options, name) is not None:
            check_number(name, value, kind, low, high)
            object.__setattr__(self, name, kind(value))  # So that 2 and 2.0 are the same option.

    def given(self) -> dict[str, Any]:
        """The options that were given, as JSON holds them."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(self.c, range):
            values["c"] = f"{self.c.start}-{self.c.stop - 1}"
        values["bands"] = self.bands and list(self.bands)
        values["standardize"] = None if self.standardize is None else bool(self.standardize)
        return {name: value for name, value in values.items() if value is not None}

    def settings(self) -> dict[str, Any]:
        """The given options that a model remembers."""
        return {name: value for name, value in self.given().items() if name in SETTINGS}


def check_number(name: str, value: Any, kind: type, low: float, high: float = math.inf) -> None:
    """Raise unless `value` is a finite `kind` (int or float) from `low` to `high`."""
    number: Any = value if isinstance(value, Integral if kind is int else Real) else math.nan
    if isinstance(value, bool) or not (low <= number <= high and number < math.inf):
        span = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
        noun = "whole number" if kind is int else "number"
        raise OptionError(f"{name} must be a {noun} {span}, not {value!r}")


def check_fuzzifier(method: str | None, m: float | None) -> None:
    if method == "gmm" and m not in (None, 1):
        raise OptionError(f"a Gaussian mixture has no fuzzifier: leave out m={m}")
    if method == "pcm" and m == 1:
        raise OptionError("possibilistic c-means needs m above 1, not m=1")


def parse_classes(c: Any) -> int | range | None:
    """A number of classes, or the numbers to choose among: 5, "5", "auto", "2-10", range(2, 11)."""
    if isinstance(c, str):
        if c == "auto":
            return AUTO_CLASSES
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", c)):
            raise OptionError(f'c must be a number, "auto" or a range such as 2-10, not {c!r}')
        c = range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1])
    if isinstance(c, range):
        if c.step != 1 or not 2 <= c.start < c.stop <= MAX_CLASSES + 1:
            raise OptionError(
                f"a range of c must rise by ones within 2-{MAX_CLASSES}, not {c.start}-{c.stop - 1}"
            )
        return c
    if c is not None:
        check_number("c", c, int, 1, MAX_CLASSES)
    return c and int(c)


def parse_features(features: Any) -> dict[str, float]:
    """Weights by name, from "color,xy:0.3", ["color", "xy:0.3"] or {"color": 1, "xy": 0.3}."""
    if isinstance(features, Mapping):
        features = [f"{name}:{weight}" for name, weight in features.items()]
    words = features if isinstance(features, list | tuple) else str(features).split(",")
    weights: dict[str, float] = {}
    for word in words:
        name, colon, number = str(word).lower().replace("colour", "color").partition(":")
        if (name := name.strip()) not in FEATURES or name in weights:
            raise OptionError(
                f"features must be among {', '.join(FEATURES)}, once each, not {features!r}"
            )
        try:
            weights[name] = float(number) if colon else 1.0
        except ValueError:
            raise OptionError(f"the weight of {name} must be a number, not {number!r}") from None
        if weights[name]:
            check_number(f"the weight of {name}", weights[name], float, *_WEIGHTS)
    if not any(weights.values()):
        raise OptionError(f"features needs one with a weight above 0, not {features!r}")
    return {name: weights[name] for name in FEATURES if weights.get(name)}


def parse_bands(bands: Any) -> tuple[int, ...] | None:
    """Channels counted from 1, from "4,3,2", "1-3,8", 2 or a sequence of numbers."""
    if bands is None:
        return None
    if isinstance(bands, str):
        spans = [re.fullmatch(r"\s*(\d{1,5})(?:-(\d{1,5}))?\s*", word) for word in bands.split(",")]
        runs = [span and range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans]
        if not all(runs):
            raise OptionError(f"bands must be a list such as 4,3,2 or 1-3,8, not {bands!r}")
        bands = [band for run in runs for band in run or ()]
    chosen = list(bands) if isinstance(bands, Iterable) else [bands]
    for band in chosen:
        check_number("each of bands, which count from 1,", band, int, 1, _MOST_BANDS)
    if not 0 < len(chosen) == len(set(chosen)):
        raise OptionError(f"bands must name one or more channels, once each, not {chosen}")
    return tuple(map(int, chosen))


def flag(name: str) -> str:
    """An option's name on the command line."""
    return "--" + name.replace("_", "-")


def parse_maps(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Which maps to save. "default" stands for the usual ones, and "all" for all that apply."""
    chosen = names.split(",") if isinstance(names, str) else ["default"] if names is None else names
    chosen = {name.strip().lower() for name in chosen} - {""}
    if unknown := chosen - {*MAPS, "default", "all"}:
        raise OptionError(f"cannot save {min(unknown)!r}: choose among {', '.join(MAPS)}")
    return tuple(sorted(chosen))


def parse_bytes(size: int | str | None) -> int | None:
    """A number of bytes from such as "512M", "1.5G" or "2GiB"."""
    if size is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt]?)(?:i?b)?", str(size).strip().lower())
    count = int(float(match[1]) * _BYTE_UNITS[match[2]]) if match else 0
    if count < _LEAST_MEMORY:
        raise OptionError(f"max_memory must be 1M or more, such as 512M or 2G, not {size!r}")
    return count
