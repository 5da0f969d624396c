"""`cluster`: the way in to every method that has centers."""

from numpy.typing import ArrayLike

from fcmseg.base.methods import METHODS, MethodName, check_method
from fcmseg.base.parallel import limits
from fcmseg.engine import arguments
from fcmseg.engine.align import sorted_order
from fcmseg.engine.fuzzifier import Route, fit_apart, warn_if_coincident
from fcmseg.engine.model import Model, reordered
from fcmseg.engine.points import Points, as_matrix, as_points
from fcmseg.engine.routes import GivenStart, Search
from fcmseg.engine.solver import Schedule
from fcmseg.engine.starts import require_distinct


def cluster(
    X: ArrayLike | Points,
    c: int | None = None,
    *,
    m: float | None = None,
    method: MethodName = "fcm",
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
    arguments.check_numbers(m=m, n_init=n_init, tol=tol, max_iter=max_iter, seed=seed)
    check_method(method, m)
    given = None if init is None else as_matrix(init, "init")
    c = arguments.clusters_in(given, as_points(X)) if c is None else c
    arguments.check_numbers(c=c)
    c = int(c)
    points = as_points(X, weights, c)
    schedule = Schedule(float(tol), int(max_iter), arguments.free_centers(fixed, given, c))
    all_move = max_iter > 0 and schedule.free.all()
    if given is None or all_move:
        arguments.check_enough_rows(c, points.count)

    with limits(threads):
        route: Route
        if given is None:
            route, as_asked = Search.over(points, n_init, int(seed), schedule), False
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
