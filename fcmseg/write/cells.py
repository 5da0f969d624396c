"""Users' text in a table's cell, which a spreadsheet must not run."""

import re

# A spreadsheet may also split at commas and semicolons, and runs what begins like a formula.
_FORMULA = re.compile(r"(^|[,;])(?=[\s\"]*[=+\-@].)", re.DOTALL)


def without_formulas(cell: str) -> str:
    return _FORMULA.sub(r"\1'", cell)
