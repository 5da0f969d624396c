"""What a pass is asked for, and the columns of what it gives."""

from typing import NamedTuple

from fcmseg.base.image import Array

HARD, FUZZY, POSSIBILISTIC, GAUSSIAN = range(4)  # The membership rule.
STEP, SUMS, SOFT, DISTANCES, LABELS, TWO_NEAREST = range(6)  # What a pass is asked for.
OBJECTIVE, MASS, COST, SHIFT = range(4)  # Columns of the sums. The scatter follows the shift.


class Plan(NamedTuple):
    """What every block of a pass shares.

    Attributes
    ----------
    origin, scale, weight_scale
        The pass works on `(X - origin) * scale`, with `weights * weight_scale`. The objective,
        costs and distances that come back are those of the scaled data.
    centers
        Shape (c, d), in the units of X.
    whitening
        Lower triangular, shape (c, d, d), for Mahalanobis distances of scaled data; or empty.
    constants
        For scaled data: eta under POSSIBILISTIC, the deviance's constant part under GAUSSIAN.
    rule, m, task
        The membership rule, the fuzzifier, and what the pass is asked for.
    """

    origin: Array
    scale: float
    weight_scale: float
    centers: Array
    whitening: Array
    constants: Array
    rule: int
    m: float
    task: int
