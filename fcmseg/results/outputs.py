"""The files of a result: which there are, and how each is made from the assignment."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from fcmseg.base.errors import OptionError
from fcmseg.base.image import Array, Image
from fcmseg.base.lazy import cached
from fcmseg.base.options import MAPS, USUAL_MAPS
from fcmseg.base.parallel import blocks, map_blocks, memory_budget
from fcmseg.base.progress import reached
from fcmseg.base.summary import Summary
from fcmseg.engine.clusters import as_shares, entropy_of
from fcmseg.maps.soft import as_bytes
from fcmseg.render.display import class_colors, displayed, distinct_colors
from fcmseg.render.overview import draw_overview
from fcmseg.render.pictures import encode_quantized, write_highlight
from fcmseg.segmentation.assignment import Assignment
from fcmseg.write.maps import write_map
from fcmseg.write.png import encode_png

WriteMap = Callable[[Path, Array, Image], None]

_PICTURES_ONLY = ("highlight", "quantized", "blend")
_FROM_THE_RECIPE = ("bias", "corrected")
_BYTES_AN_ELEMENT = 12  # What making one file holds at most: a map, a copy and its encoding.


def overview_of(found: Assignment, summary: Summary) -> Array:
    image = found.image
    # Classes of different texture or place may share their mean color.
    own = image.kind == "picture" and found.model.space.mixture is None
    colors = class_colors(image, found.centers) if own else distinct_colors(found.model.c)
    corrected = found.extras.get("corrected") if image.kind == "scan" else None
    return draw_overview(
        image, found.soft, found.ranking, colors, summary, corrected and corrected()
    )


def maps_to_save(found: Assignment, chosen: Collection[str]) -> list[str]:
    """Resolve "default" and "all", and refuse a map that this result cannot have."""
    lacking = {name: "needs --bias" for name in _FROM_THE_RECIPE if name not in found.extras}
    is_picture = found.image.kind == "picture" and found.image.format != "zarr"
    if not is_picture or found.centers.shape[1] not in (1, 3):
        lacking |= dict.fromkeys(_PICTURES_ONLY, "exists for pictures only")
    for name in lacking.keys() & chosen:
        raise OptionError(f"cannot save {name}: it {lacking[name]}")
    wanted = MAPS if "all" in chosen else [*chosen, *(USUAL_MAPS if "default" in chosen else ())]
    return [name for name in MAPS if name in wanted and name not in lacking]


def write_outputs(
    found: Assignment, summary: Summary, maps: list[str], folder: Path, write: WriteMap = write_map
) -> None:
    """Write the files side by side, with as many soft maps at a time as the budget allows."""
    writer = _Writer(found, summary, folder, write)
    # The pictures take longest, so they begin first.
    order = sorted(maps, key=lambda name: name not in ("overview", "highlight"))
    jobs = [getattr(writer, name) for name in order if name != "soft"]
    row_bytes = found.layout.rows * (1 if writer.is_png else 4)
    at_a_time = max(memory_budget() // 8 // row_bytes, 1) if "soft" in maps else found.model.c
    for classes in blocks(found.model.c, at_a_time):
        reached("writing", 0.6 + 0.4 * classes.start / found.model.c)
        jobs += writer.soft(classes) if "soft" in maps else []
        map_blocks(operator.call, jobs, bytes_each=_BYTES_AN_ELEMENT * prod(found.image.shape))
        jobs = []


@dataclass(frozen=True)
class _Writer:
    """A method for each name in `MAPS`."""

    found: Assignment
    summary: Summary
    folder: Path
    write: WriteMap

    @property
    def is_png(self) -> bool:
        return self.found.image.format == "png"

    @cached
    def _colors(self) -> Array:
        return class_colors(self.found.image, self.found.centers)

    def _write(self, name: str, painted: Array) -> None:
        self.write(self.folder / name, painted, self.found.image)

    def _write_rows(self, name: str, rows: Array) -> None:
        if rows.dtype == bool:
            rows = rows * np.uint8(255 if self.is_png else 1)
        self._write(name, self.found.layout.paint(rows))

    def _fractions(self, function: Callable[[Array], Array], *leading: int) -> Array:
        if self.is_png:
            return self.found.soft.derive(lambda soft: as_bytes(function(soft)), np.uint8, *leading)
        return self.found.soft.derive(function, np.float32, *leading)

    def soft(self, classes: slice) -> list[Callable[[], None]]:
        names = self.found.model.class_names[classes]
        maps = self._fractions(lambda soft: soft[classes], len(names))
        pairs = zip(names, maps, strict=True)
        return [partial(self._write_rows, f"soft_{name.lower()}", rows) for name, rows in pairs]

    def labels(self) -> None:
        self._write_rows("labels", self.found.ranking.first)

    def between(self) -> None:
        self._write_rows("between", self.found.ranking.between)

    def pairs(self) -> None:
        self._write_rows("pairs", self.found.ranking.pairs())

    def mask(self) -> None:
        self._write_rows("mask", np.ones(self.found.layout.rows, bool))

    def outliers(self) -> None:
        found = self.found
        self._write_rows("outliers", np.concatenate(map_blocks(found.outliers, found.soft.blocks)))

    def entropy(self) -> None:
        most = np.log(max(self.found.model.c, 2), dtype=np.float32)
        self._write_rows(
            "entropy", self._fractions(lambda soft: entropy_of(as_shares(soft)) / most)
        )

    def bias(self) -> None:
        self._write("bias", self.found.extras["bias"]())

    def corrected(self) -> None:
        values, value_range = self.found.extras["corrected"](), self.found.image.value_range
        if self.is_png and value_range:
            values = displayed(values, value_range)
        self._write("corrected", values)

    def blend(self) -> None:
        colors = self._colors.astype(np.float32) / 255
        mixed = self.found.soft.derive(
            lambda soft: as_bytes(np.einsum("jk,ji->ki", colors, as_shares(soft))), np.uint8, 3
        )
        (self.folder / "blend.png").write_bytes(encode_png(self.found.layout.paint(mixed.T)))

    def highlight(self) -> None:
        found = self.found
        whole = found.ranking.label_totals.sum() == prod(found.image.shape)
        between = found.layout.paint(found.ranking.between)
        outside = None if whole else ~found.inside()
        write_highlight(self.folder / "highlight.jpg", found.image, between, outside)

    def quantized(self) -> None:
        labels = self.found.layout.paint(self.found.ranking.first)
        encoded = encode_quantized(labels, self._colors, self.found.image.alpha)
        (self.folder / "quantized.png").write_bytes(encoded)

    def overview(self) -> None:
        sheet = overview_of(self.found, self.summary)
        (self.folder / "overview.png").write_bytes(encode_png(sheet))
