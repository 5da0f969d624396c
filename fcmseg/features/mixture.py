"""Color, texture and place as one feature vector, each with its weight."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fcmseg.engine.points import RowPoints
from fcmseg.errors import InputError
from fcmseg.features.cells import interpolate, occupied_cells
from fcmseg.features.energy import Pyramid, Region, cell_energies
from fcmseg.features.rows import Elements
from fcmseg.features.space import FeatureSpace, stored_numbers
from fcmseg.features.texture import COMPONENTS, Texture, pool
from fcmseg.image import Array, Image
from fcmseg.options import FEATURES

_SAME_STEP = 1.25  # Pixels that differ by less show a texture at much the same scale.
# A feature's spread counts as no less than a multiple of its variation within regions. Otherwise
# the grain of a texture would be taken for colors, and one even texture be blown up into several.
_LEAST_TEXTURE, _LEAST_COLOR = 5.0, 3.0
_GRAIN_LAG, _GRAIN_SAMPLES = 8, 20_000


@dataclass(frozen=True, kw_only=True)
class Mixture:
    """Every field is stored in summary.json. The columns come in the order of `FEATURES`.

    Attributes
    ----------
    factors
        For each feature in use: its weight over its spread in the image that was fitted.
    origin, contrast
        That image's mean color, and the spread of the channels whose texture is measured.
    axes
        How many the image had.
    step, unit
        Its finest spacing, where known.
    """

    factors: Mapping[str, float]
    origin: tuple[float, ...]
    contrast: float
    axes: int
    step: float | None
    unit: str | None
    texture: Texture | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], channels: int) -> "Mixture":
        mixture = cls(**stored)
        names = [name for name in FEATURES if name in mixture.factors]
        if not 0 < len(names) == len(mixture.factors) or type(mixture.axes) is not int:
            raise ValueError(f"factors must be among {', '.join(FEATURES)}, and axes whole")
        sizes = [*(mixture.factors[name] for name in names), mixture.contrast, mixture.axes]
        sizes += [] if mixture.step is None else [mixture.step]
        stored_numbers("factors, contrast, axes and step", sizes, len(sizes), positive=True)
        mixture = replace(mixture, origin=stored_numbers("origin", mixture.origin, channels))
        if "texture" not in names:
            return replace(mixture, texture=None)
        given = Texture(**stored["texture"])
        aspect = stored_numbers("aspect", given.aspect, mixture.axes)
        if 1 not in aspect or any(step < 1 for step in aspect if step):
            raise ValueError("aspect must hold a 1, and otherwise 0 or more than 1")
        filters = Pyramid(aspect).filters
        if len(given.projection) != min(COMPONENTS, filters):
            raise ValueError(f"projection must have {min(COMPONENTS, filters)} rows")
        projection = tuple(stored_numbers("projection", row, filters) for row in given.projection)
        mean = stored_numbers("the texture's mean", given.mean, filters)
        return replace(mixture, texture=Texture(aspect=aspect, mean=mean, projection=projection))

    @property
    def columns(self) -> dict[str, slice]:
        components = len(self.texture.projection) if self.texture else 0
        widths = {"color": len(self.origin), "texture": components, "xy": self.axes}
        names = [name for name in FEATURES if name in self.factors]
        ends = np.cumsum([widths[name] for name in names]).tolist()
        return {name: slice(end - widths[name], end) for name, end in zip(names, ends, strict=True)}

    @property
    def dimension(self) -> int:
        return max(columns.stop for columns in self.columns.values())

    def check_fits(self, image: Image) -> None:
        """Refuse an image whose features would not mean what the model's did."""
        if len(image.shape) != self.axes:
            raise InputError(
                f"the model's features need {self.axes} axes, but this has {len(image.shape)}"
            )
        if self.texture is None:
            return
        ours, theirs = np.array(self.texture.aspect), _aspect(image)
        step = _finest_step(image)
        if self.step and step and self.unit == image.unit:
            ours, theirs = ours * self.step, theirs * step
        if not np.all((ours <= _SAME_STEP * theirs) & (theirs <= _SAME_STEP * ours) | (ours == 0)):
            sizes = (" × ".join(f"{size:.3g}" for size in steps) for steps in (ours, theirs))
            raise InputError(
                "the model knows texture at a spacing of {}, but this has {}: ".format(*sizes)
                + "resample it, or fit a model to it"
            )


def mixed_rows(
    image: Image,
    data: Array,
    detailed: Array,
    elements: Elements,
    space: FeatureSpace,
    weights: Mapping[str, float],
    clusters: int,
) -> tuple[FeatureSpace, RowPoints]:
    """The elements' features, and their space. Unless it has its mixture, that is fitted here.

    Color comes from `data` and texture from `detailed`, both shaped like the image's own.
    """
    colors = elements.points(data, space, clusters)
    mixture = space.mixture or _unscaled(image, colors, space, weights)
    grid = None
    if "texture" in mixture.factors:
        mixture, grid, texture_spread = _texture_cells(image, detailed, elements, space, mixture)
    if space.mixture is None:
        spreads = {"color": colors.survey.unit}
        if "xy" in weights:
            spreads["xy"] = _place_spread(image, elements)
        if grid is not None:
            spreads["texture"] = max(texture_spread, _LEAST_TEXTURE)
            if "color" in weights:
                grain = _grain(image, data, elements, space)
                spreads["color"] = max(spreads["color"], _LEAST_COLOR * grain)
        mixture = replace(
            mixture, factors={name: weights[name] / spreads[name] for name in weights}
        )
    read = _reader(image, colors, elements, mixture, grid)
    points = replace(colors, dimension=mixture.dimension, dtype=np.dtype(np.float32), read=read)
    return replace(space, mixture=mixture), points


