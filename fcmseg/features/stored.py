"""Checks on the numbers that a stored model holds."""

from typing import Any

import numpy as np


def stored_numbers(
    name: str, stored: Any, count: int, *, positive: bool = False
) -> tuple[float, ...]:
    numbers = np.array(stored)
    if (
        numbers.dtype.kind not in "iuf"
        or numbers.shape != (count,)
        or not np.isfinite(numbers).all()
    ):
        raise ValueError(f"{name} must be {count} finite number(s)")
    if positive and numbers.min() <= 0:
        raise ValueError(f"{name} must be positive")
    return tuple(numbers.astype(float).tolist())
