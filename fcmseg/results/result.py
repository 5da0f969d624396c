"""What `segment` gives back."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.lazy import cached
from fcmseg.base.options import parse_maps
from fcmseg.base.parallel import limits
from fcmseg.base.summary import Summary
from fcmseg.results.describe import describe
from fcmseg.results.folder import ResultFolder, with_maps
from fcmseg.results.outputs import maps_to_save, overview_of, write_outputs
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.write.png import encode_png
from fcmseg.write.staging import Inputs


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """A segmented image. Each map is made on first use."""

    assignment: Assignment
    origin: Mapping[str, Any]
    inputs: Inputs
    threads: int | None = None
    max_memory: int | None = None

    @property
    def model(self) -> ImageModel:
        """The fitted model, with its centers in feature space. `segment` takes it as `model`."""
        return self.assignment.model

    @property
    def centers(self) -> Array:
        """The class centers in the input's units, shape (c, channels)."""
        return self.assignment.centers

    @cached
    def labels(self) -> Array:
        """Classes 1 to c, and 0 outside the mask."""
        with self._limits():
            return self.assignment.layout.paint(self.assignment.ranking.first.copy())

    @cached
    def between(self) -> Mask:
        """Where the two largest soft values differ by less than the margin."""
        with self._limits():
            return self.assignment.layout.paint(self.assignment.ranking.between.copy())

    @cached
    def soft(self) -> Array:
        """float32 soft values with the classes last, and 0 outside the mask."""
        with self._limits():
            rows = self.assignment.soft.derive(lambda soft: soft, np.float32, self.model.c)
            return self.assignment.layout.paint(rows.T)

    @cached
    def summary(self) -> Summary:
        """What summary.json holds. It lists no files until the result is saved."""
        with self._limits():
            return {**self._describe(), **self.origin, "files": {}}

    def save(
        self,
        folder: str | PathLike[str],
        *,
        maps: str | Iterable[str] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the maps and summary.json into `folder`, whole or not at all.

        Parameters
        ----------
        maps
            Which to write, as for the command's `--save`.
        overwrite
            Replace a result of other content, or one that was edited.
        """
        chosen = parse_maps(maps)
        place = ResultFolder(Path(folder), with_maps(self.origin, chosen), overwrite, self.inputs)
        with self._limits():
            vars(self)["summary"] = place.finished() or self._write(place, chosen)
        return place.path

    def _describe(self) -> Summary:
        return describe(self.assignment)

    def _write(self, place: ResultFolder, chosen: tuple[str, ...]) -> Summary:
        return save_result(self.assignment, place, chosen)

    def _limits(self) -> AbstractContextManager[Any]:
        return limits(self.threads, self.max_memory)

    def _repr_png_(self) -> bytes:
        with self._limits():
            return encode_png(overview_of(self.assignment, self.summary))

    def __repr__(self) -> str:
        shape, model = self.assignment.image.shape, self.model
        return f"Segmentation(shape={shape}, preset={model.preset!r}, c={model.c}, m={model.m:g})"


def save_result(found: Assignment, place: ResultFolder, chosen: tuple[str, ...]) -> Summary:
    """Write the chosen maps and the summary, and return the summary."""
    maps, summary = maps_to_save(found, chosen), describe(found)
    return place.write(summary, partial(write_outputs, found, summary, maps))
