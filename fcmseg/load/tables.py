"""A table's file as cells of text, read by Polars. Nothing here knows what a cell means."""

import bz2
import csv
import gzip
import io
import lzma
import re
import signal
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import chardet
import polars as pl
from python_calamine import CalamineWorkbook

from fcmseg.base.errors import InputError, remark

SEPARATORS = "\t;|,"  # The comma comes last: it also stands within text and numbers.
DECOMPRESS = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress}
HEAD = 200  # Rows that show the layout.
# Tables hold too little prose to tell one code page from another.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]

if hasattr(signal, "siginterrupt"):  # Under Polars' handler, Ctrl-C would wait for a batch's job.
    signal.siginterrupt(signal.SIGINT, True)
_THOUSANDS = re.compile(rb".*(\n-?[1-9]\d?\d?( \d{3})+(\.\d+)?)+\n*")  # One column, as in 12 345.


class Cells(NamedTuple):
    """The rows that are not empty. Cells are stripped, and an empty one is null."""

    rows: pl.DataFrame
    lines: pl.Series  # Each row's number, as in a spreadsheet.
    separator: str
    widths: dict[int, int]  # How many cells the first lines of a text file have.


def read_cells(path: Path, separator: str | None = None) -> Cells:
    """Read delimited text, a workbook, or Parquet, whose names become a row."""
    suffix, content = path.suffix.lower(), path.read_bytes()
    if suffix == ".parquet":
        values = pl.read_parquet(content).cast(pl.String)
        return _tidied(pl.concat([pl.DataFrame({c: [c] for c in values.columns}), values]), "", {})
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _tidied(_sheet(content), "", {})
    content = _as_utf8(DECOMPRESS.get(suffix, bytes)(content))
    separator = separator or _separator(content)
    if separator == " ":  # Runs of spaces, perhaps below the "# names" of np.savetxt.
        content = re.sub(rb"(?m)^#? +| +(?= |$)", b"", content)
    with suppress(pl.exceptions.ComputeError):
        cells = _parsed(content, separator)
        if b'"' not in content or not _is_misquoted(cells, content):
            return cells
    # Polars takes only the quotes of RFC 4180. Any other, as in 5" disk, is text.
    cell = re.compile(rf'(?m) *("(?:[^"\n]|"")*") *(?=[{separator}]|$)|[^{separator}\n]+'.encode())
    return _parsed(
        cell.sub(lambda m: m[1] or b'"%b"' % m[0].replace(b'"', b'""'), content), separator
    )


def _sheet(content: bytes) -> pl.DataFrame:
    """The first sheet that has numbers in several rows, as no cover has, or else the first."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [
        book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names
    ]
    rows = max(sheets, key=lambda rows: sum(float in map(type, row) for row in rows[:HEAD]) > 2)
    text = [[f"{v:.15g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    return pl.DataFrame(text or [[""]], orient="row")


def _as_utf8(content: bytes) -> bytes:
    guess = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    text = content.decode(guess["encoding"] or "utf-8")
    if guess["encoding"] == "Windows-1252":
        remark("its text was read as Windows-1252: if names look wrong, save it as UTF-8", 1)
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a").encode()


def _widths(content: bytes, separator: str) -> dict[int, int]:
    head = map(bytes.decode, io.BytesIO(content))
    rows = enumerate(csv.reader(head, delimiter=separator, skipinitialspace=True), 1)
    widths: dict[int, int] = {}
    with suppress(csv.Error):  # A stray quote, or the wrong separator, makes an endless cell.
        widths.update(islice(((line, len(row)) for line, row in rows if any(row)), HEAD))
    return widths


def _separator(content: bytes) -> str:
    """The one that cuts most of the first rows into equally many cells, or else spaces."""

    def agreement(separator: str) -> int:
        widths = Counter(reversed(_widths(content, separator).values()))
        return sum(count for width, count in widths.most_common(1) if width > 1)

    best = max(SEPARATORS, key=agreement)
    is_one_column = 1 in _widths(content, " ").values() or _THOUSANDS.fullmatch(content)
    return best if agreement(best) or is_one_column else " "


def _parsed(content: bytes, separator: str) -> Cells:
    widths = _widths(content, separator)
    # The spare column shows a later row that has too many cells.
    schema = {str(place): pl.String for place in range(max(widths.values(), default=0) + 1)}
    ragged: Any = {
        "truncate_ragged_lines": True,
        "missing_columns": "insert",
        "extra_columns": "ignore",
    }
    rows = pl.scan_csv(content, has_header=False, separator=separator, schema=schema, **ragged)
    return _tidied(rows, separator, widths)


def _tidied(rows: pl.DataFrame | pl.LazyFrame, separator: str, widths: dict[int, int]) -> Cells:
    table = rows.lazy().select(pl.all().str.strip_chars().replace("", None)).collect()
    is_filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not is_filled.any():
        raise InputError("the table is empty")
    return Cells(table.filter(is_filled), is_filled.arg_true() + 1, separator, widths)


def _is_misquoted(cells: Cells, content: bytes) -> bool:
    """Whether a quote follows a space, or a stray one has swallowed whole rows."""
    text, least = pl.all().str, mode(cells.widths.values() or [1]) - 1
    breaks = text.count_matches("\n")
    separators = text.count_matches(rf"[{cells.separator}]\S")  # In prose, a space follows.
    is_odd = (breaks > 0) & (separators >= breaks.clip(least))
    if f"{cells.separator} ".encode() in content and re.search(b' "[^"]', content):
        is_odd |= text.starts_with('"')
    return bool(cells.rows.select(pl.any_horizontal(is_odd).any()).item())
