"""Embeddings and other wide tables, in float32.

A pass is timed as under "One pass", on uniform random points. At m=1 that includes what the bounds
save, which is little on such points. The wide set is `make_cases.embeddings()`: 100,000 unit
vectors of 384 values, fitted with c=100. Its error is the mean squared distance to the nearest
center. `KMeans` and faiss run with their defaults. Release 0.1.0 reached an objective of
68,788.8 there, at m=1.0625.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
from sklearn.cluster import KMeans

import fcmseg
from benchmarks.clustering.kernel import lloyd, ours
from benchmarks.harness import Bench, Row, best_time, floor_row, speed_row
from benchmarks.tools.make_cases import embeddings

TITLE = "Wide data"
C, QUICK_TOL = 100, 0.2
RELEASED_M, RELEASED_OBJECTIVE = 1.0625, 68_788.8


def passes() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for n, d, c, count in [(10**5, 384, 100, 6), (50_000, 768, 1000, 3)]:
        X = rng.random((n, d), np.float32)
        theirs = lloyd(X, X[:c], count, 2)
        for m, most in [(2, 2.2), (1, 1.1)]:
            case = f"Pass, ({n:,}, {d}, {c}), m={m}"
            yield floor_row(case, ours(X, X[:c], m, count, 2), "Lloyd", theirs, most)
    X = rng.random((500_000, 16), np.float32)
    theirs = lloyd(X, X[:32])
    for m, least in [(2, 2), (1, None)]:
        yield speed_row(
            f"Pass, (500,000, 16, 32), m={m}", ours(X, X[:32], m), "Lloyd", theirs, least
        )


def timed(fit: Callable[[], Any], repeats: int = 5) -> tuple[Any, float]:
    results = []
    seconds = best_time(lambda: results.append(fit()), repeats)
    return results[0], seconds


def error_row(case: str, own: float, peer: str, theirs: float, most: float) -> Row:
    excess = own / theirs - 1
    target = f"≤ {most:+.1%}"
    return Row(case, f"{own:.5g}", f"{peer} {theirs:.5g}", f"{excess:+.2%}", target, excess <= most)


def whole_fits(X: np.ndarray) -> Iterator[Row]:
    def error(centers: np.ndarray) -> float:
        return fcmseg.cluster(X, init=centers, m=1, max_iter=0).objective / len(X)

    fit = partial(fcmseg.cluster, X, C)
    fuzzy, fuzzy_time = timed(fit)
    hard, hard_time = timed(partial(fit, m=1))
    quick, quick_time = timed(partial(fit, m=1, tol=QUICK_TOL))
    theirs, their_time = timed(partial(KMeans(C, random_state=0).fit, X), 2)
    index = faiss.Kmeans(X.shape[1], C)
    _, faiss_time = timed(partial(index.train, X))

    yield speed_row(f"The wide set, FCM at m={fuzzy.m:g}", fuzzy_time, "KMeans", their_time, 5)
    yield speed_row("The same", fuzzy_time, "faiss", faiss_time, 2)
    their_error = error(theirs.cluster_centers_)
    yield error_row("Its error", error(fuzzy.centers), "KMeans", their_error, 3e-3)
    if fuzzy.m != RELEASED_M:
        fuzzy = fit(m=RELEASED_M)
    yield error_row("Its objective", fuzzy.objective, "0.1.0", RELEASED_OBJECTIVE, 1e-3)
    yield speed_row("The wide set, m=1", hard_time, "KMeans", their_time, 5)
    yield error_row("Its error", error(hard.centers), "KMeans", their_error, 1e-3)
    yield speed_row(f"The same with `tol={QUICK_TOL}`", quick_time, "faiss", faiss_time, 1)
    yield error_row("Its error", error(quick.centers), "faiss", error(index.centroids), 0)


def measure(bench: Bench) -> Iterator[Row]:
    yield from whole_fits(embeddings())
    yield from passes()
