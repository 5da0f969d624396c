"""Rigid registration of two scans of any contrasts, by maximizing their mutual information [1]_.

References
----------
.. [1] Maes, Collignon, Vandermeulen, Marchal and Suetens (1997). Multimodality image registration
       by maximization of mutual information. IEEE Transactions on Medical Imaging 16(2), 187-198.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_kernel
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.registration.lbfgs import minimize
from fcmseg.spatial.filters import gaussian

_BINS = 24
_LEVER_MM = 60.0  # A rotation moves a typical point this far for each radian.
# For each level: the voxel size and the blur in mm, the points, and the evaluations of the cost.
_LEVELS = ((4.0, 3.0, 5000, 16), (1.5, 0.8, 25_000, 14))
FINEST_MM = _LEVELS[-1][0]
_BLOCK_SIDE = 64


@dataclass(frozen=True, eq=False)
class Volume:
    """Values of any type, of which voxel 0 lies at `start` mm."""

    values: Array
    spacing: Array
    start: Array

    def at(self, points: Array) -> Array:
        """Interpolate float32 values in C order at `(3, n)` points in mm. Beyond them is NaN."""
        voxels = ((points - self.start[:, None]) / self.spacing[:, None]).astype(np.float32, "C")
        out = np.empty(points.shape[1], np.float32)
        _interpolate(self.values, voxels, out)
        return out

    def on_grid(self, matrix: Array, shape: tuple[int, ...]) -> Array:
        """Interpolate on a grid, which the 4×4 matrix takes to mm. Only blocks are made float32."""
        out = np.empty(shape, np.float32)
        to_voxels = (matrix[:3] - np.outer(self.start, [0, 0, 0, 1])) / self.spacing[:, None]
        *columns, origin = to_voxels.T.astype(np.float32)
        last = np.subtract(self.values.shape, 1)

        def fill(block: tuple[slice, ...]) -> None:
            x, y, z = (
                np.outer(column, np.arange(side.start, side.stop, dtype=np.float32))
                for column, side in zip(columns, block, strict=True)
            )
            z += origin[:, None]
            low = np.floor(x.min(1) + y.min(1) + z.min(1)).clip(0, last).astype(int)
            high = np.ceil(x.max(1) + y.max(1) + z.max(1)).clip(0, last).astype(int)
            part = np.array(self.values[tuple(map(slice, low, high + 1))], np.float32, order="C")
            z -= low[:, None]
            voxels = (x[:, :, None, None] + y[:, None, :, None] + z[:, None, None]).reshape(3, -1)
            values = np.empty(voxels.shape[1], np.float32)
            _interpolate(part, voxels, values)
            out[block] = values.reshape(out[block].shape)

        map_blocks(fill, itertools.product(*(blocks(size, _BLOCK_SIDE) for size in shape)))
        return out

    def coarser(self, size: float, blur: float = 0) -> "Volume":
        """Means over blocks of at most this size, as float32 in C order."""
        values, steps = self.values, np.floor(size / self.spacing + 0.01).clip(1).astype(int)
        steps = np.minimum(steps, values.shape)
        ends, spacing = values.shape // steps * steps, self.spacing * steps
        first, *others = (values[tuple(map(slice, at, ends, steps))] for at in np.ndindex(*steps))
        means = first.astype(np.float32, "C", copy=bool(others))
        for other in others:
            means += other
        if others:
            means /= np.float32(steps.prod())
        values = gaussian(means, blur / spacing, truncate=2.5) if blur else means
        return Volume(values, spacing, self.start + self.spacing * (steps - 1) / 2)


def register(
    fixed: Volume, moving: Volume, points: Array, starts: Sequence[Array], scale: float
) -> tuple[Array, float]:
    """The 4×4 matrix from `fixed` to `moving`, and the information in nats that they share.

    It differs from the best of `starts` by a rigid motion. `points` lie in the brain, in mm.
    """
    # Between the voxels, since interpolation blurs less on them, and that would bias the fit.
    rng, center = np.random.default_rng(0), points.mean(axis=1)
    points = rng.permutation(points, axis=1) + rng.uniform(-2, 2, points.shape) / scale
    for size, blur, count, calls in _LEVELS:
        one, other = (volume.coarser(size / scale, blur / scale) for volume in (fixed, moving))
        some = points[:, :count]
        fits = [_improve(one, other, some, center, start, blur / scale, calls) for start in starts]
        best = max(fits, key=lambda result: result[1])
        starts = [best[0]]
    return best


def _improve(
    fixed: Volume,
    moving: Volume,
    points: Array,
    center: Array,
    start: Array,
    width: float,
    calls: int,
) -> tuple[Array, float]:
    if np.isfinite(moving.at(_moved(start, points))).mean() < 0.05:
        return start, 0.0
    cost, unit = rigid_cost(fixed, moving, points, center, start, width), 4 * width**0.5

    def scaled(step: Array) -> tuple[float, Array]:
        value, gradient = cost(step * unit)
        return value, gradient * unit

    motion = minimize(scaled, np.zeros(6), calls) * unit
    return start @ _rigid(motion, center), -cost(motion)[0]


def rigid_cost(
    fixed: Volume, moving: Volume, points: Array, center: Array, start: Array, width: float
) -> Callable[[Array], tuple[float, Array]]:
    """The negative mutual information and its gradient, by a small motion from `start`.

    A motion is a shift in mm and a rotation about `center`. `width` is the volumes' blur in mm.
    """
    values = fixed.at(points)
    points, values = points[:, np.isfinite(values)], values[np.isfinite(values)]
    rows = _positions(values, values).round().astype(np.intp) * (_BINS + 1)
    usual = moving.at(_moved(start, points))
    arms = (points - center[:, None]) / _LEVER_MM

    def cost(motion: Array) -> tuple[float, Array]:
        matrix = start @ _rigid(motion, center)
        moved, steps = _moved(matrix, points), matrix[:3, :3].T[..., None] * width / 4
        around = np.array([moving.at(moved + step) for step in (0, *steps, *-steps)])
        known = np.isfinite(around.sum(axis=0))
        around = _positions(around[:, known], usual)
        cells, ahead = rows[known] + around[0].astype(np.intp), around[0] % 1
        joint = np.bincount(np.r_[cells, cells + 1], np.r_[1 - ahead, ahead], (_BINS + 1) ** 2)
        joint = joint.reshape(_BINS + 1, -1)
        soft = joint + 0.1
        logs = np.log(soft * soft.sum() / np.outer(soft.sum(axis=1), soft.sum(axis=0))).ravel()
        forces = (around[1:4] - around[4:]) * (logs[cells + 1] - logs[cells]) / (width / 2)
        torques = np.cross(arms[:, known], forces, axis=0)
        gradient = np.r_[forces.sum(axis=1), torques.sum(axis=1)]
        return -float((joint.ravel() * logs).sum()) / len(rows), -gradient / len(rows)

    return cost


def _positions(values: Array, usual: Array) -> Array:
    """Values on the scale of the bins, which spans most of the usual ones."""
    low, high = np.nanquantile(usual[::5], [0.005, 0.995]).astype(np.float32)
    return ((values - low) * (_BINS / (high - low or 1))).clip(0, _BINS - 1e-3)


def _moved(matrix: Array, points: Array) -> Array:
    return matrix[:3, :3] @ points + matrix[:3, 3:]


def _rigid(motion: Array, center: Array) -> Array:
    """A shift, and a rotation about the center by way of Cayley's formula."""
    skew = np.cross(np.eye(3), motion[3:] / _LEVER_MM / 2)
    matrix = np.eye(4)
    matrix[:3, :3] = np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)
    matrix[:3, 3] = center + motion[:3] - matrix[:3, :3] @ center
    return matrix


@lean_kernel
def _interpolate(values: Array, voxels: Array, out: Array) -> None:
    """Trilinear. The outermost voxels reach half a step beyond their centers."""
    nx, ny, nz = values.shape
    for point in range(len(out)):
        x, y, z = voxels[0, point], voxels[1, point], voxels[2, point]
        if min(x, y, z) < -0.5 or x > nx - 0.5 or y > ny - 0.5 or z > nz - 0.5:
            out[point] = np.nan
            continue
        x, y, z = max(x, np.float32(0)), max(y, np.float32(0)), max(z, np.float32(0))
        i, j, k = int(x), int(y), int(z)
        x, y, z = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        p, q, r = min(i + (x > 0), nx - 1), min(j + (y > 0), ny - 1), min(k + (z > 0), nz - 1)
        a = values[i, j, k] + z * (values[i, j, r] - values[i, j, k])
        b = values[i, q, k] + z * (values[i, q, r] - values[i, q, k])
        c = values[p, j, k] + z * (values[p, j, r] - values[p, j, k])
        d = values[p, q, k] + z * (values[p, q, r] - values[p, q, k])
        near, far = a + y * (b - a), c + y * (d - c)
        out[point] = near + x * (far - near)
