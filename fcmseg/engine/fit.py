"""`cluster`: check the arguments, find a good start on a sample, and finish on all the data."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.engine.clusters import Clusters, Iteration, Method, Model
from fcmseg.engine.kernel import OBJECTIVE
from fcmseg.engine.methods import specialize, sum_up
from fcmseg.engine.points import Points, RowPoints, as_matrix, as_points
from fcmseg.engine.solver import Schedule, reordered, solve
from fcmseg.engine.starts import centers_from_memberships, draw_starts, require_distinct
from fcmseg.errors import FcmsegWarning, InputError, OptionError, TooFewPointsError
from fcmseg.image import Array
from fcmseg.parallel import limits

_SAMPLE = 2048  # Points on which starts compete, unless c asks for more.
_SAMPLE_GROWTH = 24  # How much larger the second sample is than the first.
_START_TOL = 2e-3
_START_WORK = 1 << 19  # Points times clusters times features that restarts may take a pass.
_SAMPLE_NOISE = 1.03  # Starts this close on the sample are compared on more points.
_LOWEST_M = 1.005


def cluster(
    X: ArrayLike | Points,
    c: int | None = None,
    *,
    m: float | None = None,
    method: Method = "fcm",
    init: ArrayLike | None = None,
    n_init: int | None = None,
    weights: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
    seed: int = 0,
    threads: int | None = None,
) -> Model:
    """Cluster points with fuzzy c-means or one of its relatives.

    Parameters
    ----------
    X
        Shape (n, d), or (n,) for one feature. float32 and integers of up to 16 bits are computed
        in float32, all else in float64.
    c
        The number of clusters. May be left out when `init` is given.
    m
        The fuzzifier, 1 or more; 1 is k-means. By default 2, lowered as far as is needed to keep
        centers from coinciding.
    method
        "fcm", "pcm" (possibilistic), "gk" (Gustafson-Kessel) or "gmm" (Gaussian mixture).
    init
        Centers (c, d) or memberships (n, c) to start from. Their order is kept.
    n_init
        How many starts compete. By default up to 8, fewer for large c and d.
    weights
        Shape (n,). A weight of 3 counts as three copies of the row.
    fixed
        A boolean for each center of `init`: True holds it in place.
    tol
        Stop when no center moves by more than this times the data's root mean square spread.
        With `init` and 0, exactly `max_iter` textbook iterations run.
    max_iter
        The most passes over the full data. 0 keeps the centers of `init`.
    seed
        Seeds the starts. NumPy's global generator is not used.
    threads
        By default, one for each core. The result does not depend on it.

    Returns
    -------
    Model
        Its centers are sorted by first feature, unless `init` gave an order.

    Examples
    --------
    >>> cluster([0, 1, 2, 10, 11, 12], c=2).centers.round(3).tolist()
    [[0.998], [11.002]]
    """
    _check_options(c, m, method, n_init, tol, max_iter, seed)
    given = None if init is None else as_matrix(init, "init")
    if c is None and given is None:
        raise OptionError("give c, the number of clusters, or init")
    c = int(c or _clusters_in(cast(Array, given), X))
    points = as_points(X, weights, c)
    if c > points.count:
        raise TooFewPointsError(
            f"c={c} is more than the {points.count} rows of X, whose shape must be (n, d): "
            "a row for each point, a column for each feature",
            points.count,
        )
    schedule = Schedule(float(tol), int(max_iter), _free_centers(fixed, given, c))
    with limits(threads):
        if given is None:
            fit_at = _Search(points, c, n_init, int(seed), schedule).fit_at
        else:
            fit_at = _from_init(points, given, c, schedule)
        exact = given is not None and (tol == 0 or max_iter == 0 or _repeats(given, c))
        if method == "gmm":
            model = fit_at("gmm", 1.0)
        elif exact:
            model = fit_at(method, float(m or 2))
        else:
            model = _keep_centers_apart(fit_at, method, m)
    return model if given is not None else reordered(model, _sorted_order(model, points))


def _check_options(
    c: Any, m: Any, method: Any, n_init: Any, tol: Any, max_iter: Any, seed: Any
) -> None:
    for name, value, kind, lowest in [
        ("c", 1 if c is None else c, Integral, 1),
        ("m", 1 if m is None else m, Real, 1),
        ("n_init", 1 if n_init is None else n_init, Integral, 1),
        ("tol", tol, Real, 0),
        ("max_iter", max_iter, Integral, 0),
        ("seed", seed, Integral, 0),
    ]:
        if not isinstance(value, kind) or not lowest <= cast(float, value) < math.inf:
            noun = "whole number" if kind is Integral else "finite number"
            raise OptionError(f"{name} must be a {noun} of {lowest} or more, not {value!r}")
    if method not in get_args(Method):
        raise OptionError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}")
    if method == "gmm" and m not in (None, 1):
        raise OptionError(f"a Gaussian mixture has no fuzzifier: leave out m={m}")
    if method == "pcm" and m == 1:
        raise OptionError("possibilistic c-means needs m above 1, not m=1")


def _clusters_in(init: Array, X: ArrayLike | Points) -> int:
    points = as_points(X)
    are_memberships = len(init) == points.count and np.allclose(init.sum(axis=1), 1, atol=1e-3)
    return init.shape[1] if are_memberships else len(init)


def _repeats(init: Array, c: int) -> bool:
    """Whether given centers are equal, in which case no m can part them."""
    return len(init) == c and len({row.tobytes() for row in init}) < c


def _free_centers(fixed: ArrayLike | None, init: Array | None, c: int) -> Array:
    if fixed is None:
        return np.ones(c, bool)
    held = np.asarray(fixed)
    if init is None or len(init) != c or held.dtype != bool or held.shape != (c,):
        raise OptionError(f"fixed must be {c} booleans, one for each center in init, not {fixed!r}")
    return ~held


FitAt = Callable[[Method, float], Model]


def _from_init(points: Points, init: Array, c: int, schedule: Schedule) -> FitAt:
    if not np.isfinite(init).all():
        raise InputError("init holds NaN or infinity")
    are_centers = init.shape == (c, points.dimension)
    if not are_centers and (init.shape != (points.count, c) or not isinstance(points, RowPoints)):
        raise InputError(
            f"init must be centers of shape {(c, points.dimension)} or memberships of shape "
            f"{(points.count, c)}, not {init.shape}"
        )
    if not are_centers and (init.min() < 0 or not init.any(axis=0).all() or not schedule.max_iter):
        raise InputError(
            "memberships in init must not be negative, must give every cluster a point, and need "
            "max_iter of 1 or more"
        )
    if schedule.max_iter and schedule.free.all():
        require_distinct(points, c)

    def fit_at(method: Method, m: float) -> Model:
        if are_centers:
            centers = np.array(init, np.float64, order="C")
        else:
            centers = centers_from_memberships(cast(RowPoints, points), init, m)
        start = specialize(method, m, Clusters(m=m, centers=centers), points)
        if are_centers:
            return solve(points, start, schedule)
        first = Iteration(centers, float(sum_up(points, start)[0, OBJECTIVE]))
        return solve(points, start, schedule, (first,))

    return fit_at


@dataclass
class _Search:
    """Several starts compete on a small sample; the winner converges on ever more of the data."""

    points: Points
    c: int
    n_init: int | None
    seed: int
    schedule: Schedule

    def __post_init__(self) -> None:
        size = max(_SAMPLE, 32 * self.c)
        self.stages: list[Points] = [self.points]
        for stage_size in (size * _SAMPLE_GROWTH, size):
            last = self.stages[0]
            if last.count > 3 * stage_size or (
                stage_size == size and not isinstance(last, RowPoints)
            ):
                sample = last.sample(stage_size, self.seed)
                sample.clusters = self.c
                self.stages.insert(0, sample)
        sample = cast(RowPoints, self.stages[0])
        work = sample.count * self.c * (sample.dimension + 4)
        count = self.n_init or min(max(_START_WORK // work, 1 if self.c > 64 else 3), 8)
        self.starts = draw_starts(self.points, sample, self.c, count, self.seed)

    def fit_at(self, method: Method, m: float) -> Model:
        first, *later = self.stages
        rough = replace(self.schedule, tol=max(self.schedule.tol, _START_TOL))
        if later:
            rough = replace(rough, max_iter=max(rough.max_iter, 100))
        models = [solve(first, Clusters(m=m, centers=start), rough) for start in self.starts]
        if method in ("gk", "gmm"):
            rivals = _different(models, self.points.survey.spread)
            models = [solve(first, specialize(method, m, one, first), rough) for one in rivals]
        best = self._best(models, later[0] if later else None)

        history = () if later else best.history
        for stage in later[:-1]:
            best = solve(stage, best, replace(rough, tol=rough.tol / 4))
        if method == "pcm":  # Its eta is defined by the converged fuzzy partition.
            fuzzy = solve(self.points, best, self.schedule, history)
            return solve(self.points, specialize(method, m, fuzzy, self.points), self.schedule)
        return solve(self.points, best, self.schedule, history)

    def _best(self, models: list[Model], judge: Points | None) -> Model:
        models.sort(key=lambda model: model.objective)
        models = _different(models, self.points.survey.spread)
        models = [model for model in models if not centers_coincide(model)] or models
        bar = models[0].objective + (_SAMPLE_NOISE - 1) * abs(models[0].objective)
        close = [model for model in models if model.objective <= bar]
        if judge is None or len(close) <= 1:
            return models[0]
        return min(close, key=lambda model: sum_up(judge, model)[0, OBJECTIVE])


def _squared_gaps(first: Array, second: Array) -> Array:
    origin = first.mean(axis=0)
    first, second = first - origin, second - origin
    lengths = np.einsum("ij,ij->i", first, first)[:, None] + np.einsum("ij,ij->i", second, second)
    return lengths - 2 * np.einsum("ik,jk->ij", first, second)


def _different(models: list[Model], spread: float) -> list[Model]:
    """Drop each model that reached the same place as an earlier one."""
    kept: list[Model] = []
    for model in models:
        gaps = (_squared_gaps(model.centers, other.centers).min(axis=1).max() for other in kept)
        if all(gap > (0.05 * spread) ** 2 for gap in gaps):
            kept.append(model)
    return kept


def centers_coincide(model: Model) -> bool:
    """Whether two round clusters lie closer than a third of their deviation along one axis."""
    if model.method != "fcm" or model.m == 1:
        return False
    assert model.spreads is not None
    variances = np.minimum.outer(model.spreads, model.spreads) / model.centers.shape[1]
    close = _squared_gaps(model.centers, model.centers) < 0.1 * variances
    np.fill_diagonal(close, False)
    return bool(close.any())


def _lower_fuzzifiers(m: float) -> Iterator[float]:
    """2, 1.5, 1.25 and so on, from below m: the pass is fastest at these."""
    lower = 2.0
    while lower > _LOWEST_M:
        if lower < m:
            yield lower
        lower = 1 + (lower - 1) / 2


def _keep_centers_apart(fit_at: FitAt, method: Method, m: float | None) -> Model:
    if m is not None and method != "fcm":
        return fit_at(method, float(m))
    model = apart = fit_at("fcm", float(m or 2))
    for lower in _lower_fuzzifiers(model.m):
        if not centers_coincide(apart):
            break
        apart = fit_at("fcm", lower)
    if m is None:
        return apart if method == "fcm" else fit_at(method, apart.m)
    if apart is not model:
        works = 1.0 if centers_coincide(apart) else apart.m
        message = f"some centers coincide at m={m:g}; m={works:g} keeps them apart"
        warnings.warn(message, FcmsegWarning, stacklevel=3)
    return model


def _sorted_order(model: Model, points: Points) -> Array:
    """By first feature, ties by the next. Values closer than the fit can tell count as tied."""
    resolution = 1e-5 * np.sqrt(points.survey.squares / points.survey.weight)
    order = np.argsort(model.centers, axis=0, kind="stable")
    steps = np.diff(np.take_along_axis(model.centers, order, axis=0), axis=0) > resolution
    ranks = np.zeros(model.centers.shape, np.intp)
    np.put_along_axis(ranks, order[1:], np.cumsum(steps, axis=0), axis=0)
    return np.lexsort(ranks.T[::-1])
