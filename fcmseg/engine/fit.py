"""`cluster`, the entry point of every method that has centers."""

from dataclasses import replace
from typing import Literal

from numpy.typing import ArrayLike

from fcmseg.base.errors import OptionError
from fcmseg.base.parallel import limits
from fcmseg.base.settings.methods import MethodName, check_method
from fcmseg.engine import arguments
from fcmseg.engine.clusters import is_wide
from fcmseg.engine.first_run import expecting_pass
from fcmseg.engine.model import Model
from fcmseg.engine.points import Points, as_matrix, as_points, column_names, in_order
from fcmseg.engine.selection.cluster_count import choose_c
from fcmseg.engine.selection.given_c import MAX_ITER, fit_by_search, fit_from, schedule_for


def cluster(
    X: ArrayLike | Points,
    c: int | Literal["auto"] | None = None,
    *,
    m: float | None = None,
    method: MethodName = "fcm",
    init: ArrayLike | None = None,
    n_init: int | None = None,
    weights: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    tol: float | None = None,
    max_iter: int = MAX_ITER,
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
        The number of clusters, or "auto" for the pick of `choose_c`. May be left out with `init`.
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
        By default 1e-6, and a large, wide fit also stops once its objective stalls.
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

    References
    ----------
    Bezdek (1981), Pattern Recognition with Fuzzy Objective Function Algorithms. Plenum Press.

    Examples
    --------
    >>> cluster([0, 1, 2, 10, 11, 12], c=2).centers.round(3).tolist()
    [[0.998], [11.002]]
    """
    columns = column_names(X)
    with limits(threads):
        if isinstance(c, str) and c == "auto":
            if init is not None:
                raise OptionError('`init` sets the number of clusters: leave out `c="auto"`')
            c = choose_c(X, m=m, method=method, weights=weights, silhouettes=False, seed=seed).best
        if set(column_names(init) or ()) == set(columns or ()):  # Else it may hold memberships.
            init = in_order(init, columns)
        arguments.check_numbers(m=m, n_init=n_init, tol=tol, max_iter=max_iter, seed=seed)
        check_method(method, m)
        start = None if init is None else as_matrix(init, "init")
        c = arguments.clusters_in(start, as_points(X)) if c is None else c
        arguments.check_numbers(c=c)
        points = as_points(X, weights, int(c))
        free = arguments.free_centers(fixed, start, int(c))
        schedule = schedule_for(points, free, method, tol, max_iter)
        with expecting_pass(points.dtype, wide=is_wide(int(c), points.dimension)):
            if start is None:
                model = fit_by_search(points, schedule, method, m, seed, n_init)
            else:
                model = fit_from(start, points, schedule, method, m)
    return replace(model, columns=columns) if columns else model
