"""Writing a result's maps side by side."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.base.parallel import blocks, map_blocks, memory_budget
from fcmseg.base.progress import reached
from fcmseg.base.summary import Summary, encode_summary
from fcmseg.maps.layout import MaskLayout, is_whole
from fcmseg.maps.soft import as_bytes
from fcmseg.results.catalog import Map, Naming
from fcmseg.segmentation.assignment import Assignment
from fcmseg.spatial.masked import MaskedVolume
from fcmseg.write.maps import write_map

WriteMap = Callable[[Path, Any, Image], None]

# What making one file holds at most: a map, any copy, and its encoding.
_BYTES_A_PIXEL, _BYTES_AN_ELEMENT = 3, 9


@dataclass(frozen=True)
class Output:
    """What the maker of `map` works from, and where it puts what it makes."""

    map: Map
    assignment: Assignment
    summary: Summary
    folder: Path
    naming: Naming
    write: WriteMap
    layers: dict[str, Any] = field(default_factory=dict)  # Shared by all makers of a result.
    uses_template: bool = False  # Whether any map that is saved with this one does.

    @property
    def is_png(self) -> bool:
        return self.assignment.image.format in ("png", "pyramid")

    def path(self, suffix: str = "", class_name: str = "") -> Path:
        return self.folder / (self.naming.stem(self.map, class_name) + suffix)

    def put(self, painted: Array | MaskedVolume, class_name: str = "") -> None:
        """Write values on the image's grid, in the format in which the image is answered.

        They may be overwritten.
        """
        image = self.assignment.image
        if self.map.is_layer:
            self.layers[self.map.name] = painted
        if image.georeference:  # Its maps mark all that was left out.
            painted = np.asarray(painted)
            inside = None if is_whole(self.assignment.layout) else self.assignment.inside()
            if inside is not None and painted.dtype.kind == "f":
                painted[~inside], inside = np.nan, None  # In place: the writer would take a copy.
            image = replace(image, valid=inside)
        self.write(self.path("", class_name), painted, image)
        self.put_sidecar(class_name)

    def put_sidecar(self, class_name: str = "") -> None:
        if sidecar := self.naming.sidecar(self.map):
            self.path(".json", class_name).write_bytes(encode_summary(sidecar))

    def put_rows(self, rows: Array, class_name: str = "") -> None:
        if rows.dtype == bool:
            rows = rows * np.uint8(255 if self.is_png else 1)
        layout = self.assignment.layout
        if isinstance(layout, MaskLayout) and self.assignment.image.format == "nifti":
            self.put(MaskedVolume(layout, rows), class_name)  # It is painted a slab at a time.
        else:
            self.put(layout.paint(rows), class_name)

    def fractions(self, function: Callable[[Array], Array], *leading: int) -> Array:
        """Rows from a function of soft values that gives 0 to 1, as the format holds them."""
        if self.is_png:
            return self.assignment.soft.derive(
                lambda soft: as_bytes(function(soft)), np.uint8, *leading
            )
        return self.assignment.soft.derive(function, np.float32, *leading)


def write_outputs(
    assignment: Assignment,
    summary: Summary,
    maps: list[Map],
    folder: Path,
    naming: Naming,
    write: WriteMap = write_map,
) -> None:
    """Write the files, with as many classes at a time as the budget allows."""
    jobs: list[Callable[[], None]] = []
    by_class: list[Callable[[slice], list[Callable[[], None]]]] = []
    last: list[Callable[[], None]] = []
    layers: dict[str, Any] = {}
    uses_template = any(one.uses_template for one in maps)
    for one in sorted(maps, key=lambda one: not one.is_slow):
        output = Output(one, assignment, summary, folder, naming, write, layers, uses_template)
        make = partial(resolve_name(one.make), output)
        if one.by_class:
            by_class.append(make)
        elif one.name == "preview" and any(other.is_layer for other in maps):
            last.append(make)
        else:
            jobs.append(make)
    is_png = assignment.image.format == "png"
    c, row_bytes = assignment.model.c, assignment.layout.rows * (1 if is_png else 4)
    file_bytes = prod(assignment.image.shape) * (_BYTES_A_PIXEL if is_png else _BYTES_AN_ELEMENT)
    for classes in blocks(c, max(memory_budget() // 4 // row_bytes, 1) if by_class else c):
        reached("writing", 0.6 + 0.4 * classes.start / c)
        jobs += [job for make in by_class for job in make(classes)]
        map_blocks(operator.call, jobs, bytes_each=file_bytes)
        jobs = []
    map_blocks(operator.call, last)
    for name in (one.name for one in maps if one.name in summary):
        summary[name] = summary.pop(name)  # In a fixed order, whichever thread finished first.
