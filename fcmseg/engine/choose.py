"""Choosing the number of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.engine.clusters import Method, Model
from fcmseg.engine.fit import cluster
from fcmseg.engine.points import Points, as_points
from fcmseg.engine.validity import validity
from fcmseg.errors import OptionError, TooFewPointsError
from fcmseg.image import Array
from fcmseg.parallel import limits


@dataclass(frozen=True, eq=False)
class Choice:
    """Validity indices for each candidate c. `choice["xie_beni"]` is one column of the table."""

    best: int
    models: dict[int, Model]
    table: list[dict[str, Any]]

    def __getitem__(self, index: str) -> Array:
        return np.array([row[index] for row in self.table], np.float64)


def choose_c(
    X: ArrayLike | Points,
    candidates: Iterable[int] = range(2, 11),
    *,
    m: float | None = None,
    method: Method = "fcm",
    weights: ArrayLike | None = None,
    silhouettes: bool = True,
    seed: int = 0,
    threads: int | None = None,
) -> Choice:
    """Fit each candidate number of clusters, and pick one."""
    wanted = sorted(set(candidates))
    if not wanted:
        raise OptionError("candidates is empty: pass a range such as range(2, 11)")
    points = as_points(X, weights, wanted[-1])
    models: dict[int, Model] = {}
    with limits(threads):
        sample = points.sample(4096, seed) if points.count > 6000 else points
        for c in wanted:
            try:
                models[c] = cluster(sample, c, m=m, method=method, seed=seed, tol=1e-4)
            except TooFewPointsError:
                if not models:
                    raise
                break
        table = [
            {"c": c, "m": model.m, "objective": model.objective}
            | validity(sample, model).as_dict(silhouettes=silhouettes)
            for c, model in models.items()
        ]
    best = max(table, key=lambda row: row["calinski_harabasz"] or 0)["c"]
    return Choice(int(best), models, table)  # type: ignore[arg-type]
