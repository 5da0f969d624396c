"""A Dask array of rows as points."""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.chunked.tasks import Corner, Record, compute, fold
from fcmseg.engine.points import Block, ForeignRows, Points, RowPoints, as_matrix

_MOST_TASK_VALUES = 1 << 24


@dataclass(eq=False)
class TablePoints(Points):
    """The blocks are those of the same rows in memory, so every result is the same to the bit."""

    count: int
    dimension: int
    dtype: np.dtype[Any]
    arrays: list[da.Array]  # The rows and any weights, in chunks of whole blocks.
    block_size: int

    def reduce(
        self,
        function: Callable[[Block], Record],
        combine: Callable[[Record, Record], Record] = operator.add,
    ) -> Record:
        of_chunk = partial(_records, function, self.block_size, self.dtype)
        bytes_each = int(self.arrays[0].chunksize[0]) * self.dimension * self.dtype.itemsize
        return reduce(combine, fold(of_chunk, operator.add, self.arrays, bytes_each))


@dataclass(frozen=True)
class DaskRows(ForeignRows):
    X: da.Array

    def points(self, weights: Any, clusters: int) -> TablePoints:
        return _table_points(self.X, weights, clusters)


def _table_points(X: da.Array, weights: Any, clusters: int) -> TablePoints:
    """Check the shapes of what a user passed, without computing more than their lengths."""
    X = _as_table(X, "X")
    count, dimension = X.shape
    alike = replace(
        RowPoints.over(np.empty((1, dimension), X.dtype), clusters=clusters), count=count
    )
    arrays = [X]
    if weights is not None:
        is_lazy = isinstance(weights, da.Array)
        column = _as_table(weights if is_lazy else as_matrix(weights, "weights"), "weights")
        if column.shape != (count, 1):
            raise InputError(f"weights must have shape ({count},), not {np.shape(weights)}")
        arrays = [_without_no_data(X, column), column]
    size = alike.slices[0].stop
    lengths = _task_lengths(X.chunks[0], size, max(_MOST_TASK_VALUES // dimension // size, 1))
    arrays = [array.rechunk((lengths, -1)) for array in arrays]
    return TablePoints(count, dimension, alike.dtype, arrays, size)


def _as_table(X: Any, name: str) -> da.Array:
    X = X if isinstance(X, da.Array) else da.asarray(X)
    if np.isnan(X.shape).any():  # As after a filter, or from a DataFrame.
        X = X.copy().compute_chunk_sizes()
    as_matrix(np.broadcast_to(np.zeros((), X.dtype), X.shape), name)
    return X[:, None] if X.ndim == 1 else X


def _without_no_data(X: da.Array, weights: da.Array) -> da.Array:
    """A row without weight may hold a no-data value, whose square would overflow."""
    if X.dtype.kind != "f":
        return X
    all_count, heaviest = compute(weights.all(), weights.argmax())
    return X if all_count else da.where(weights == 0, compute(X[int(heaviest)])[0], X)


def _task_lengths(chunks: tuple[int, ...], size: int, most_blocks: int) -> tuple[int, ...]:
    """Runs of blocks within a chunk, and each block that spans chunks alone: only it must move."""
    count = sum(chunks)
    borders = [*range(0, count, size), count]
    cuts = set(borders[::most_blocks]) | {count}
    for end in accumulate(chunks):
        cuts |= {borders[bisect_right(borders, end) - 1], borders[bisect_left(borders, end)]}
    return tuple(stop - start for start, stop in pairwise(sorted(cuts)))


def _records(
    function: Callable[[Block], Record],
    size: int,
    dtype: np.dtype[Any],
    corner: Corner,
    X: Array,
    weights: Array | None = None,
) -> list[Record]:
    def block(start: int) -> Block:
        rows = slice(start, start + size)
        own = None if weights is None else weights[rows, 0]
        return Block.of(corner[0] + start, as_matrix(X[rows]), own, dtype)

    return [function(block(start)) for start in range(0, len(X), size)]
