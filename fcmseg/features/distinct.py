"""Distinct values with their counts. Clustering those is exact, and maps become table look-ups."""

from typing import Any

import numpy as np
from numba import types

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import intrinsic, lean_kernel
from fcmseg.maps.layout import TableLayout

_ALL_INSIDE = np.empty(0, bool)
_ONE, _SIX, _LOW_SIX = np.uint64(1), np.uint64(6), np.uint64(63)


def can_tabulate(data: Array) -> bool:
    """Whether an element of `data`, shaped `(*shape, channels)`, packs into four bytes."""
    return data.dtype.kind in "biu" and data.itemsize * data.shape[-1] <= 4


def tabulate(data: Array, inside: Mask | None = None) -> tuple[Array, TableLayout]:
    """Return the distinct values inside the mask, shaped (rows, channels), and where each lies."""
    order: Any = "F" if np.isfortran(data[..., 0]) else "C"
    elements = np.ascontiguousarray(data.reshape(-1, data.shape[-1], order=order)).view(np.uint8)
    keep = _ALL_INSIDE.view() if inside is None else inside.ravel(order).view()
    for array in (elements, keep):
        array.setflags(write=False)

    width = min(elements.shape[1], 3)
    index: Array = np.zeros(len(elements), np.uint16 if width == 1 else np.uint32)
    keys, counts = _number(elements, range(width), 1, keep, index)
    table = keys.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 4 - width :]
    if elements.shape[1] == 4:  # A bitmap of all 2^32 keys is too large: refine the first three.
        index -= keep if len(keep) else np.uint32(1)
        keys, counts = _number(elements, range(3, 4), len(table), keep, index)
        table = np.column_stack([table[keys >> 8], keys.astype(np.uint8)])
    values = np.ascontiguousarray(table).view(data.dtype)
    index = index.reshape(data.shape[:-1], order=order)
    return values, TableLayout(index, counts.astype(np.float64))


def _number(
    elements: Array, columns: range, prefixes: int, keep: Array, index: Array
) -> tuple[Array, Array]:
    """Append these bytes to the numbers in `index`, and replace each by its rank, from 1.

    A bit for each possible key, with a running count a word, is small enough to stay in cache.
    """
    present = np.zeros((prefixes << 8 * len(columns)) // 64, np.uint64)
    before, flat = np.empty(len(present), np.uint32), elements.reshape(-1)
    layout = elements.shape[1], columns.start, columns.stop
    count = _mark_keys(flat, *layout, keep, index, present, before)
    keys, counts = np.empty(count, np.uint32), np.zeros(count, np.uint64)
    _rank_keys(present, before, keep, index, keys, counts)
    return keys, counts


@intrinsic
def _count_bits(typing: Any, word: Any) -> Any:
    return types.uint64(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@lean_kernel
def _mark_keys(
    flat: Array,
    stride: int,
    start: int,
    stop: int,
    keep: Array,
    index: Array,
    present: Array,
    before: Array,
) -> np.uint64:
    """Set each key's bit in `present`, count the bits `before` each word, and return the total."""
    if stop == 3 and stride == 3:  # A constant stride vectorizes.
        for i in range(len(index)):
            index[i] = flat[3 * i] << 16 | flat[3 * i + 1] << 8 | flat[3 * i + 2]
    else:
        for byte in range(start, stop):
            for i in range(len(index)):
                index[i] = index[i] << 8 | flat[np.uintp(i * stride + byte)]
    for i in range(len(index)):
        if len(keep) == 0 or keep[i]:
            key = np.uint64(index[i])
            present[key >> _SIX] |= _ONE << (key & _LOW_SIX)
    count = np.uint64(0)
    for word in range(len(present)):
        before[word] = count
        count += _count_bits(present[word])
    return count


@lean_kernel
def _rank_keys(
    present: Array, before: Array, keep: Array, index: Array, keys: Array, counts: Array
) -> None:
    for i in range(len(index)):
        key, index[i] = np.uint64(index[i]), 0
        if len(keep) == 0 or keep[i]:
            lower = present[key >> _SIX] & (_ONE << (key & _LOW_SIX)) - _ONE
            row = before[key >> _SIX] + _count_bits(lower)
            keys[row], index[i] = key, row + _ONE
            counts[row] += _ONE
