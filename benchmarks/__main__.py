"""Run fcmseg beside its peers, and rewrite those topics' tables in docs/benchmarks.md."""

import argparse
import compileall
import importlib
import inspect
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Bench, Row

TOPICS = (
    "kernel",
    "wide",
    "search",
    "photos",
    "brain",
    "heads",
    "clinical",
    "heads_speed",
    "palettes",
    "compact",
    "animations",
    "methods",
    "features",
    "regions",
    "objects",
    "slides",
    "studies",
    "volumes",
    "width",
)
ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"


def table_line(row: Row) -> str:
    verdict = {None: "", True: ": met", False: ": **missed**"}[row.met and bool(row.met)]
    return f"| {row.case} | {row.ours} | {row.peer} | {row.result} | {row.target}{verdict} |"


def run_topic(name: str, folder: Path) -> tuple[str, str, bool]:
    """Return the topic's title, its section of the page, and whether every target was met."""
    topic = importlib.import_module(f"benchmarks.{name}")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for row in topic.measure(Bench(folder, Path(scratch))):
            print(table_line(row), flush=True)
            rows.append(row)
    header = ["| Case | fcmseg | Beside it | Result | Target |", "|---|--:|--:|--:|---|"]
    lines = [f"## {topic.TITLE}", "", inspect.getdoc(topic), "", *header, *map(table_line, rows)]
    return topic.TITLE, "\n".join(lines) + "\n\n", all(row.met in (None, True) for row in rows)


def replace_section(title: str, section: str) -> None:
    page = PAGE.read_text("utf-8").rstrip() + "\n\n"
    earlier = re.compile(rf"^## {re.escape(title)}\n.*?(?=^## |\Z)", re.DOTALL | re.MULTILINE)
    page, found = earlier.subn(lambda _: section, page)
    PAGE.write_text((page if found else page + section).rstrip() + "\n", "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data/ and tools/: see docs/benchmarks.md")
    parser.add_argument("topics", nargs="*", help=f"among {', '.join(TOPICS)}; by default all")
    parser.add_argument("--print-only", action="store_true", help="leave the page as it is")
    arguments = parser.parse_args()
    compileall.compile_dir(ROOT / "fcmseg", quiet=1)  # As an installation would.
    all_met = True
    for name in arguments.topics or TOPICS:
        title, section, met = run_topic(name, arguments.folder.resolve())
        all_met &= met
        if not arguments.print_only:
            replace_section(title, section)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
