"""The options that shape a segmentation. Needs only the standard library, for a quick --help."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from fcmseg.errors import OptionError

METHODS = ("fcm", "pcm", "gk", "gmm")
PRESETS = ("photo", "brain", "plain")
CONTRASTS = ("t1", "t2", "pd", "flair")
SPACES = ("lab", "rgb")
USUAL_MAPS = ("labels", "soft", "between", "highlight", "quantized", "overview")
MAPS = (*USUAL_MAPS, "pairs", "blend", "entropy", "outliers", "bias", "corrected", "mask")
SETTINGS = ("smooth", "bias")  # How an image is prepared, which its model must remember.
MAX_CLASSES = 1024
AUTO_CLASSES = range(2, 11)

_BYTE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_LEAST_MEMORY = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Options:
    """An option that is not given is None until the preset and the method resolve it.

    `smooth` and `bias` are True for the usual strength or scale, False for none, or a number.
    """

    c: int | range | None = None
    m: float | None = None
    method: str | None = None
    preset: str | None = None
    space: str | None = None
    smooth: float | bool | None = None
    bias: float | bool | None = None
    contrast: str | None = None
    margin: float = 0.2
    seed: int = 0
    channel_axis: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", parse_classes(self.c))
        for name, choices in [
            ("method", METHODS),
            ("preset", PRESETS),
            ("space", SPACES),
            ("contrast", CONTRASTS),
        ]:
            if (value := getattr(self, name)) not in (None, *choices):
                raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        self._require_number("m", float, 1)
        self._require_number("smooth", float, 0)
        self._require_number("bias", float, 0)
        self._require_number("margin", float, 0, 1)
        self._require_number("seed", int, 0)
        check_fuzzifier(self.method, self.m)

    def _require_number(self, name: str, kind: type, low: int, high: float = math.inf) -> None:
        value = getattr(self, name)
        if value is not None and not isinstance(value, bool):
            check_number(name, value, kind, low, high)
            object.__setattr__(self, name, kind(value))  # So that 2 and 2.0 are the same option.

    def given(self) -> dict[str, Any]:
        """The options that were given, as JSON holds them."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(self.c, range):
            values["c"] = f"{self.c.start}-{self.c.stop - 1}"
        return {name: value for name, value in values.items() if value is not None}


def check_number(name: str, value: Any, kind: type, low: float, high: float = math.inf) -> None:
    """Raise unless `value` is a finite `kind` (int or float) from `low` to `high`."""
    number: Any = value if isinstance(value, Integral if kind is int else Real) else math.nan
    if not (low <= number <= high and number < math.inf):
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
