"""Points in blocks. The solver, the starts and the indices see data through this module alone."""

import math
import operator
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.engine.survey import Survey, draw_coreset, refuse_non_finite

Record = TypeVar("Record")

_UNWEIGHTED = np.empty(0)
_MIN_TOTAL_WEIGHT = 1e-150
_MIN_BLOCK_WORK = 1 << 22  # About 0.1 ms, so that handing a block to a thread pays.
_MAX_BLOCK_VALUES = 1 << 21
_ENOUGH_BLOCKS = 256
_MAX_JOINED, _ENOUGH_JOINED = 8, 16  # Blocks in a run; runs, so that every core gets one.
_AMPLE_ROWS = 2048
_CACHED_VALUES = 1 << 17


def _aligned(array: Array, dtype: Any) -> Array:
    array = np.ascontiguousarray(array, dtype)
    return array.view() if array.flags.aligned else array.copy()


class Block(NamedTuple):
    """Rows as the kernels take them: contiguous and read-only, so that one signature serves."""

    start: int
    X: Array
    weights: Array  # float64; empty where every weight is 1

    @classmethod
    def of(cls, start: int, X: Array, weights: Array | None, dtype: Any) -> "Block":
        weights = _UNWEIGHTED if weights is None else weights
        views = _aligned(X, dtype), _aligned(weights, np.float64)
        for view in views:
            view.setflags(write=False)
        return cls(start, *views)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.X))

    def pieces(self, values_each: int) -> list["Block"]:
        """Cut the block so that an array of `values_each` values a row stays in cache."""
        return [
            Block(self.start + rows.start, self.X[rows], self.weights[rows])
            for rows in blocks(len(self.X), max(_CACHED_VALUES // values_each, 256))
        ]

    def weighted(self, values: Array) -> Array:
        """`values`, whose last axis runs along the rows, times the weights."""
        return values * self.weights if len(self.weights) else values


class Points(ABC):
    """Weighted points. Back ends differ only in who runs the blocks."""

    count: int
    dimension: int
    dtype: np.dtype[Any]

    @property
    def epsilon(self) -> float:
        """The relative precision of a pass."""
        return 2.0**-23 if self.dtype.itemsize == 4 else 2.0**-52

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Block], Record],
        combine: Callable[[Record, Record], Record] = operator.add,
    ) -> Record:
        """Turn each block into a small record, and combine the records in the blocks' order."""

    @cached
    def survey(self) -> Survey:
        """Ranges and moments. Raises if a value or a weight cannot be clustered."""
        survey = self.reduce(lambda block: Survey.of(*block))
        if not survey.weight > 0:
            raise InputError("every weight is zero: at least one must be positive")
        if survey.weight < _MIN_TOTAL_WEIGHT:
            raise InputError(f"the weights sum to only {survey.weight:g}: rescale them")
        return survey

    def sample(self, size: int, seed: int, *, clusters: int = 1) -> "RowPoints":
        """A coreset: about `size` weighted points whose sums estimate those of all the points."""
        rows = min(self.count, self.survey.count)
        draws = self.reduce(partial(_sample_block, self.survey, size, rows, seed))
        X, weights = (np.concatenate(parts) for parts in zip(*draws, strict=True))
        sample = RowPoints.over(X, weights, clusters=clusters)
        vars(sample)["survey"] = self.survey  # One frame and one spread for all stages of a fit.
        return sample

    def at_most(self, size: int, seed: int) -> "Points":
        """These points, or a sample of about `size` of them with a survey of its own."""
        return self if self.count <= size else replace(self.sample(size, seed))

    def gathered(self, clusters: int) -> "RowPoints":
        """All the points, in memory."""
        _, *parts = zip(*self.reduce(lambda block: [block]), strict=True)
        X, weights = map(np.concatenate, parts)
        return RowPoints.over(X, weights if len(weights) else None, clusters=clusters)


