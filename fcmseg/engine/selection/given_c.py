"""The fit of one number of clusters, by a search or from a given start, at the m that suits it."""

from fcmseg.base.image import Array
from fcmseg.base.settings.methods import METHODS, MethodName
from fcmseg.engine import arguments
from fcmseg.engine.align import sorted_order
from fcmseg.engine.model import Model, reordered
from fcmseg.engine.points import Points
from fcmseg.engine.selection.fuzzifier import Strategy, fit_largest_m, warn_if_coincident
from fcmseg.engine.solver.iteration import Schedule
from fcmseg.engine.starts.multistart import GivenStart, MultiStart, is_expensive, sample_stages
from fcmseg.engine.starts.seeding import require_distinct

MAX_ITER = 1000
_TOL = 1e-6
_MIN_DECREASE = 5e-5  # Far less than the objective would differ by on another sample of the data.
_EARLY_STOP_WORK = 1 << 30


def schedule_for(
    points: Points, free: Array, method: MethodName, tol: float | None, max_iter: int = MAX_ITER
) -> Schedule:
    """`free` tells for each center whether it may move."""
    stops_early = (
        tol is None
        and METHODS[method].is_plain
        and is_expensive(points, len(free), _EARLY_STOP_WORK)
    )
    decrease = _MIN_DECREASE if stops_early else 0.0
    return Schedule(_TOL if tol is None else float(tol), int(max_iter), free, decrease)


def fit_by_search(
    points: Points,
    schedule: Schedule,
    method: MethodName,
    m: float | None,
    seed: int,
    n_init: int | None = None,
) -> Model:
    """The best of several starts, with its clusters in order."""
    arguments.check_enough_rows(len(schedule.free), points.count)
    stages = sample_stages(points, len(schedule.free), int(seed))
    strategy: Strategy | None = None
    if schedule.min_decrease:
        from fcmseg.engine.starts.sketch import SketchedSearch

        strategy = SketchedSearch.over(stages, n_init, int(seed), schedule)
    strategy = strategy or MultiStart.over(stages, method, n_init, int(seed), schedule)
    model = _fit(strategy, method, m, unchecked=False)
    return reordered(model, sorted_order(model.centers, points.survey))


def fit_from(
    start: Array, points: Points, schedule: Schedule, method: MethodName, m: float | None
) -> Model:
    """From centers or memberships, whose order is kept."""
    c, all_move = len(schedule.free), schedule.max_iter > 0 and schedule.free.all()
    if all_move:
        arguments.check_enough_rows(c, points.count)
    are_centers = arguments.check_init(start, points, c, schedule.max_iter)
    if all_move:
        require_distinct(points, c)
    # No m can separate centers that start equal or are held.
    are_equal = are_centers and len({row.tobytes() for row in start}) < c
    unchecked = 0 in (schedule.tol, schedule.max_iter) or are_equal or not schedule.free.any()
    return _fit(GivenStart(points, start, are_centers, schedule), method, m, unchecked)


def _fit(strategy: Strategy, method: MethodName, m: float | None, unchecked: bool) -> Model:
    """Unless `unchecked`, coincident centers lower the default m, or draw a warning."""
    if m is None and not METHODS[method].is_mixture and not unchecked:
        return fit_largest_m(strategy, method)
    model = strategy.fit(method, 1.0 if METHODS[method].is_mixture else float(m or 2))
    if not unchecked:
        warn_if_coincident(model, strategy)
    return model
