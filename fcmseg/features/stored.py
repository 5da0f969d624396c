"""The numbers that a stored model holds, to JSON and back with checks."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from fcmseg.base.image import Array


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


def stored_rows(name: str, stored: Any, width: int, count: int | None = None) -> Array:
    """A matrix of finite numbers, with `count` rows or else with any but none."""
    rows = np.array([stored_numbers(f"each row of {name}", row, width) for row in stored])
    if len(rows) != (count or max(len(rows), 1)):
        raise ValueError(f"{name} must have {count or 'some'} rows")
    return rows


def as_json(record: Any) -> Any:
    """Dataclasses as dictionaries of their fields, and arrays as lists, at any depth."""
    record = vars(record) if isinstance(record, SimpleNamespace) else record  # In an old pickle.
    if isinstance(record, Mapping):
        return {name: as_json(value) for name, value in record.items()}
    if is_dataclass(record):
        return {one.name: as_json(getattr(record, one.name)) for one in fields(record)}
    return record.tolist() if isinstance(record, np.ndarray) else record
