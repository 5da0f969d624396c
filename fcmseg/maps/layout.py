"""Where the rows that were clustered lie in the image.

Everything is computed once a row and then painted, so pixels of one color share their work.
"""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import lean_kernel
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import blocks, map_blocks

_PAINT_BLOCK = 1 << 20


class Layout(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def rows(self) -> int: ...

    @property
    def counts(self) -> Array | None:
        """How many elements each row stands for; None for one each."""

    def index_at(self, where: Any) -> Array:
        """The row plus one, or 0 outside, of the elements that this NumPy index picks."""

    def paint(self, values: Array) -> Array:
        """Spread `values`, shaped `(rows, ...)`, over the image, with 0 outside."""


def is_whole(layout: Layout) -> bool:
    """Whether no element lies outside."""
    count = layout.rows if layout.counts is None else layout.counts.sum()
    return bool(count == math.prod(layout.shape))


@dataclass(frozen=True, eq=False)
class MaskLayout:
    """One row for each element inside the mask, in the order in which the mask lies in memory."""

    inside: Mask
    counts = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inside.shape

    @cached
    def rows(self) -> int:
        return int(np.count_nonzero(self.inside))

    def index_at(self, where: Any) -> Array:
        way = 1 if np.isfortran(self.inside) else -1
        strides = np.cumprod((1, *self.shape[::way][:-1]))[::way]
        axes = zip(np.indices(self.shape, sparse=True), strides, strict=True)
        places: Any = sum(np.broadcast_to(at * stride, self.shape)[where] for at, stride in axes)
        if self.rows == self.inside.size:
            return places + 1
        bits, counts = self._running_counts
        word, bit = places >> 6, np.uint64(places & 63)
        return (counts[word] - np.bitwise_count(bits[word] >> bit >> 1)) * self.inside[where]

    @cached
    def _running_counts(self) -> tuple[Array, Array]:
        """The mask in bits, and how many of them are set up to the end of each word."""
        bits = np.packbits(self._in_memory_order(self.inside), bitorder="little")
        words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
        return words, np.bitwise_count(words).cumsum(dtype=np.uint32)

    def gather(self, data: Array) -> Array:
        """Pick the rows from `data`, shaped `(*shape, ...)`."""
        data = self._in_memory_order(data)
        if self.rows == self.inside.size:
            return data.reshape(self.rows, *data.shape[self.inside.ndim :])
        inside = self._in_memory_order(self.inside)
        if data.size == inside.size:  # NumPy's fast path needs a mask of the data's own shape.
            return data.reshape(inside.shape)[inside].reshape(-1, *data.shape[inside.ndim :])
        return data[inside]

    def paint(self, values: Array) -> Array:
        inside = self._in_memory_order(self.inside)
        shape = (*inside.shape, *values.shape[1:])
        if self.rows == inside.size:
            painted = values.reshape(shape)
        else:
            painted = np.zeros(shape, values.dtype)
            painted[inside] = values
        return self._in_memory_order(painted)

    def _in_memory_order(self, array: Array) -> Array:
        # Scans are Fortran-ordered, and walking them in C order is several times slower.
        if not np.isfortran(self.inside):
            return array
        axes = self.inside.ndim
        return array.transpose(*reversed(range(axes)), *range(axes, array.ndim))


@dataclass(frozen=True, eq=False)
class TableLayout:
    """One row for each distinct value."""

    index: Array
    counts: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def rows(self) -> int:
        return len(self.counts)

    def index_at(self, where: Any) -> Array:
        return self.index[where]

    def paint(self, values: Array) -> Array:
        if values.ndim > 1:
            return np.stack([self.paint(column) for column in values.T], axis=-1)
        table = np.concatenate([np.zeros(1, values.dtype), values])
        painted = np.empty_like(self.index, values.dtype)
        index, flat = self.index.ravel("K"), painted.ravel("K")
        bits: Any = f"u{table.itemsize}"  # One compiled loop serves every type of a size.
        map_blocks(
            lambda block: _look_up(table.view(bits), index[block], flat[block].view(bits)),
            blocks(index.size, _PAINT_BLOCK),
        )
        return painted


@lean_kernel
def _look_up(table: Array, index: Array, out: Array) -> None:
    for i in range(len(index)):
        out[i] = table[index[i]]
