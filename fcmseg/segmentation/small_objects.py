"""Remove small objects from the labels and the soft values, by the `sieve` filter."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import map_blocks
from fcmseg.engine.points import RowPoints
from fcmseg.maps.layout import Layout, MaskLayout, TableLayout
from fcmseg.maps.tiling import Region, regions, split_chunk
from fcmseg.spatial.components import sieve

_LEAD = np.float32(1 / 1024)  # Given to the absorbing class, so that no tie can undo it.
_BLOCK = 1 << 18


def sieved_rows(
    layout: Layout, points: RowPoints, labels: Array, least: int
) -> tuple[Layout, RowPoints, Array]:
    """Rows that each have one label after the `sieve`, their points, and those labels."""
    after = sieve(layout.paint(labels), least)
    if isinstance(layout, MaskLayout):
        return layout, points, layout.gather(after)

    # A distinct value gets a further row, after its own, for each other label that it now has.
    assert layout.counts is not None
    base, own = int(labels.max()) + 1, np.arange(layout.rows, dtype=np.uint32)
    parts = list(regions(layout.shape, split_chunk(layout.shape, layout.shape, _BLOCK)))

    def moves_in(part: Region) -> tuple[Array, Mask, Array]:
        """The part's index, where its labels changed, and a key of the row and the label there."""
        index = layout.index_at(part)
        is_moved = (labels.take(index.astype(np.intp) - 1) != after[part]) & (index > 0)
        return index, is_moved, (index[is_moved].astype(np.intp) - 1) * base + after[part][is_moved]

    by_part = map_blocks(lambda part: np.unique(moves_in(part)[2], return_counts=True), parts)
    keys, moved = map(np.concatenate, zip(*by_part, strict=True))
    keys, key_of_entry = np.unique(keys, return_inverse=True)
    del by_part
    parents, moved = keys // base, np.bincount(key_of_entry, moved, len(keys))
    source = np.insert(own, parents + 1, parents)
    counts = np.insert(layout.counts - np.bincount(parents, moved, len(own)), parents + 1, moved)
    further = parents + np.arange(len(keys)) + 2
    numbers = np.delete(np.arange(len(source) + 1, dtype=np.uint32), further)
    renumbered = np.empty_like(after, np.uint32)

    def renumber(part: Region) -> None:
        index, is_moved, wanted = moves_in(part)
        renumbered[part] = numbers.take(index)
        renumbered[part][is_moved] = further[np.searchsorted(keys, wanted)]

    map_blocks(renumber, parts)

    def read(rows: slice) -> Array:
        wanted = source[rows]
        return points.read(slice(wanted[0], wanted[-1] + 1))[wanted - wanted[0]]

    split = replace(points, count=len(source), read=read, weights=counts)
    return TableLayout(renumbered, counts), split, np.insert(labels, parents + 1, keys % base)


def agreeing_with(labels: Array, read: Callable[[slice], Array]) -> Callable[[slice], Array]:
    """Soft values in which each row's label has traded places with the largest."""

    def traded(rows: slice) -> Array:
        soft, wanted = read(rows).astype(np.float32), labels[rows] - 1
        first = soft.argmax(axis=0)
        at = np.flatnonzero(first != wanted)
        old, new = (first[at], at), (wanted[at], at)
        soft[old], soft[new] = soft[new], soft[old]
        soft[:, at] *= 1 - _LEAD
        soft[new] += _LEAD
        return soft

    return traded
