"""A CSV or TSV file as named columns of text."""

import csv
import io
import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from fcmseg.base.errors import InputError
from fcmseg.table.numbers import is_missing, is_number

_DELIMITERS = "\t;|,"  # The comma comes last: it also stands within text and numbers.
_HEAD = 200  # Rows that show the layout.
_SPECTRUM = 8  # So many rising numbers in a row are no accident.
_SUMMING_UP = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)

Row = tuple[int, list[str]]  # Its line in the file, and its cells.


@dataclass(frozen=True)
class Cells:
    """`lines` holds each row's line in the file. `sums_up`: the last row is a total."""

    names: list[str]
    columns: list[list[str]]
    lines: list[int]
    sums_up: bool
    notes: list[str]


def read_cells(content: bytes, has_header: bool | None) -> Cells:
    """Empty rows and columns, and a title above the header, are left out."""
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, -16 or -32, marked or not.
    except UnicodeDecodeError as error:
        raise InputError('this is not UTF-8 text; save it as "CSV UTF-8"') from error
    delimiter = max(_DELIMITERS, key=lambda delimiter: _layout(text, delimiter)[0])
    width = _layout(text, delimiter)[1]
    rows = _rows(text, delimiter)
    if not rows:
        raise InputError("the table is empty")
    top = _top(rows, width)
    notes = [f"left out {top} line(s) above the table, from line {rows[0][0]} on"] if top else []
    if has_header is None:
        has_header = _is_header(rows[top : top + _HEAD], is_titled=top > 0)
        notes += [] if has_header else ["it has no header, so its columns are numbered"]
    header, rows = (rows[top][1], rows[top + 1 :]) if has_header else ([""] * width, rows[top:])
    if not rows:
        raise InputError("there are no rows below its header")
    if len(header) == width - 1 and all(cells[-1] for _, cells in rows if len(cells) == width):
        header = ["", *header]  # R names no column of row names.
    for line, cells in rows:
        if any(cells[max(len(header), 1) :]):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the table has {len(header)} columns: "
                f"put quotes around any cell that holds {delimiter!r}"
            )
        cells += [""] * (len(header) - len(cells))
    every = zip(header, zip(*(cells for _, cells in rows), strict=False), strict=False)
    kept = [(name, list(column)) for name, column in every if name or any(column)]
    return Cells(
        [" ".join(name.split()) for name, _ in kept],
        [column for _, column in kept],
        [line for line, _ in rows],
        any(_SUMMING_UP.fullmatch(cell) for cell in set(rows[-1][1]) - _words(rows[-_HEAD:-1])),
        notes,
    )


def _words(rows: list[Row]) -> set[str]:
    return {cell for _, cells in rows for cell in cells}


def _rows(text: str, delimiter: str, most: int | None = None) -> list[Row]:
    source = io.StringIO(text.rstrip("\x1a"), None)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=most is None)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return list(islice((row for row in rows if any(row[1])), most))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}; check the quotes up to it") from error


def _layout(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows this delimiter cuts into equally many cells, and how many."""
    widths = [len(cells) for _, cells in _rows(text[: 1 << 17], delimiter, _HEAD)]
    width, count = Counter(reversed(widths or [1])).most_common(1)[0]
    return count if width > 1 else 0, width


def _top(rows: list[Row], width: int) -> int:
    """The place of the first row that fills the table's width, as no title does."""
    filled = [sum(map(bool, cells)) for _, cells in rows[:_HEAD]]
    usual = sorted(filled)[len(filled) // 2]
    for place, (_, cells) in enumerate(rows[:_HEAD]):
        if len(cells) < width - (width > 2) or cells[0].startswith("# ") or cells[0] == "sep=":
            continue
        is_full = filled[place] >= usual or (filled[place] == usual - 1 and not cells[0])
        # A header may leave some names out, but then rows of numbers follow it.
        is_last_of_text = place + 1 < len(rows) and 2 * _numbers(rows[place + 1]) > _numbers(
            rows[-1]
        )
        if (is_full and (width > 1 or is_last_of_text)) or (filled[place] > 1 and is_last_of_text):
            return place
    return 0


def _numbers(row: Row) -> int:
    return sum(map(is_number, row[1]))


def _is_header(rows: list[Row], is_titled: bool) -> bool:
    """Whether the first row has text above a column of numbers. Raises where that cannot tell."""
    (line, first), below = rows[0], rows[1:]
    if not _numbers(rows[0]):
        return True
    for place, name in enumerate(first):
        numbers = sum(place < len(cells) and is_number(cells[place]) for _, cells in below)
        if 2 * numbers > len(below) and not (is_missing(name) or is_number(name)):
            return True
    if is_titled:
        raise InputError(
            f"line {line} has more cells than the lines above it, and is no header: quote "
            "numbers with a decimal comma or, if those lines are a title, pass --no-header"
        )
    if _looks_counted(first) and not all(_looks_counted(cells) for _, cells in below[:5]):
        raise InputError(f"line {line} may be names or values: pass --header or --no-header")
    return False


def _looks_counted(cells: list[str]) -> bool:
    """As years, wavelengths or the numbers of columns do."""
    values = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = [after - before for before, after in pairwise(values)]
    if not steps or min(steps) <= 0:
        return False
    is_even = len(set(steps)) == 1 and (len(steps) > 1 or steps[0] == 1)
    return len(values) >= _SPECTRUM or (is_even and "." not in "".join(cells))
