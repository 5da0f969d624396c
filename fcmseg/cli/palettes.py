"""`fcmseg quantize` and `fcmseg palette`."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fcmseg.base.errors import InputError, OptionError
from fcmseg.cli.common import (
    DEFAULT_OUT,
    PATH,
    WithSwitches,
    on_or_number,
    overwrite_option,
    seed_option,
    working_command,
)
from fcmseg.cli.console import Console

if TYPE_CHECKING:
    from fcmseg.batch.quantizing import ColorTask
    from fcmseg.batch.runner import Outcome

_STANDARD = Path("-")
_SUFFIXES = {"text": ".txt", "json": ".json", "css": ".css", "gpl": ".gpl", "png": ".png"}

_inputs_argument = click.argument("paths", metavar="INPUT...", nargs=-1, required=True, type=PATH)
_space_option = click.option(
    "--space",
    type=click.Choice(("balanced", "rgb", "lab"), case_sensitive=False),
    default="balanced",
    help="Where error is measured. [default: balanced]",
)
_pin_option = click.option("--pin", metavar="HEX", multiple=True, help="Keep this color exactly.")


def _c_option(fewest: int, default: int) -> Any:
    text = f"The most colors, from {fewest} to 256. [default: {default}]"
    return click.option("--c", "-c", type=int, default=default, metavar="N", help=text)


def _quality_range(text: str) -> tuple[int, int]:
    """MIN-MAX, MIN-, -MAX, or as in pngquant a single MAX with nine tenths of it as the least."""
    least, dash, most = text.partition("-")
    try:
        return (int(least or 0), int(most or 100)) if dash else (int(text) * 9 // 10, int(text))
    except ValueError:
        raise OptionError(f"--quality takes MIN-MAX, such as 65-80, not {text!r}") from None


@click.command(cls=WithSwitches, short_help="Reduce pictures to a palette, as indexed PNG.")
@_inputs_argument
@_c_option(2, 256)
@_space_option
@click.option(
    "--dither",
    type=on_or_number,
    default=0.0,
    metavar="[0..1]",
    help="Mix colors with dots; alone, 1.",
)
@click.option(
    "--quality",
    default="0-100",
    metavar="MIN-MAX",
    help="Use the fewest colors that reach MAX, and fail below MIN. On pngquant's scale.",
)
@click.option("--skip-if-larger", is_flag=True, help="Write no file that is larger than its input.")
@click.option("--palette", type=PATH, metavar="FILE", help="Use a palette file's or picture's.")
@_pin_option
@click.option("--shared", is_flag=True, help="Fit one palette to all inputs.")
@click.option(
    "--out", "-o", type=PATH, metavar="OUT", help="A folder, a .png or -. [default: fcmseg-out]"
)
@overwrite_option
@seed_option
@working_command
def quantize(
    console: Console,
    paths: tuple[Path, ...],
    out: Path | None,
    quality: str,
    skip_if_larger: bool,
    shared: bool,
    overwrite: bool,
    dither: float,
    **options: Any,
) -> None:
    """Reduce pictures, or folders of them, to OUT/<stem>.png. - is stdin or stdout."""
    if shared and options["palette"]:
        raise OptionError("--shared fits a palette and --palette gives one: choose either")
    out = out or (_STANDARD if _STANDARD in paths else DEFAULT_OUT)
    _check_stdout(console, out, "png")
    tasks = _tasks(_files(paths, out), out, ".png")

    from fcmseg.batch.quantizing import Destination, count_together, quantize_file
    from fcmseg.palette.plan import plan_palette, share_palette
    from fcmseg.write.staging import Inputs

    plan = plan_palette(dither=float(dither), quality=_quality_range(quality), **options)
    if shared and (histogram := count_together(tasks)):
        plan = share_palette(histogram, plan)
    inputs = Inputs(filter(None, [options["palette"], *(task.path for task in tasks)]))
    to, tell = Destination(overwrite, inputs), console.say if out == _STANDARD else console.show

    def done(outcome: "Outcome") -> None:
        if outcome.status == "done":
            tell(_report(outcome))

    console.run(tasks, partial(quantize_file, plan, to, skip_if_larger), done)
    for png in to.held.values():
        click.echo(png, nl=False)


@click.command(short_help="List a picture's main colors.")
@_inputs_argument
@_c_option(1, 5)
@click.option(
    "--format",
    type=click.Choice(tuple(_SUFFIXES), case_sensitive=False),
    help="[default: by OUT's extension, else text]",
)
@_space_option
@_pin_option
@click.option("--out", "-o", type=PATH, metavar="OUT", help="A file, a folder or -. [default: -]")
@overwrite_option
@seed_option
@working_command
def palette(
    console: Console,
    paths: tuple[Path, ...],
    out: Path | None,
    format: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Print each picture's main colors with their shares, largest first, or export them."""
    named = [name for name, end in _SUFFIXES.items() if out and out.suffix.lower() == end]
    format = format or [*named, "text"][0]
    files = _files(paths, out or DEFAULT_OUT)
    printable = format in ("text", "json") or (format != "png" and len(files) == 1)
    if out is None and printable:
        tasks = _read_ahead(files, [None] * len(files))
    else:
        _check_stdout(console, out, format)
        tasks = _tasks(files, out or DEFAULT_OUT, _SUFFIXES[format], "_palette")

    from fcmseg.batch.quantizing import Destination, export_palette
    from fcmseg.palette.plan import plan_palette
    from fcmseg.write.staging import Inputs

    plan = plan_palette(fewest=1, **options)
    to = Destination(overwrite, Inputs(files))

    def done(outcome: "Outcome") -> None:
        if outcome.status == "done" and outcome.output:
            console.show(f"{outcome.path} -> {outcome.output}")

    console.run(tasks, partial(export_palette, plan, to, format), done)
    for path in [] if console.as_json else filter(to.held.__contains__, files):
        heading = click.format_filename(path, shorten=format == "json") if len(files) > 1 else None
        _print_palette(to.held[path], format, heading)


