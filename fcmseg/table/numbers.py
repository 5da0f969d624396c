"""Cells of text as numbers, however a spreadsheet has formatted them."""

import polars as pl

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array

_MISSING = r"(?i)^(n\.?/?a\.?|<na>|-?nan|[-+]?inf(inity)?|null|none|nil|missing|[-–—?.]+|#\S+|\\n)$"
# In ASCII digits, the only ones that Polars casts.
_FORM = r"(?-u)^[-+]?(([1-9]\d?\d?([{1}]\d\d\d)+|\d+)([{0}]\d*)?|[{0}]\d+)([eE][-+]?\d+)?$"
_FORMS = {".": _FORM.format(".", ","), ",": _FORM.format(",", ".")}  # By decimal mark.


def kinds_of(rows: pl.DataFrame) -> list[Array]:
    """Which cells are numbers under a decimal point, which under a comma, and which are text."""
    cells = pl.concat(rows.get_columns(), rechunk=True).fill_null("-")
    bare = cells.to_frame("cell").select(_bare(pl.col("cell"))).to_series()
    point, comma = (bare.str.contains(form) for form in _FORMS.values())
    kinds = point, comma, ~(point | comma | cells.str.contains(_MISSING))
    return [kind.to_numpy().reshape(rows.width, -1).T for kind in kinds]


def respelled(rows: pl.DataFrame, marks: list[str | None], separator: str) -> pl.DataFrame:
    """Numbers as programs write them, missing values null, and text as it is.

    `marks` holds each column's decimal mark, or None where the table does not show it.
    """
    changes = []
    for column, mark in zip(rows, marks, strict=True):
        if mark is None:
            _check_unambiguous(column, separator)
        if mark == "," or column.cast(float, strict=False).null_count() > column.null_count():
            cell, group = pl.col(column.name), "[.]" if mark == "," else ","
            number = _bare(cell).str.extract(_FORMS[mark or "."], 0).str.replace_all(group, "")
            text = pl.when(~cell.str.contains(_MISSING)).then(cell)
            changes.append(number.str.replace(",", ".").fill_null(text))
    return rows.with_columns(changes)


def _bare(cell: pl.Expr) -> pl.Expr:
    """Without currency, percent and spaces between thousands. Accountants write (5) or 5-."""
    formatted = pl.when(~cell.str.contains(_FORMS["."])).then(cell)  # The rest is slow, and rare.
    text = formatted.str.normalize("NFKC").str.replace_all(r"^'|\s*[\p{Sc}%]\s*", "")
    text = text.str.replace_all(r"\b[\s'\u2019](\d\d\d)\b", "$1")
    return text.str.replace(r"^\((.*)\)$|^[−\p{Pd}]\s?(.*)|(.*)-$", "-$1$2$3").fill_null(cell)


def _check_unambiguous(column: pl.Series, separator: str) -> None:
    """Refuse what may be wrong by a factor of 1,000: 1,234, or 8.973 beside 691."""
    doubts_points = separator in ("\t", ";", "|") and column.str.contains(r"^\D*\d\d+\D*$").any()
    doubted = column.filter(
        column.str.contains(r"^\D*\d+[,.]\d{3}\D*$" if doubts_points else r"^[^$£\d]*\d+,\d{3}\D*$")
    )
    if len(doubted):
        raise InputError(
            f"{doubted[0]!r} under {column.name!r} may have decimals or thousands: "
            "pass --decimal , or --decimal ."
        )
