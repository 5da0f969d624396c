"""The feature space of a model: how stored values become vectors, and centers become values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fcmseg.errors import InputError
from fcmseg.features.color import lab_to_srgb, srgb_to_lab
from fcmseg.image import Array, Image
from fcmseg.options import SPACES


@dataclass(frozen=True, kw_only=True)
class FeatureSpace:
    """Every field is stored in summary.json.

    Attributes
    ----------
    name
        "lab", "rgb" (0 to 255) or "values" (as stored).
    channels, dtype
        Those of the image that the space was made for.
    value_range
        The stored values that mean black and white, under "lab" and "rgb".
    """

    name: str
    channels: int
    dtype: str
    value_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, image: Image, name: str) -> "FeatureSpace":
        value_range = None if name == "values" else _range_of(image, name)
        dtype = image.data.dtype.name
        return cls(name=name, channels=image.channels, dtype=dtype, value_range=value_range)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "FeatureSpace":
        space = cls(**stored)
        if space.name == "values" and space.value_range is None:
            return space
        low, high = map(float, space.value_range or ())
        if space.name not in SPACES or space.channels not in (1, 3) or not 0 < high - low < np.inf:
            raise ValueError("space must be lab or rgb, with 1 or 3 channels and a rising range")
        return replace(space, value_range=(low, high))

    @property
    def dimension(self) -> int:
        return self.channels

    def adapted_to(self, image: Image) -> "FeatureSpace":
        """The same space for another image. A picture of another depth brings its own range."""
        gray_as_color = self.name != "values" and image.channels == 1
        if image.channels != self.channels and not gray_as_color:
            raise InputError(
                f"the model was fitted to {self.channels} channel(s), but this has {image.channels}"
            )
        if self.name == "values" or image.data.dtype.name == self.dtype:
            return self
        return replace(self, dtype=image.data.dtype.name, value_range=_range_of(image, self.name))

    def encode(self, values: Array) -> Array:
        """Feature vectors from rows of stored values."""
        if self.value_range is None:
            return values
        values = np.broadcast_to(values, (len(values), self.channels))
        if self.name == "lab" and values.dtype == np.uint8 and self.value_range == (0, 255):
            return srgb_to_lab(values)
        low, high = self.value_range
        # float64 keeps a narrow range far from zero; the narrow types lose nothing in float32.
        exact = np.result_type(values.dtype, np.float32)
        unit = (np.subtract(values, low, dtype=exact) / (high - low)).astype(np.float32, copy=False)
        return srgb_to_lab(unit) if self.name == "lab" else 255 * unit

    def decode(self, centers: Array) -> Array:
        """Centers in the input's units."""
        if self.value_range is None:
            return centers
        low, high = self.value_range
        return low + (high - low) * (lab_to_srgb(centers) if self.name == "lab" else centers / 255)

    def lightness(self, centers: Array) -> Array:
        """What puts classes in order from dark to light."""
        if self.name == "values":
            return centers.sum(axis=1)
        return (centers if self.name == "lab" else srgb_to_lab(centers / 255))[:, 0]


def _range_of(image: Image, name: str) -> tuple[float, float]:
    if image.channels not in (1, 3):
        raise InputError(
            f"the {name} space needs 1 or 3 channels, not {image.channels}: use --preset plain"
        )
    if image.value_range is not None:
        return float(image.value_range[0]), float(image.value_range[1])
    values = image.data if image.valid is None else image.data[image.valid]
    if values.dtype == np.uint8:
        return 0.0, 255.0
    low, high = float(values.min()), float(values.max())
    return low, high if high > low else low + 1
