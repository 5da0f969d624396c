"""The distinct values of an image that is too large to keep an index of its elements beside it.

An element's bytes are its key in a table that has an entry for every possible value. Such tables
outgrow the cache, so `distinct.tabulate` is faster where its index fits in memory.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import lean_kernel
from fcmseg.base.parallel import blocks, map_blocks, memory_budget
from fcmseg.features.distinct import tabulate
from fcmseg.maps.layout import TableLayout

_WIDEST = 3  # Bytes of an element.
_FEWEST_ELEMENTS = 1 << 24  # The index of fewer is smaller than the table.
_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False)
class LookupLayout:
    """One row for each distinct value. Each element's row is looked up from `data` on demand.

    Attributes
    ----------
    data, inside
        The image, shaped `(*shape, channels)`, and any mask.
    keys, counts
        Each row's key, and how many elements it stands for.
    numbers
        Each key's row plus one.
    """

    data: Array
    inside: Mask | None
    keys: Array
    counts: Array
    numbers: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[:-1]

    @property
    def rows(self) -> int:
        return len(self.keys)

    @property
    def index(self) -> Any:
        """It is sliced as a `TableLayout`'s is, but each part is computed when asked for."""
        return _Index(self)

    def index_at(self, where: Any) -> Array:
        index = self.numbers.take(_keys_of(self.data[where]))
        return index if self.inside is None else index * self.inside[where]

    def paint(self, values: Array) -> Array:
        order: Any = "F" if np.isfortran(self.data[..., 0]) else "C"
        painted = np.empty((*self.shape, *values.shape[1:]), values.dtype, order)
        # A table by key saves a look-up, but only one of bytes is small enough.
        by_key = values[:1].nbytes == 1
        if by_key:
            table = np.zeros((len(self.numbers), *values.shape[1:]), values.dtype)
            table[self.keys] = values
        else:
            table = np.insert(values, 0, 0, axis=0)

        def fill(slab: tuple[slice, ...]) -> None:
            entries = _keys_of(self.data[slab]) if by_key else self.index_at(slab)
            painted[slab] = table.take(entries, axis=0)
            if by_key and self.inside is not None:
                painted[slab][~self.inside[slab]] = 0

        map_blocks(fill, _slabs(self.data))
        return painted


@dataclass(frozen=True)
class _Index:
    layout: LookupLayout

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, where: Any) -> Array:
        return self.layout.index_at(where)


def tabulate_in_budget(
    data: Array, inside: Mask | None
) -> tuple[Array, TableLayout | LookupLayout]:
    """As `tabulate`, but without an index where that would take half of the memory budget."""
    elements, width = data[..., 0].size, data.itemsize * data.shape[-1]
    if width > _WIDEST or elements < _FEWEST_ELEMENTS or 4 * elements < memory_budget() // 2:
        return tabulate(data, inside)
    return tabulate_without_index(data, inside)


def tabulate_without_index(data: Array, inside: Mask | None) -> tuple[Array, LookupLayout]:
    """The same values and rows as `tabulate` gives, for elements of up to three bytes."""
    width = data.itemsize * data.shape[-1]
    numbers = np.zeros(1 << 8 * width, np.uint32)
    for slab in _slabs(data):
        own = _keys_of(data[slab])
        _count(own.ravel() if inside is None else own[inside[slab]], numbers)
    keys = np.flatnonzero(numbers).astype(np.uint32)
    counts, numbers[keys] = numbers[keys].astype(float), np.arange(1, len(keys) + 1)
    stored = np.ascontiguousarray(keys.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 4 - width :])
    return stored.view(data.dtype), LookupLayout(data, inside, keys, counts, numbers)


def _slabs(data: Array) -> list[tuple[slice, ...]]:
    """Regions across the axis along which elements lie farthest apart."""
    shape = data.shape[:-1]
    axis = int(np.argmax(np.abs(data.strides[:-1]) * (np.array(shape) > 1)))
    thickness = max(_BLOCK * shape[axis] // data[..., 0].size, 1)
    return [(*[slice(None)] * axis, cut) for cut in blocks(shape[axis], thickness)]


def _keys_of(data: Array) -> Array:
    """Each element's bytes as one number, the first byte highest."""
    keys, flat = np.zeros(data.shape[:-1], np.intp), np.ascontiguousarray(data).reshape(-1)
    _pack(flat.view(np.uint8), data.itemsize * data.shape[-1], keys.reshape(-1))
    return keys


@lean_kernel
def _pack(flat: Array, width: int, keys: Array) -> None:
    if width == 3:  # A constant stride vectorizes.
        for i in range(len(keys)):
            keys[i] = flat[3 * i] << 16 | flat[3 * i + 1] << 8 | flat[3 * i + 2]
    else:
        for byte in range(width):
            for i in range(len(keys)):
                keys[i] = keys[i] << 8 | flat[np.uintp(i * width + byte)]


@lean_kernel
def _count(keys: Array, counts: Array) -> None:
    for i in range(len(keys)):
        counts[np.uintp(keys[i])] += 1
