"""report.html: one page that needs no other file, with what went wrong or stands out on top."""

import base64
import hashlib
import html
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from statistics import median
from urllib.parse import quote

from fcmseg.batch.report.entries import ClassEntry, Entry
from fcmseg.batch.report.table import printable
from fcmseg.batch.report.thumbnails import thumbnails
from fcmseg.batch.report.unusual import Figure, Reason, by_label, comparable
from fcmseg.render.display import distinct_colors, hex_code

_MOST_CLASSES = 12  # More are left to the table.
_SCRIPT = """
document.querySelector("input").addEventListener("input", ({target}) => {
  for (const entry of document.querySelectorAll("[data-name]"))
    entry.hidden = !entry.dataset.name.toLowerCase().includes(target.value.trim().toLowerCase());
});
"""
_DIGEST = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
# Whatever a name holds, the page can run only the script above, and can load nothing.
_POLICY = (
    f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{_DIGEST}'"
)

Reasons = Mapping[str, list[Reason]]


def write_page(path: Path, entries: Sequence[Entry], unusual: Reasons, out: Path) -> None:
    """Write the report on the results in `out` line by line."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in _lines(entries, unusual, out))


def _lines(entries: Sequence[Entry], unusual: Reasons, out: Path) -> Iterator[str]:
    failed = [entry for entry in entries if entry.failure]
    results = [entry for entry in entries if entry.classes]
    odd = [entry for entry in results if entry.name in unusual]
    odd.sort(key=lambda entry: -unusual[entry.name][0].weight)
    usual = [entry for entry in results if entry.name not in unusual]
    groups = [group for group in comparable(results) if len(group) > 1]

    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>fcmseg report</title>\n<style>\n{_style()}</style>"
    yield "<header><h1>fcmseg report</h1>"
    for section, members in (("failed", failed), ("unusual", odd), ("usual", usual)):
        count = f"{len(members)} {section}"
        yield f'<a href="#{section}-top">{count}</a>' if members else f"<span>{count}</span>"
    yield '<a href="#spread-top">spread</a>' * bool(groups)
    yield '<input type="search" placeholder="Find by name" aria-label="Find by name"></header>'
    if failed:
        yield f"{_section('failed', 'Failed')}<table>"
        yield from map(_failure, failed)
        yield "</table></section>"
    for section, members in (("unusual", odd), ("usual", usual)):
        if members:
            yield f'{_section(section, section.capitalize())}<div class="cards">'
            overviews = [entry.overview and out / entry.overview for entry in members]
            for entry, picture in zip(members, thumbnails(overviews), strict=True):
                yield from _card(entry, picture, unusual.get(entry.name, []))
            yield "</div></section>"
    if groups:
        yield _section("spread", "Spread over the study")
        for group in groups:
            yield from _spread(group)
        yield "</section>"
    yield f"<script>{_SCRIPT}</script>\n</html>"


def _style() -> str:
    return files(__package__).joinpath("page.css").read_text(encoding="utf-8")


def _text(text: str) -> str:
    return html.escape(printable(text))


def _section(name: str, title: str) -> str:
    return f'<section id="{name}"><h2 id="{name}-top">{title}</h2>'


def _failure(entry: Entry) -> str:
    name, kept = _text(entry.name), " (an earlier result is shown below)" * bool(entry.classes)
    return f'<tr data-name="{name}"><th>{name}</th><td>{_text(entry.failure)}{kept}</td></tr>'


def _card(entry: Entry, picture: str, reasons: list[Reason]) -> Iterator[str]:
    name = _text(entry.name)
    yield f'<article data-name="{name}"><h3>{name} <small>{_text(entry.input)}</small></h3>'
    if reasons:
        items = "".join(f"<li>{_text(reason.text)}</li>" for reason in reasons)
        yield f'<ul class="reasons">{items}</ul>'
    if picture and entry.overview:
        link = quote(os.fsencode(entry.overview.as_posix()))
        yield f'<a href="./{link}" title="Open at full size">\n{picture}\n</a>'
    yield from _classes(entry)
    facts = [_fact(key, value) for key, value in entry.quality.items()]
    for line in (" · ".join(facts), *entry.notes):
        yield f'<p class="detail">{_text(line)}</p>'
    yield "</article>"


def _fact(key: str, value: float | str) -> str:
    if isinstance(value, str):
        return f"{key.replace('_', ' ')} {value}"
    figure = Figure.of(key, value)
    return f"{figure.label} {figure}"


def _classes(entry: Entry) -> Iterator[str]:
    others = map(hex_code, distinct_colors(len(entry.classes)))  # As in a scan's overview.
    colored = [(one, one.color or other) for one, other in zip(entry.classes, others, strict=True)]
    parts = (f'<i style="flex:{one.share:.4f};background:{color}"></i>' for one, color in colored)
    yield f'<div class="bar">{"".join(parts)}</div>'
    if len(colored) <= _MOST_CLASSES:
        items = (_class_item(one, color, entry.unit) for one, color in colored)
        yield f'<ul class="classes">{"".join(items)}</ul>'


def _class_item(one: ClassEntry, color: str, unit: str) -> str:
    size = "" if one.size is None else f", {Figure('', one.size, unit)}"
    words = _text(f"{one.name}: {one.share:.1%}{size}")
    return f'<li><i style="background:{color}"></i> {words}</li>'


def _spread(group: Sequence[Entry]) -> Iterator[str]:
    preset, c = group[0].settings.get("preset", ""), len(group[0].classes)
    yield f"<table><caption>{len(group)} results, preset {_text(preset)}, {c} classes</caption>"
    yield "<thead><tr><td></td><th>least</th><th>median</th><th>most</th></tr></thead><tbody>"
    for label, column in by_label(group).items():
        values = [figure.value for figure in column.values()]
        worded = map(next(iter(column.values())).worded, (min(values), median(values), max(values)))
        cells = "".join(f"<td>{_text(cell)}</td>" for cell in worded)
        yield f"<tr><th>{_text(label)}</th>{cells}</tr>"
    yield "</tbody></table>"
