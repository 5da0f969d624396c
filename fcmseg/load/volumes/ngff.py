"""OME-Zarr's metadata, versions 0.4 and 0.5: what each axis is, and where the voxels lie."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from fcmseg.base.errors import InputError
from fcmseg.base.geometry import NgffPlacement

_PREFIXES = {
    **{"yocto": -24, "zepto": -21, "atto": -18, "femto": -15, "pico": -12, "nano": -9},
    **{"micro": -6, "milli": -3, "centi": -2, "deci": -1, "": 0, "hecto": 2, "kilo": 3},
    **{"mega": 6, "giga": 9, "tera": 12, "peta": 15, "exa": 18, "zetta": 21, "yotta": 24},
}
_METERS = {f"{prefix}meter": 10.0**power for prefix, power in _PREFIXES.items()}
_METERS |= {"angstrom": 1e-10, "inch": 0.0254, "foot": 0.3048, "yard": 0.9144, "mile": 1609.344}
_UNITS = {*_METERS, *(f"{prefix}second" for prefix in _PREFIXES), "minute", "hour", "day"}
_SYMBOLS = {"nanometer": "nm", "micrometer": "µm", "millimeter": "mm", "meter": "m"}
_SPELLINGS = {symbol: name for name, symbol in _SYMBOLS.items()}
_SPELLINGS |= dict.fromkeys(("um", "μm", "micron", "microns", "micrometre"), "micrometer")
_SPELLINGS |= {"s": "second", "ms": "millisecond", "min": "minute"}
_TRANSFORMS = "coordinateTransformations"


def multiscale_of(attributes: Mapping[str, Any], level: str | None = None) -> dict[str, Any] | None:
    """A group's first image with one of its levels, by default the largest. None if it has none."""
    stated = attributes.get("ome", attributes)
    if not stated.get("multiscales"):
        return None
    image = stated["multiscales"][0]
    version = str(stated.get("version") or image.get("version") or "0.4")
    if not version.startswith(("0.4", "0.5")):
        raise InputError(f"this is OME-Zarr {version[:12]}; convert it to 0.4 or 0.5")
    levels = [dataset for dataset in image["datasets"] if level in (None, dataset["path"])]
    axes = [{**axis, "type": _type_of(axis)} for axis in image["axes"]]
    return {**image, "axes": axes, "datasets": levels[:1]} if levels else None


def _type_of(axis: Mapping[str, Any]) -> str:
    """The format allows one axis beside time and space, which holds channels of some kind."""
    by_name = {"t": "time", "z": "space", "y": "space", "x": "space"}.get(axis["name"].lower())
    kind = axis.get("type") or by_name
    return kind if kind in ("time", "space") else "channel"


def channel_axis_among(axes: Sequence[Mapping[str, Any]]) -> int | None:
    places = [place for place, axis in enumerate(axes) if axis["type"] == "channel"]
    if len(places) > 1:
        raise InputError(f"it has {len(places)} axes that are neither space nor time; keep one")
    return places[0] if places else None


def placement(image: Mapping[str, Any], kept: Sequence[int]) -> NgffPlacement:
    """Some of an image's axes with their transforms, in numbers and the format's own words only."""
    stated = [image["axes"][place] for place in kept]
    names = [axis["name"].lower() for axis in stated]
    if len(names) != len(set(names) & set("tzyx")):
        spatial = iter("zyx"[-sum(axis["type"] == "space" for axis in stated) :])
        names = ["t" if axis["type"] == "time" else next(spatial) for axis in stated]
    axes = []
    for name, axis in zip(names, stated, strict=True):
        unit = _SPELLINGS.get(axis.get("unit"), axis.get("unit"))
        axes.append(
            {"name": name, "type": axis["type"]} | ({"unit": unit} if unit in _UNITS else {})
        )

    def transforms(owner: Mapping[str, Any]) -> dict[str, list[float]]:
        steps = [step for step in owner.get(_TRANSFORMS) or () if step["type"] != "identity"]
        by_type = {step["type"]: step.get(step["type"]) for step in steps}
        if by_type.keys() - {"scale", "translation"} or not all(by_type.values()):
            raise InputError(
                "its transforms are not a listed scale and translation; export it again"
            )
        numbers = {
            kind: [float(values[place]) for place in kept] for kind, values in by_type.items()
        }
        if not all(math.isfinite(value) for values in numbers.values() for value in values):
            raise InputError("its scale or translation is not finite; export it again")
        return numbers

    level = {"scale": [1.0] * len(kept)} | transforms(image["datasets"][0])
    return NgffPlacement(tuple(axes), level, transforms(image))


def spacing_of(placed: NgffPlacement) -> tuple[tuple[float, ...] | None, str | None]:
    """An element's size along each axis, and their one unit where every axis has a length."""
    level = placed.level["scale"]
    shared = placed.shared.get("scale", [1.0] * len(level))
    sizes = [abs(first * second) for first, second in zip(level, shared, strict=True)]
    if not all(sizes):
        return None, None
    units = [axis.get("unit", "") for axis in placed.axes]
    if (unit := units[-1]) in _METERS:
        factors = [_METERS.get(own, _METERS[unit]) / _METERS[unit] for own in units]
        sizes = [size * factor for size, factor in zip(sizes, factors, strict=True)]
    return tuple(sizes), _SYMBOLS.get(unit, unit) if set(units) <= _METERS.keys() else None
