"""The fit of one number of clusters."""

from numpy.typing import ArrayLike

from fcmseg.base.methods import METHODS, MethodName, check_method
from fcmseg.engine import arguments
from fcmseg.engine.align import sorted_order
from fcmseg.engine.fuzzifier import Route, fit_apart, warn_if_coincident
from fcmseg.engine.model import Model, reordered
from fcmseg.engine.points import Points, as_matrix, as_points
from fcmseg.engine.routes import GivenStart, Search, is_dear
from fcmseg.engine.solver import Schedule
from fcmseg.engine.starts import require_distinct

_TOL = 1e-6
_LEAST_GAIN = 5e-5  # Far less than the objective would differ by on another sample of the data.
_SETTLING_WORK = 1 << 30


def fit_given_c(
    X: ArrayLike | Points,
    c: int | None = None,
    *,
    m: float | None = None,
    method: MethodName = "fcm",
    init: ArrayLike | None = None,
    n_init: int | None = None,
    weights: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    tol: float | None = None,
    max_iter: int = 1000,
    seed: int = 0,
) -> Model:
    """Check the options of `cluster`, choose the route and m, and put the clusters in order."""
    arguments.check_numbers(m=m, n_init=n_init, tol=tol, max_iter=max_iter, seed=seed)
    check_method(method, m)
    given = None if init is None else as_matrix(init, "init")
    c = arguments.clusters_in(given, as_points(X)) if c is None else c
    arguments.check_numbers(c=c)
    c = int(c)
    points = as_points(X, weights, c)
    settles = tol is None and METHODS[method].is_plain and is_dear(points, c, _SETTLING_WORK)
    schedule = Schedule(
        _TOL if tol is None else float(tol),
        int(max_iter),
        arguments.free_centers(fixed, given, c),
        _LEAST_GAIN if settles else 0.0,
    )
    all_move = max_iter > 0 and schedule.free.all()
    if given is None or all_move:
        arguments.check_enough_rows(c, points.count)

    route: Route
    if given is None:
        route, as_asked = Search.over(points, method, n_init, int(seed), schedule), False
    else:
        are_centers = arguments.check_init(given, points, c, max_iter)
        if all_move:
            require_distinct(points, c)
        route = GivenStart(points, given, are_centers, schedule)
        # No m can part centers that start equal or are held.
        are_equal = are_centers and len({row.tobytes() for row in given}) < c
        as_asked = tol == 0 or max_iter == 0 or are_equal or not schedule.free.any()

    if m is None and not METHODS[method].is_mixture and not as_asked:
        model = fit_apart(route, method)
    else:
        model = route.fit(method, 1.0 if METHODS[method].is_mixture else float(m or 2))
        if not as_asked:
            warn_if_coincident(model, route)
    return (
        model if given is not None else reordered(model, sorted_order(model.centers, points.survey))
    )
