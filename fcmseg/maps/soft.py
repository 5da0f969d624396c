"""The one source of soft values. They exist a block at a time unless the user asks for all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.maps.layout import Layout

Record = TypeVar("Record")

_BLOCK_VALUES = 1 << 18
_WORTH_SKIPPING = 1 << 16  # Values that take longer to compute than a further call does.


@dataclass(frozen=True, eq=False)
class Soft:
    """`read` gives the soft values of a slice of the layout's rows, shaped (c, rows)."""

    layout: Layout
    c: int
    read: Callable[[slice], Array]

    @property
    def blocks(self) -> list[slice]:
        return blocks(self.layout.rows, max(_BLOCK_VALUES // self.c, 2048))

    def sweep(self, visit: Callable[[slice, Array], Record]) -> list[Record]:
        """Call `visit` with each block's rows and float32 soft values."""
        return map_blocks(
            lambda rows: visit(rows, np.ascontiguousarray(self.read(rows), np.float32)), self.blocks
        )

    def derive(self, function: Callable[[Array], Array], dtype: Any, *leading: int) -> Array:
        """A value for each row, shaped `(*leading, rows)`, from a function of soft values."""
        out = np.empty((*leading, self.layout.rows), dtype)

        def fill(rows: slice, soft: Array) -> None:
            out[..., rows] = function(soft)

        self.sweep(fill)
        return out

    def bytes_at(self, rows: Array) -> Array:
        """The soft values of some rows, in rising order, as 0 to 255. Shaped (c, rows)."""

        if not len(rows):
            return np.empty((self.c, 0), np.uint8)
        # Rows that lie close together are read in one go, and the stretches between are skipped.
        far, size = np.diff(rows) > _WORTH_SKIPPING // self.c, self.blocks[0].stop
        runs = np.split(rows, np.flatnonzero(far | (np.diff(rows // size) > 0)) + 1)

        def pick(run: Array) -> Array:
            soft = self.read(slice(int(run[0]), int(run[-1]) + 1))
            return as_bytes(soft.take(run - run[0], axis=1))

        return np.concatenate(map_blocks(pick, runs), axis=1)


def as_bytes(unit: Array) -> Array:
    """0 to 1 as 0 to 255."""
    return (unit * np.float32(255) + np.float32(0.5)).astype(np.uint8)
