"""The arrays that a pass works in. NumPy makes them, so that the kernel compiles sooner."""

from functools import lru_cache
from typing import NamedTuple

from fcmseg.engine.kernels.plan import SHIFT, SUMS
from fcmseg.engine.kernels.products import GROUP
from fcmseg.engine.kernels.rules import PER_POINT_ROWS
from fcmseg.engine.kernels.simd import CACHE_LINE, REGISTER_BYTES, WIDE

_CACHE_BYTES = 30_000  # What a tile can count on of the nearest cache.
_TILE_VECTORS = 64, 32, 16  # The longest tile that fits there is taken, or else the middle one.
_MIN_TILE = 128  # Points.
SPARE_ROWS = 4  # After the features: the normalizers, and the rest of a group of rows.
MAX_TILE = _TILE_VECTORS[0] * REGISTER_BYTES // 4


class Workspace(NamedTuple):
    """The size of a tile, and the shapes of the arrays.

    Attributes
    ----------
    size
        The points in a tile.
    by_feature
        Whether `moments` has a row for each feature, and not for each cluster.
    tile
        A column for each point: its own values, its distances, its features, and any offsets from
        a center or squared lengths of the centers.
    rows
        A column for each feature: the centers, the origin, zeros, and a wide pass's points.
    moments, sums
        The weighted sums of the scaled features and any scatter matrices; the pass's result.
    """

    size: int
    by_feature: bool
    tile: tuple[int, int]
    rows: tuple[int, int]
    moments: tuple[int, int]
    sums: tuple[int, int]


@lru_cache(256)
def workspace_for(kind: str, task: int, n: int, d: int, c: int, itemsize: int) -> Workspace:
    def round_up(count: int, step: int) -> int:
        return -(-count // step) * step

    def aligned(height: int, width: int) -> tuple[int, int]:
        """Rows of an odd number of cache lines use different sets. One more is for aligning."""
        line = CACHE_LINE // itemsize
        return height + 1, (round_up(width, line) // line | 1) * line

    wide, padded, vector = kind == "wide", d + SPARE_ROWS, REGISTER_BYTES // itemsize
    sizes = [max(count * vector, _MIN_TILE) for count in _TILE_VECTORS]
    cached = (size for size in sizes if size * (d + c + PER_POINT_ROWS) * itemsize <= _CACHE_BYTES)
    size = min(_MIN_TILE if wide else next(cached, sizes[1]), round_up(n + 1, WIDE * vector))
    tile_rows = PER_POINT_ROWS + (2 * c if task == SUMS else c) + padded
    tile_rows += 2 * padded if kind == "mahalanobis" else c // size + 1 if wide else 0
    # `add_products` takes three rows by four, so one order wastes less than the other.
    by_feature = kind in ("plain", "possibilistic") and (
        round_up(d + 1, 3) * round_up(c, 4) < round_up(c, 3) * round_up(d + 1, 4)
    )
    records, width = c if task <= SUMS else 0, padded + 2 * vector * wide
    scatter_rows = records * padded if kind == "mahalanobis" else 0
    return Workspace(
        size,
        by_feature,
        tile=aligned(tile_rows, size),
        rows=aligned(c + 2 + (size + 3) * wide, width),
        moments=(padded, records + 3) if by_feature else (records + GROUP + scatter_rows, width),
        sums=(records, SHIFT + d + (d * d if kind == "mahalanobis" else 0)),
    )
