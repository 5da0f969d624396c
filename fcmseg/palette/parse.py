"""Colors and palettes as people write them: hex lists, tables, JSON, CSS and GIMP palettes."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from fcmseg.base.errors import InputError

Color = tuple[int, ...]  # Red, green, blue and opacity, 0 to 255.

STYLE_SUFFIXES = {".css", ".scss", ".sass", ".less"}
TEXT_SUFFIXES = {"", ".txt", ".hex", ".csv", ".tsv", ".gpl", ".pal", ".json", *STYLE_SUFFIXES}

_HEX = re.compile(r"(?:#|0x)?([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_FUNCTION = re.compile(r"(rgb|hsl)a?\(([^()]*)\)")
# What is clearly meant as a color, whether or not it is spelled rightly.
_MARKED = re.compile(
    r"(?:#|\b0x)\w+|\b(?:(?:rgb|hsl)a?|hwb|(?:ok)?l(?:ab|ch)|color)\([^)]*\)", re.I
)
_MISTYPED = re.compile(r"(?=.*\d)(\w{3,8}|[-+\d\s,;.]+)")  # No title, so not to be passed over.
_CHANNEL_NAMES = ("r", "g", "b"), ("red", "green", "blue")
_SEPARATORS = re.compile(r"""[\s,;|"'()\[\]]+""")


def parse_color(color: Any) -> Color:
    """Read a hex code, a CSS color, or three or four numbers from 0 to 255."""
    try:
        channels = _from_text(color.strip().lower()) if isinstance(color, str) else list(color)
        if len(channels) in (3, 4) and all(0 <= v <= 255 and v == int(v) for v in channels):
            red, green, blue, opacity = [*map(int, channels), 255][:4]
            return (red, green, blue, opacity) if opacity else (0, 0, 0, 0)
    except (TypeError, ValueError, OverflowError):
        pass
    shown = color.tolist() if isinstance(color, np.ndarray) else color
    raise InputError(
        f"{shown!r} is not a color: write a hex code such as #1e90ff, "
        "or red, green and blue as whole numbers from 0 to 255"
    )


def read_colors(path: Path) -> list[Color]:
    """Read the colors of a text file, in the file's order."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise InputError("it is not UTF-8 text: save it as UTF-8")
        if path.suffix.lower() == ".json":
            colors = list(_json_colors(json.loads(text)))
        elif path.suffix.lower() in STYLE_SUFFIXES:
            colors = list(_style_colors(text))
        else:
            colors = list(_listed_colors(text))
        if not colors:
            raise InputError("it holds no colors: list hex codes such as #1e90ff, one a line")
    except OSError as error:
        raise InputError(f"cannot read the palette {path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"the palette {path} is not valid JSON: {error}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"cannot read the palette {path}: {error}") from error
    return colors


def _from_text(text: str) -> list[int]:
    if code := _HEX.fullmatch(text):
        return list(ImageColor.getrgb(f"#{code[1]}"))
    if not (call := _FUNCTION.fullmatch(text)):
        return [0, 0, 0, 0] if text == "transparent" else list(ImageColor.getrgb(text))

    # Pillow reads neither CSS's spaces nor its opacity from 0 to 1.
    def scaled(number: str, full: float) -> int:
        return round(255 * (float(number[:-1]) / 100 if "%" in number else float(number) / full))

    first, second, third, *opacity = re.split(r"[\s,/]+", call[2].strip())
    if call[1] == "rgb":
        channels = [scaled(number, 255) for number in (first, second, third)]
    else:
        channels = list(ImageColor.getrgb(f"hsl({first.removesuffix('deg')},{second},{third})"))
    return channels + [scaled(number, 1) for number in opacity]


def _json_colors(node: Any) -> Iterator[Color]:
    """Walk lists of colors, records with a color, and names mapped to either."""
    if isinstance(node, dict):
        fields = {key.lower(): value for key, value in node.items()}
        for keys in _CHANNEL_NAMES:
            if all(key in fields for key in keys):
                yield parse_color([fields[key] for key in keys])
                return
        known = ("colors", "colours", "palette", "hex", "color", "colour", "$value", "value", "rgb")
        key = next((key for key in known if key in fields), None)
        for child in [fields[key]] if key else node.values():
            yield from _json_colors(child)
    elif isinstance(node, list) and all(isinstance(item, str | list | dict) for item in node):
        for child in node:
            yield from _json_colors(child)
    else:
        yield parse_color(node)


def _style_colors(text: str) -> Iterator[Color]:
    """Read declarations only, since a selector such as `#fade` looks like a color."""
    text = re.sub(r"/\*.*?\*/|url\([^)]*\)|//[^\n]*", "", text, flags=re.S)
    for value in re.findall(r"[\w-]\s*:([^;{}]*)(?=[;}]|\Z)", text):
        name = value.strip().lower()
        yield from map(
            parse_color, [name] if name in ImageColor.colormap else _MARKED.findall(value)
        )


def _listed_colors(text: str) -> Iterator[Color]:
    """Read colors line by line. Titles and a table's header may stand before the first."""
    heading, lines = text.lstrip().lower(), text.rstrip().splitlines()
    numbers_only = heading.startswith(("gimp palette", "jasc-pal"))
    channels = 4 if re.search(r"^channels:\s*rgba", heading, re.M) else 3  # As Aseprite has it.
    opacity_first = heading.startswith((";paint.net", "; paint.net"))
    begun, read_row = False, None
    for number, line in enumerate(lines, 1):
        words = [word for word in _SEPARATORS.split(line) if word]
        if not words or re.match(r"\s*(//|#(\s|$)|#\w*:|;[^;#]*$)", line):
            continue
        found: list[Any]
        if numbers_only:
            if words[0][0] == "#" or not (begun or (len(words) > 2 and words[0].isdecimal())):
                continue
            found = [[_as_number(word) for word in words[:channels]]]
        elif opacity_first:
            found = [words[0][2:] + words[0][:2]]
        elif read_row:
            found = [read_row(line)]
        elif not begun and number < len(lines) and (read_row := _row_reader(line)):
            continue
        else:
            found = _MARKED.findall(line) or _unmarked_colors(words)
        if not found and (begun or _MISTYPED.fullmatch(line.strip())):
            found = [line.strip()]
        try:
            yield from map(parse_color, found)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
        begun = begun or bool(found)


def _row_reader(header: str) -> Callable[[str], Any] | None:
    """If this line names the columns that hold a color, return what picks it from a row."""
    delimiter = max(" ,;\t|", key=lambda mark: header.count(mark) if mark != " " else 0.5)

    def cells(line: str) -> list[str]:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in row]

    names = [name.lower() for name in cells(header)]
    is_table = delimiter != " " or len(names) == 1
    if "hex" in names and is_table:
        return lambda line: (cells(line) + [""] * len(names))[names.index("hex")]
    for keys in _CHANNEL_NAMES:
        if set(keys) <= set(names):
            columns = [names.index(key) for key in keys]
            return lambda line: [_as_number((cells(line) + [""] * len(names))[i]) for i in columns]
    return None


def _as_number(word: str) -> float | str:
    try:
        return int(word) if word.isdecimal() else float(word)
    except ValueError:
        return word


def _unmarked_colors(words: list[str]) -> list[Any]:
    if codes := [word for word in words if len(word) in (6, 8) and _HEX.fullmatch(word.lower())]:
        return codes
    numbers = [int(word) for word in words if word.isdecimal()]
    if len(numbers) == 3:
        return [numbers]
    return words if all(word.lower() in ImageColor.colormap for word in words) else []
