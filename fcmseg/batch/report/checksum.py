"""The report's last line, by which it and its table are known even when copied elsewhere."""

import re
from pathlib import Path

from fcmseg.base.fingerprints import fingerprint, fingerprint_files
from fcmseg.batch.naming import REPORT_NAME, TABLE_NAME

_LAST_LINE = re.compile(rb"<!-- fcmseg table (\w+) page (\w+) -->\n")


def append_checksums(report: Path, table: Path) -> None:
    line = f"<!-- fcmseg table {fingerprint_files(table)} page {fingerprint_files(report)} -->\n"
    with report.open("ab") as file:
        file.write(line.encode())


def read_checksums(report: Path) -> dict[str, str]:
    """The fingerprints that both files have if untouched. Empty for a page that is not fcmseg's."""
    if not report.is_file():
        return {}
    with report.open("rb") as file:
        if not (match := next(filter(None, map(_LAST_LINE.match, file)), None)):
            return {}
        file.seek(0)
        untouched = fingerprint(line for line in file if line != match[0]) == match[2].decode()
    return {TABLE_NAME: match[1].decode(), REPORT_NAME: fingerprint_files(report) * untouched}
