"""Cells of text as numbers, however a spreadsheet has spelled them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from fcmseg.base.image import Array

_MISSING = re.compile(
    r"|n\.?/?a\.?|<na>|[-+]?nan|null|none|nil|missing|[-+]?inf(inity)?|[-–—?.]+|#[a-z/0]+[!?]?|\\n",
    re.IGNORECASE,
)
_DRESSING = re.compile(r"[$€£¥%]|^'|(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_NOT_PLAIN = re.compile(r"[^-+.\deE\n]", re.ASCII)
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)([1-9]\d?\d?([{group}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(marks_of(cell))


def _undressed(cell: str) -> str:
    bare = _DRESSING.sub("", cell).strip().replace("−", "-")
    return f"-{bare[1:-1]}" if bare[:1] + bare[-1:] == "()" else bare  # As accountants write.


def marks_of(cell: str) -> str:
    """The decimal marks under which a cell is a number: ".", ",", both or none."""
    bare = _undressed(cell)
    return "".join(mark for mark, form in _FORMS.items() if form.fullmatch(bare))


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some of these cells can only be read with."""
    return {marks for cell in set(cells) if len(marks := marks_of(cell)) == 1}


def plain_numbers(cells: Sequence[str]) -> Array | None:
    """The values, where every cell is a number as programs write them. This is the fast way."""
    if _NOT_PLAIN.search("\n".join(cells)):
        return None
    try:
        return np.array([cell or "nan" for cell in cells], np.float64)
    except ValueError:
        return None


def respelled(cell: str, mark: str) -> str | None:
    """A number as programs write it, "" for a missing one, and None for any other text."""
    if mark in marks_of(cell):
        return _undressed(cell).replace("," if mark == "." else ".", "").replace(",", ".")
    return "" if is_missing(cell) else None
