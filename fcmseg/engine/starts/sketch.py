"""The search on a sketch of wide data, where a few principal components hold most of its variance.

The sketch has those components and a random projection of the rest, which keeps distances about
right and a small cluster in a rare direction visible. The fit always ends on the data itself.

References
----------
Cohen, Elder, Musco, Musco and Persu (2015), "Dimensionality reduction for k-means clustering and
low rank approximation", ACM Symposium on Theory of Computing.
"""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.blas import one_blas_thread
from fcmseg.base.image import Array
from fcmseg.base.settings.methods import MethodName
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernels.plan import MASS, SHIFT
from fcmseg.engine.model import Model
from fcmseg.engine.points import Block, Points, RowPoints
from fcmseg.engine.projection import leading_subspace
from fcmseg.engine.solver.hamerly import member_sums
from fcmseg.engine.solver.iteration import Schedule, solve
from fcmseg.engine.solver.updates import objective_on
from fcmseg.engine.starts.multistart import MultiStart, sample_stages
from fcmseg.engine.starts.seeding import kmeans_plusplus

_MAX_REST = 1 / 8  # What the components may leave out, as a share of the variance within clusters.
_MAX_COMPONENTS = 64
_RANDOM_FEATURES = 12
_MAX_WIDTH = 1 / 3  # Of the data's. A wider sketch saves less than it costs.
_POWER_STEPS = 2
_ROUNDING = 1e-4  # Of the total variance. A smaller cost would be lost in it, as beside an outlier.


@dataclass(frozen=True)
class SketchedSearch:
    """`search` runs on the `sketch` of `stage`, which is all of `points` or a large sample of them.

    The sketch's first features lie along `axes`, which has a column for each.
    """

    points: Points
    stage: RowPoints
    sketch: RowPoints
    axes: Array
    search: MultiStart
    schedule: Schedule

    @classmethod
    def over(
        cls, stages: list[Points], n_init: int | None, seed: int, schedule: Schedule
    ) -> "SketchedSearch | None":
        """None where no sketch is much narrower than the data."""
        c, points = len(schedule.free), stages[-1]
        most = min(int(points.dimension * _MAX_WIDTH) - _RANDOM_FEATURES, _MAX_COMPONENTS)
        if most < 1 or len(stages) == 1:
            return None
        with one_blas_thread():
            if (axes := _principal_axes(stages[0].gathered(c), c, most, seed)) is None:
                return None
            stage = stages[1].gathered(c)
            sketch = _sketch(stage, points, axes, seed)
        search = MultiStart.over(sample_stages(sketch, c, seed), "fcm", n_init, seed, schedule)
        # Steps on the sketch are cheap, and more of them save passes over the data.
        search = replace(search, minibatch_steps=2 * search.minibatch_steps)
        return cls(points, stage, sketch, axes, search, schedule)

    def rough_fit(self, m: float) -> Model:
        return self.search.rough_fit(m)

    def fit(self, method: MethodName, m: float) -> Model:
        start = self._lifted(self.search.fit(method, m))
        return solve(self.points, start, replace(self.schedule, has_settled=True))

    def _lifted(self, fit: Model) -> Clusters:
        """The sketch's centers along the axes, and their members' means across them."""
        survey, labels = self.points.survey, fit.predict(self.sketch.read(slice(None)))
        at_mean = np.tile(survey.mean, (fit.c, 1))
        sums = self.stage.reduce(
            lambda block: member_sums(block.X, block.weights, labels[block.rows], at_mean)
        )
        offsets = sums[:, SHIFT:] / np.where(sums[:, MASS] > 0, sums[:, MASS], 1)[:, None]
        along = fit.centers[:, : self.axes.shape[1]] / survey.frame.scale
        with one_blas_thread():
            offsets += (along - offsets @ self.axes) @ self.axes.T
        return Clusters(m=fit.m, centers=survey.mean + offsets)


def _centered(X: Array, points: Points) -> Array:
    centered = X - points.survey.mean.astype(X.dtype)
    centered *= points.survey.frame.scale
    return centered


def _principal_axes(sample: RowPoints, c: int, most: int, seed: int) -> Array | None:
    """The fewest axes that leave out little beside the cost of a k-means++ start, if `most` do."""
    block = sample.block(slice(0, sample.count))
    weights = block.weighted(np.ones(sample.count))
    weights = weights / weights.max()
    centered = _centered(block.X, sample)
    rows = centered * np.sqrt(weights).astype(centered.dtype)[:, None]
    basis = leading_subspace(rows, most, _POWER_STEPS)
    reduced = rows @ basis
    variances, rotation = np.linalg.eigh(np.float64(reduced.T @ reduced))
    total = np.square(rows).sum(dtype=np.float64)
    rest = total - variances[::-1].cumsum()

    projected = RowPoints.over(centered @ basis, weights, clusters=c)
    starts = kmeans_plusplus(projected, c, 1, seed)
    cost = objective_on(projected, Clusters(m=1, centers=starts[0])) if starts else 0.0
    count = np.count_nonzero(rest > _MAX_REST * (cost + rest[-1])) + 1
    if count > most or cost <= _ROUNDING * total:
        return None
    return basis @ rotation[:, : -count - 1 : -1]


def _sketch(stage: RowPoints, points: Points, axes: Array, seed: int) -> RowPoints:
    rest = np.random.default_rng(seed).normal(size=(len(axes), _RANDOM_FEATURES))
    rest = (rest - axes @ (axes.T @ rest)) / np.sqrt(_RANDOM_FEATURES)
    matrix = np.hstack([axes, rest]).astype(stage.dtype)
    sketch = np.empty((stage.count, matrix.shape[1]), stage.dtype)

    def fill(block: Block) -> int:
        for piece in block.pieces(stage.dimension):
            np.matmul(_centered(piece.X, points), matrix, out=sketch[piece.rows])
        return 0

    stage.reduce(fill)
    return RowPoints.over(sketch, stage.weights, clusters=stage.clusters)
