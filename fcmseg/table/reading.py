"""Which columns of a table are clustered, and their values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Mask
from fcmseg.engine.points import as_matrix
from fcmseg.load.arrays import read_npy
from fcmseg.load.faults import reading
from fcmseg.table.cells import Cells, read_cells
from fcmseg.table.numbers import (
    is_missing,
    is_number,
    marks_of,
    marks_shown,
    plain_numbers,
    respelled,
)

_IDENTIFIER = re.compile(r"(?i:|unnamed: \d+|#|no\.?|row|index|(.*[\W_])?id)|.*[a-z]I[Dd]")
_FRACTION = re.compile(r"\.\d*[1-9]")
_CODE = re.compile(r"^0\d+$", re.MULTILINE)
_LOOKED_AT = 1000  # Cells that show whether a column holds numbers.
_NAMED = 12  # Of a list in a message.


@dataclass(frozen=True)
class Table:
    """`values` holds the columns that are `used`, with NaN where one is missing.

    `cells` holds every column as text or, for an array, as numbers.
    """

    names: list[str]
    cells: Sequence[Sequence[str]] | Array
    used: list[str]
    values: Array
    complete: Mask
    notes: list[str]


def read_table(
    path: Path, wanted: Sequence[str] | None, has_header: bool | None, decimal: str | None
) -> Table:
    """`wanted` names the columns to use, or gives their numbers. By default: those of numbers."""
    with reading(path):
        if path.suffix.lower() == ".npy":
            return _from_array(read_npy(path), wanted)
        if path.suffix.lower() in (".xls", ".xlsx", ".ods", ".parquet", ".gz", ".zip"):
            raise InputError(f'a {path.suffix} file is not read: save the table as "CSV UTF-8"')
        return _from_cells(read_cells(path.read_bytes(), has_header), wanted, decimal)


def listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - _NAMED:,} more" if len(items) > _NAMED else ""
    return ", ".join(map(str, items[:_NAMED])) + more


def unused_name(name: str, taken: Sequence[str]) -> str:
    choices = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(choice for choice in choices if choice not in taken)


def _from_array(array: Array, wanted: Sequence[str] | None) -> Table:
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise InputError(f"a table holds numbers of shape (n, d), not {array.dtype} {array.shape}")
    matrix = as_matrix(array, "the table")
    names = _distinct([""] * matrix.shape[1])
    places = _places(names, wanted) if wanted else list(range(len(names)))
    values = matrix[:, places] if wanted else matrix
    complete: Array = np.asarray(np.isfinite(values).all(axis=1))
    notes = _missing_notes(complete, "row", np.arange(1, len(matrix) + 1))
    return Table(names, matrix.T, [names[place] for place in places], values, complete, notes)


def _from_cells(cells: Cells, wanted: Sequence[str] | None, decimal: str | None) -> Table:
    names, columns, notes = _distinct(cells.names), list(cells.columns), list(cells.notes)
    rows = len(cells.lines) - cells.sums_up
    places = _places(names, wanted) if wanted else _numeric(cells, names, notes)
    has_commas = any("," in "".join(columns[place]) for place in places)
    shown = marks_shown(cell for at in places for cell in columns[at]) if has_commas else {"."}
    values = np.full((len(cells.lines), len(places)), np.nan)
    for own, place in zip(values.T, places, strict=True):
        column = columns[place][:rows]
        mark = decimal or _decimal_mark(names[place], column, cells.lines, shown)
        if mark == "," or (numbers := plain_numbers(column)) is None:
            column = _respell(names[place], column, cells.lines, mark)
            numbers, columns[place] = plain_numbers(column), column + columns[place][rows:]
        own[:rows] = numbers
    complete = np.isfinite(values).all(axis=1)
    notes += _missing_notes(complete[:rows], "line", np.array(cells.lines[:rows]))
    if cells.sums_up:
        notes.append(f"line {cells.lines[-1]} sums up the others, and has no label")
    return Table(names, columns, [names[place] for place in places], values, complete, notes)


def _distinct(given: list[str]) -> list[str]:
    names: list[str] = []
    for place, name in enumerate(given, 1):
        names.append(unused_name(name or f"column_{place}", names))
    return names


def _places(names: list[str], wanted: Sequence[str]) -> list[int]:
    """A name goes before a number, since a column may be called 2020."""
    places: list[int] = []
    for word in wanted:
        span = re.fullmatch(r"(\d+)(?:-(\d+))?", word)
        if word in names:
            places.append(names.index(word))
        elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(names):
            places += range(int(span[1]) - 1, int(span[2] or span[1]))
        else:
            raise InputError(f"it has no column {word!r}, but {listed(names)}")
    return list(dict.fromkeys(places))


def _numeric(cells: Cells, names: list[str], notes: list[str]) -> list[int]:
    """The columns that are mostly numbers, but for those whose numbers only name the rows."""
    measures: list[int] = []
    labels: list[int] = []
    for place, (name, column) in enumerate(zip(cells.names, cells.columns, strict=True)):
        some = [cell for cell in column if cell][:: len(column) // _LOOKED_AT + 1]
        some = [cell for cell in some if not is_missing(cell)]
        if 2 * sum(map(is_number, some)) > len(some):
            (labels if _names_rows(name, some, any(cells.names)) else measures).append(place)
    if not (measures or labels):
        raise InputError(
            f"no column holds numbers, among {listed(names)}; "
            "cells must be parted by commas, semicolons, tabs or bars"
        )
    if measures and labels:
        left_out = listed([names[place] for place in labels])
        notes.append(f"left out {left_out}, as identifiers; --columns can take them in")
    return measures or labels


def _names_rows(name: str, cells: list[str], has_header: bool) -> bool:
    """Whether these are codes such as 007, or whole numbers under a name such as id."""
    text = "\n".join(cells)
    is_named_so = has_header and _IDENTIFIER.fullmatch(name)
    return bool(_CODE.search(text) or (is_named_so and not _FRACTION.search(text)))


def _decimal_mark(name: str, column: list[str], lines: list[int], in_table: set[str]) -> str:
    """What the column shows itself, else what the table does. 1,234 alone shows nothing."""
    if in_table == {"."}:
        return "."
    for marks in (marks_shown(column), in_table):
        if len(marks) == 1:
            return min(marks)
    for line, cell in zip(lines, column, strict=False):
        if "," in cell and marks_of(cell):
            raise InputError(
                f"line {line} has {cell!r} under {name!r}, whose comma may part decimals or "
                "thousands: pass --decimal , or --decimal ."
            )
    return "."


def _respell(name: str, column: list[str], lines: list[int], mark: str) -> list[str]:
    spelled = {}
    for cell in dict.fromkeys(column):
        if (number := respelled(cell, mark)) is None:
            raise InputError(
                f"line {lines[column.index(cell)]} has {cell!r} under {name!r}, which is no "
                "number: correct or empty the cell, or choose other --columns"
            )
        spelled[cell] = number
    return [spelled[cell] for cell in column]


def _missing_notes(complete: Mask, noun: str, numbers: Array) -> list[str]:
    if not complete.any():
        raise InputError("every row misses some value: choose fuller --columns")
    lacking = numbers[~complete].tolist()
    if not lacking:
        return []
    return [f"{len(lacking):,} row(s) miss a value and have no label: {noun} {listed(lacking)}"]