def _sample_block(
    survey: Survey, size: int, rows: int, seed: int, block: Block
) -> list[tuple[Array, Array]]:
    state = (seed * 0x9E3779B1 + block.start * 0x85EBCA77) % (1 << 32)
    rates = 0.45 * size / survey.weight, 0.1 * size / rows
    kept, weights = np.empty(len(block.X), np.intp), np.empty(len(block.X))
    count = draw_coreset(
        block.X, block.weights, survey.mean, survey.unit, *rates, state, kept, weights
    )
    # A view of the weights would keep a whole block's buffer.
    return [(block.X[kept[:count]], weights[:count].copy())]


@dataclass(eq=False)
class RowPoints(Points):
    """Points that `read` gives by row, from memory or computed on demand, run on local threads."""

    count: int
    dimension: int
    dtype: np.dtype[Any]
    read: Callable[[slice], Array]
    weights: Array | None = None
    clusters: int = 1  # Sizes the blocks: more clusters mean more work a row.

    @classmethod
    def over(cls, X: Array, weights: Array | None = None, *, clusters: int) -> "RowPoints":
        # float32 holds every value of the narrow types exactly.
        narrow = X.dtype.itemsize <= (4 if X.dtype.kind == "f" else 2)
        dtype = np.dtype(np.float32 if narrow else np.float64)
        return cls(len(X), X.shape[1], dtype, X.__getitem__, weights, clusters)

    def gathered(self, clusters: int) -> "RowPoints":
        _, X, weights = self.block(slice(0, self.count))  # No copy of what is in memory.
        return RowPoints.over(X, weights if len(weights) else None, clusters=clusters)

    def subset(self, chosen: Array) -> "RowPoints":
        """The rows with these rising numbers, under the survey of them all. For rows in memory."""

        def read(rows: slice) -> Array:
            own = chosen[rows]
            return self.read(slice(int(own[0]), int(own[-1]) + 1)).take(own - own[0], axis=0)

        weights = None if self.weights is None else self.weights[chosen]
        subset = RowPoints(len(chosen), self.dimension, self.dtype, read, weights, self.clusters)
        vars(subset)["survey"] = self.survey
        return subset

    def block(self, rows: slice) -> Block:
        weights = None if self.weights is None else self.weights[rows]
        return Block.of(rows.start, self.read(rows), weights, self.dtype)

    @cached
    def slices(self) -> list[slice]:
        """The blocks, which depend on the shape of the problem and never on threads or memory."""
        work = (self.dimension + 4) * (self.clusters + 2)
        # Setting up a block's centers and record costs as much as a hundred rows or so.
        fewest = min(max(self.count // 4, 256), _AMPLE_ROWS)
        size = max(_MIN_BLOCK_WORK // work, self.count // _ENOUGH_BLOCKS, fewest)
        size = min(size, max(_MAX_BLOCK_VALUES // self.dimension, 256))
        parts = math.ceil(self.count / size)
        if parts > 1:
            parts += parts % 2
        return blocks(self.count, math.ceil(self.count / parts)) if parts else []

    @cached
    def _joined_slices(self) -> list[slice]:
        """Runs of blocks. The wait for the GIL after each one can be a tenth of a pass."""
        slices = self.slices
        fitting = _MAX_BLOCK_VALUES // (slices[0].stop * self.dimension)
        step = max(min(len(slices) // _ENOUGH_JOINED, fitting, _MAX_JOINED), 1)
        return [
            slice(slices[run][0].start, slices[run][-1].stop) for run in blocks(len(slices), step)
        ]

    @cached
    def _only_block(self) -> Block:
        return self.block(self.slices[0])

    def reduce(
        self,
        function: Callable[[Block], Record],
        combine: Callable[[Record, Record], Record] = operator.add,
        *,
        bytes_each: int = 0,
        joined: bool = False,
    ) -> Record:
        """`bytes_each` is what one block's work takes, where that is enough to limit threads.

        Blocks may be `joined` for a quick function that holds nothing for each row.
        """
        if len(self.slices) == 1:
            return function(self._only_block)
        slices = self._joined_slices if joined else self.slices
        reduction = _OrderedReduction(combine)
        map_blocks(
            lambda number: reduction.add(number, function(self.block(slices[number]))),
            range(len(slices)),
            bytes_each=bytes_each,
        )
        return reduction.total


class _OrderedReduction(Generic[Record]):
    """Combines records in their order as they arrive, so that few are held at a time."""

    total: Record

    def __init__(self, combine: Callable[[Record, Record], Record]) -> None:
        self._combine, self._next, self._lock = combine, 0, threading.Lock()
        self._waiting: dict[int, Record] = {}

    def add(self, number: int, record: Record) -> None:
        with self._lock:
            self._waiting[number] = record
            while self._next in self._waiting:
                record = self._waiting.pop(self._next)
                self.total = self._combine(self.total, record) if self._next else record
                self._next += 1


class ForeignRows(ABC):
    """Rows that a back end holds, and makes into points of its own kind."""

    @abstractmethod
    def points(self, weights: Any, clusters: int) -> Points: ...


def as_matrix(X: ArrayLike, name: str = "X") -> Array:
    """Return numbers as an (n, d) array, without a copy where they are one already."""
    if isinstance(X, str | bytes):
        raise TypeError(f"{name} must hold numbers, not the text {X!r}")
    if np.ma.is_masked(X):
        raise InputError(f"{name} has masked entries: drop those rows or fill them in")
    if hasattr(X, "toarray"):
        raise TypeError(f"{name} is sparse: pass {name}.toarray()")
    try:
        matrix = np.asarray(X)
        if matrix.dtype.kind == "O":
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a table of numbers: {_non_numeric_column(X) or error}"
        ) from error
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {matrix.ravel()[:1].tolist()}")
    if matrix.ndim not in (1, 2) or 0 in matrix.shape:
        raise InputError(
            f"{name} must have shape (n, d), a row for each point, not {matrix.shape}"
            + ("; fcmseg.segment takes images" if matrix.ndim > 2 else "")
        )
    return matrix.reshape(len(matrix), -1)


def column_names(X: Any) -> tuple[str, ...] | None:
    """A DataFrame's column names, if they are words that tell its columns apart."""
    names = tuple(getattr(X, "columns", ()))
    are_words = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if names and are_words else None


def in_order(X: Any, columns: tuple[str, ...] | None) -> Any:
    """These columns of a DataFrame. Where either side has no names, columns go by their places."""
    if columns is None or (own := column_names(X)) in (None, columns):
        return X
    if missing := [name for name in columns if name not in (own or ())]:
        raise InputError(
            f"X lacks the column {missing[0]!r}, to which the model was fitted: "
            "rename its columns, or pass X.to_numpy() to match them by place"
        )
    return X[list(columns)]


def _non_numeric_column(table: Any) -> str | None:
    """Name the first column of a DataFrame that is not all numbers."""
    for name, column in (
        table.items() if hasattr(table, "columns") and hasattr(table, "items") else ()
    ):
        if column.dtype.kind not in "biuf":
            return f"column {name!r} holds {column.dtype}: drop or encode it"
        if column.hasnans:
            return f"column {name!r} has missing values: drop those rows or fill them in"
    return None


def as_points(
    X: "ArrayLike | Points", weights: ArrayLike | None = None, clusters: int = 1
) -> Points:
    """Check the shapes of what a user passed. Values are checked by `Points.survey`."""
    if isinstance(X, Points):
        if weights is not None:
            raise InputError("these points carry their own weights")
        return X
    if isinstance(X, ForeignRows):
        return X.points(weights, clusters)
    matrix = as_matrix(X)
    if weights is None:
        return RowPoints.over(matrix, clusters=clusters)
    if (shape := np.asanyarray(weights).shape) not in ((len(matrix),), (len(matrix), 1)):
        raise InputError(f"`weights` must have shape ({len(matrix)},), not {shape}")
    column = as_matrix(weights, "weights")
    weights = column[:, 0].astype(np.float64, copy=False)
    if matrix.dtype.kind == "f" and not weights.all():
        # A row without weight may hold a no-data value, whose square would overflow.
        refuse_non_finite(0, matrix)
        matrix = np.where(column == 0, matrix[weights.argmax()], matrix)
    return RowPoints.over(matrix, weights, clusters=clusters)