def _print_palette(content: bytes, format: str, heading: str | None) -> None:
    """With several inputs, the `heading` tells whose palette it is."""
    if format == "text":
        click.echo((f"{heading}:\n" if heading else "") + _with_swatches(content), nl=False)
    elif format == "json" and heading:
        click.echo(json.dumps({"input": heading, **json.loads(content)}))
    else:
        click.echo(content, nl=False)


def _check_stdout(console: Console, out: Path | None, format: str) -> None:
    if out == _STANDARD and console.as_json:
        raise OptionError("--json and the result cannot both go to stdout: name a file with -o")
    if out == _STANDARD and format == "png" and sys.stdout.isatty():
        raise OptionError("a PNG would go to the terminal: redirect it, or name a file with -o")


def _files(paths: Sequence[Path], out: Path) -> list[Path]:
    from fcmseg.batch.naming import find_inputs

    return find_inputs(paths, out)


def _tasks(files: list[Path], out: Path, suffix: str, tag: str = "") -> list["ColorTask"]:
    """Where OUT is a folder, a file is named `<stem><tag><suffix>`."""
    from fcmseg.batch.naming import distinct_names
    from fcmseg.load.names import suffix as picture_suffix

    is_file = out.suffix.lower() in _SUFFIXES.values() or picture_suffix(out)
    if out != _STANDARD and (out.is_dir() or not is_file):
        names = distinct_names([Path("stdin") if file == _STANDARD else file for file in files])
        return _read_ahead(files, [out / f"{name}{tag}{suffix}" for name in names])
    if len(files) > 1:
        raise OptionError(f"-o {out} takes one input, not {len(files)}: name a folder")
    if out != _STANDARD and out.suffix.lower() != suffix:
        raise OptionError(f"the result is a {suffix} file, and cannot be called {out}")
    return _read_ahead(files, [None if out == _STANDARD else out])


def _read_ahead(files: list[Path], targets: Sequence[Path | None]) -> list["ColorTask"]:
    """Make the tasks, and decode the first input while the caller imports numba."""
    from fcmseg.base.image import Image
    from fcmseg.base.parallel import in_background
    from fcmseg.load import load_image

    piped = sys.stdin.buffer.read() if _STANDARD in files else b""

    def read(file: Path) -> Image:
        if file != _STANDARD and file.is_dir():
            raise InputError("this folder holds no picture")
        return load_image(piped if file == _STANDARD else file)

    def size(file: Path) -> int:
        return len(piped) if file == _STANDARD else file.stat().st_size

    readers: list[Callable[[], Image]] = [partial(read, file) for file in files]
    readers[0] = in_background(readers[0]).result

    from fcmseg.batch.quantizing import ColorTask

    return [
        ColorTask(file, reader, partial(size, file), target)
        for file, reader, target in zip(files, readers, targets, strict=True)
    ]


def _report(outcome: "Outcome") -> str:
    summary = outcome.summary
    error = "exact" if summary["psnr"] is None else f"PSNR {summary['psnr']:.2f} dB"
    return (
        f"{outcome.path} -> {outcome.output or 'stdout'}: {summary['c']} "
        f"color{'s' * (summary['c'] > 1)}, {error}, quality {summary['quality']}, "
        f"{summary['bytes']:,} bytes (was {summary['input_bytes']:,})"
    )


def _with_swatches(text: bytes) -> str:
    """End each line with a patch of its color, on a terminal."""
    if not sys.stdout.isatty():
        return text.decode()
    lines = []
    for line in text.decode().splitlines():
        red, green, blue = bytes.fromhex(line[1:7])
        lines.append(f"{line}  {click.style('      ', bg=(red, green, blue))}\n")
    return "".join(lines)