def _unscaled(
    image: Image, colors: RowPoints, space: FeatureSpace, weights: Mapping[str, float]
) -> Mixture:
    survey = colors.survey
    contrast = math.sqrt(survey.squares[_textured(space)].sum() / survey.weight)
    return Mixture(
        factors=weights,
        origin=tuple(survey.mean.tolist()),
        contrast=max(contrast, 0.01 * survey.unit),
        axes=len(image.shape),
        step=_finest_step(image),
        unit=image.unit,
    )


def _textured(space: FeatureSpace) -> slice:
    """A picture's texture is that of its lightness: its chroma is mostly compressed away."""
    return slice(1 if space.name == "lab" else space.channels)


def _aspect(image: Image) -> Array:
    return np.array(Pyramid.of(image.shape, image.spacing).aspect)


def _finest_step(image: Image) -> float | None:
    return float(image.spacing[np.argmax(_aspect(image) == 1)]) if image.spacing else None


def _texture_cells(
    image: Image, data: Array, elements: Elements, space: FeatureSpace, mixture: Mixture
) -> tuple[Mixture, Array, float]:
    """The mixture with its texture, a row of components for each cell, and their spread."""
    if max(image.shape) < 3:
        raise InputError("it is too small to have texture: leave that out of --features")
    inside, channels = elements.layout.inside, _textured(space)
    origin = np.array(mixture.origin)[channels, None]

    def planes(region: Region) -> Array:
        kept = inside[region]
        with np.errstate(all="ignore"):  # Outside the mask, anything may be stored.
            encoded = space.encode(data[region].reshape(kept.size, -1), many=True)[:, channels].T
            unit = ((encoded - origin) / mixture.contrast).astype(np.float32, order="C")
        return np.where(kept, unit.reshape(-1, *kept.shape), np.nan)

    pyramid = Pyramid(mixture.texture.aspect if mixture.texture else tuple(_aspect(image).tolist()))
    pooled = pool(cell_energies(planes, image.shape, len(origin), pyramid), pyramid)
    present = occupied_cells(inside, pyramid.cell())
    texture = mixture.texture or Texture.of(pooled, present, pyramid)
    grid = texture.components(pooled, present)
    del pooled
    spread = math.sqrt(sum(component[present].var(dtype=float) for component in grid))
    return replace(mixture, texture=texture), grid.reshape(len(grid), -1).T.copy(), spread


def _grain(image: Image, data: Array, elements: Elements, space: FeatureSpace) -> float:
    """The spread of the colors over a short distance."""
    inside, aspect = elements.layout.inside, _aspect(image)
    stride = math.ceil((elements.layout.rows / _GRAIN_SAMPLES) ** (1 / inside.ndim))
    squares, pairs = 0.0, 0
    for axis in np.flatnonzero(aspect):
        lag = math.ceil(_GRAIN_LAG / aspect[axis])
        near, far = (
            [slice(None, None, stride)] * inside.ndim,
            [slice(None, None, stride)] * inside.ndim,
        )
        near[axis], far[axis] = slice(None, -lag, stride), slice(lag, None, stride)
        both = inside[*near] & inside[*far]
        first, second = (space.encode(data[*part][both]).astype(float) for part in (near, far))
        squares, pairs = squares + np.square(first - second).sum(), pairs + len(first)
    return math.sqrt(squares / max(2 * pairs, 1))


def _coordinates(image: Image) -> list[Array]:
    """Along each axis, from the image's middle, as a share of its longest side."""
    extents = np.multiply(image.shape, image.spacing or 1.0)
    sides = zip(image.shape, extents / extents.max(), strict=True)
    return [((np.arange(size) + 0.5) / size - 0.5) * share for size, share in sides]


def _place_spread(image: Image, elements: Elements) -> float:
    axes, variance = set(range(len(image.shape))), 0.0
    for axis, places in enumerate(_coordinates(image)):
        counts = elements.layout.inside.sum(axis=tuple(axes - {axis}))
        offsets = places - np.average(places, weights=counts)
        variance += np.average(offsets**2, weights=counts)
    return math.sqrt(variance) if elements.layout.rows > 1 else 1.0


def _reader(
    image: Image, colors: RowPoints, elements: Elements, mixture: Mixture, grid: Array | None
) -> Callable[[slice], Array]:
    columns, factors, dimension = mixture.columns, mixture.factors, mixture.dimension
    shape, origin = np.array(image.shape), np.array(mixture.origin, colors.dtype)
    coordinates = [(factors.get("xy", 0) * one).astype(np.float32) for one in _coordinates(image)]
    if grid is not None and mixture.texture:
        grid *= factors["texture"]
        cell = np.array(Pyramid(mixture.texture.aspect).cell())

    def read(rows: slice) -> Array:
        places = elements.places(rows)
        out = np.empty((len(places), dimension), np.float32)
        if "color" in columns:  # By column: NumPy is slow along a short last axis.
            for channel, values in enumerate(colors.read(rows).T):
                np.multiply(values - origin[channel], factors["color"], out=out[:, channel])
        if grid is not None:
            interpolate(grid, cell, shape, places, out, columns["texture"].start)
        if "xy" in columns:
            for axis in reversed(range(len(shape))):
                line = places // shape[axis]
                along = coordinates[axis].take(places - line * shape[axis])
                out[:, columns["xy"].start + axis], places = along, line
        return out

    return read
