"""`fcmseg pngquant`: pngquant's arguments, file names and exit codes, for scripts that call it."""

import getopt
import io
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fcmseg.base.errors import FcmsegError, InputError, OptionError
from fcmseg.base.settings.flags import with_flags
from fcmseg.base.version import __version__
from fcmseg.cli.palettes import quality_range
from fcmseg.cli.palettes_files import STANDARD, write_stdout

if TYPE_CHECKING:
    from fcmseg.batch.runner import Outcome
    from fcmseg.palette.plan import PalettePlan

NO_INPUT, UNREADABLE, WRONG_ARGUMENT, EXISTS, UNWRITABLE = 1, 2, 4, 15, 16
NOT_A_PNG, TOO_LARGE, TOO_POOR = 25, 98, 99

_SHORT = {"f": "force", "v": "verbose", "q": "quiet", "V": "version", "h": "help"}
_SHORT |= {"o:": "output", "s:": "speed", "Q:": "quality"}
_LONG = "force no-force verbose quiet version help nofs ordered skip-if-larger strip iebug"
_LONG += " output= ext= speed= quality= floyd= posterize= map="
_SAME_AS = {"nofs": ("floyd", "0"), "ordered": ("floyd", "0")}
_SAME_AS |= {"no-force": ("force", "off"), "quiet": ("verbose", "off")}
# pngquant 1's spellings, which pngquant still takes, and the option whose value may be left out.
_ONE_DASH = "nofs ordered force verbose quiet help version ext speed"
_ALIASES = {f"-{name}": f"--{name}" for name in _ONE_DASH.split()}
_ALIASES |= {"-nofloyd": "--nofs", "-noforce": "--no-force"}
_ALIASES |= {"-noverbose": "--quiet", "-noquiet": "--verbose"}
_ALIASES |= dict.fromkeys(("-fs", "-floyd", "--floyd"), "--floyd=1")
# Callers such as OCRmyPDF and image_optim take the first number for pngquant's version.
_VERSION = f"2.17.0 (fcmseg {__version__})"
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"pHYs")
_FASTEST = 11


class _Refusal(FcmsegError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class _WithRawArguments(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args


@dataclass(frozen=True)
class _Task:
    """`path` is - for stdin, and `target` None for stdout."""

    path: Path
    target: Path | None


@click.command(
    cls=_WithRawArguments,
    short_help="Stand in for the pngquant command.",
    options_metavar="[OPTIONS] [COLORS] [--] FILE...",
    add_help_option=False,
)
@click.pass_context
def pngquant(ctx: click.Context) -> None:
    """Reduce PNG files as pngquant does, to <name>-fs8.png, or -or8.png without dithering.

    \b
      -f, --force            Replace existing files.
      -o, --output FILE      Where the one result goes. - is stdout, and as FILE stdin.
      --ext ENDING           In place of -fs8.png. .png with --force replaces the input.
      -Q, --quality MIN-MAX  Use few colors that reach MAX. Below MIN, exit 99.
      --skip-if-larger       Exit 98 unless the file shrinks by more than its quality does.
      --nofs, --floyd[=N]    No dithering, or this much from 0 to 1. [default: 1]
      -s, --speed N          From 1 to 11. Only 11 changes anything: no dithering.
      --posterize N          Leave the palette's N lowest bits unused, from 0 to 4.
      --map FILE             Use this picture's colors.
      --strip                Leave out text and resolution.
      -v, --verbose          Say what became of each file.
    """
    try:
        options, words = _parse(ctx.args)
        if "help" in options or "version" in options:
            click.echo(ctx.get_help() if "help" in options else _VERSION)
            return
        if not words:
            raise _Refusal(NO_INPUT, f"no input files\n{ctx.get_help()}")
        raise SystemExit(_run(options, words))
    except (FcmsegError, getopt.GetoptError, OSError) as error:
        click.echo(f"error: {with_flags(str(error))}", err=True)
        raise SystemExit(getattr(error, "code", WRONG_ARGUMENT)) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _parse(args: list[str]) -> tuple[dict[str, str], list[str]]:
    """The options by their long names, of which the last counts, and the other words."""
    end = args.index("--") if "--" in args else len(args)
    spelled = [_ALIASES.get(word, word) for word in args[:end]]
    flags, words = getopt.gnu_getopt(spelled + args[end:], "".join(_SHORT), _LONG.split())
    long_names = {f"-{letter[0]}": name for letter, name in _SHORT.items()}
    named = [(long_names.get(flag, flag[2:]), value) for flag, value in flags]
    if [name for name, _ in named].count("output") > 1:
        raise OptionError("--output may be given only once")
    options = dict(_SAME_AS.get(name, (name, value)) for name, value in named)
    switched_off = {name for name in ("force", "verbose") if options.get(name) == "off"}
    return {name: value for name, value in options.items() if name not in switched_off}, words


def _run(options: dict[str, str], words: list[str]) -> int:
    """Returns the code of the last file that failed."""
    from fcmseg.batch.runner import run

    plan = _plan(options, int(words.pop(0)) if words[0].isdecimal() else 256)
    tasks = _tasks(options, words or ["-"], dithered=bool(plan.dither))
    codes: dict[Path, int] = {}

    def job(task: _Task) -> "Outcome":
        try:
            return _convert(task, plan, options)
        except _Refusal as refusal:
            codes[task.path] = refusal.code
            raise

    def report(outcome: "Outcome") -> None:
        if outcome.status == "failed":
            codes.setdefault(outcome.path, NOT_A_PNG)
        # Like pngquant, keep quiet about a file that was only skipped.
        is_error = codes.get(outcome.path) not in (None, TOO_LARGE, TOO_POOR)
        if is_error or "verbose" in options:
            click.echo("error: " * is_error + with_flags(outcome.message), err=True)

    run(tasks, job, report)
    return next((codes[task.path] for task in tasks[::-1] if task.path in codes), 0)


def _plan(options: dict[str, str], colors: int) -> "PalettePlan":
    from fcmseg.palette.plan import plan_palette

    def number(name: str, kind: type, default: int, least: int, most: int) -> Any:
        try:
            if least <= (value := kind(options.get(name, default))) <= most:
                return value
        except ValueError:
            pass
        raise OptionError(f"--{name} takes a number from {least} to {most}, not {options[name]!r}")

    dither = number("floyd", float, 1, 0, 1) * (number("speed", int, 4, 1, _FASTEST) < _FASTEST)
    quality = quality_range(options.get("quality", "0-100"))
    plan = plan_palette(
        colors, "balanced", (), 0, dither=dither, quality=quality, palette=options.get("map")
    )
    return replace(plan, dropped_bits=number("posterize", int, 0, 0, 4))


def _tasks(options: dict[str, str], words: list[str], dithered: bool) -> list[_Task]:
    output = options.get("output")
    if output is not None and ("ext" in options or len(words) > 1):
        raise OptionError("--output takes one input, and no --ext")
    ending = options.get("ext", "-fs8.png" if dithered else "-or8.png")

    def task(word: str) -> _Task:
        # Only a lone - is stdin, and `Path` would shorten ./- to that.
        is_piped = words == ["-"]
        path = Path(word).absolute() if Path(word) == STANDARD and not is_piped else Path(word)
        if output == "-" or (is_piped and output is None):
            return _Task(path, None)
        return _Task(path, Path(output or re.sub(r"\.(png|PNG)\Z", "", word) + ending))

    return [task(word) for word in dict.fromkeys(words)]


def _convert(task: _Task, plan: "PalettePlan", options: dict[str, str]) -> "Outcome":
    from fcmseg.batch.runner import Outcome

    if task.target and "force" not in options and task.target.exists():
        raise _Refusal(EXISTS, f"{task.target} exists: use --force to replace it")
    try:
        original = sys.stdin.buffer.read() if task.path == STANDARD else task.path.read_bytes()
    except OSError as error:
        code = NOT_A_PNG if task.path.is_dir() else UNREADABLE
        raise _Refusal(code, str(error.strerror).lower()) from error
    try:
        png, summary = _reduce(original, plan, options)
    except _Refusal:
        if task.target is None:  # A pipeline goes on with the picture as it was.
            _write(None, original)
        raise
    _write(task.target, png)
    return Outcome(
        task.path, "done", message=f"{task.path} -> {task.target or 'stdout'}: {summary}"
    )


def _reduce(original: bytes, plan: "PalettePlan", options: dict[str, str]) -> tuple[bytes, str]:
    from fcmseg.batch.quantizing import reduce_to_file
    from fcmseg.load import load_image
    from fcmseg.load.pictures.animation import open_animation
    from fcmseg.load.pictures.frames import PNG_SIGNATURE, png_chunks
    from fcmseg.palette.quality import QualityError
    from fcmseg.write.png import with_chunks

    if not original.startswith(PNG_SIGNATURE):
        raise InputError("this is not a PNG; `fcmseg quantize` reads other formats")
    try:
        source = open_animation(original) or load_image(original, as_shown=True)
        result, png = reduce_to_file(source, plan, "png")
    except QualityError as error:
        raise _Refusal(TOO_POOR, str(error)) from error
    if "strip" not in options:
        chunks = png_chunks(io.BytesIO(original))
        png = with_chunks(png, (chunk for chunk in chunks if chunk[0] in _METADATA))
    worthwhile = (len(original) - 1) * max((result.quality / 100) ** 1.5, 0.5)
    summary = f"{len(result.palette)} colors, quality {result.quality}, {len(png):,} bytes"
    if "skip-if-larger" in options and len(png) > worthwhile:
        raise _Refusal(TOO_LARGE, f"{summary} would save too little of {len(original):,}")
    return png, summary


def _write(target: Path | None, png: bytes) -> None:
    from fcmseg.write.staging import write_file

    try:
        if target is None:
            write_stdout(png)
        elif not target.parent.is_dir():
            raise NotADirectoryError(f"there is no folder {target.parent}")
        elif target.exists() and not target.is_file():
            target.write_bytes(png)  # A pipe or a device must not be replaced by a file.
        else:
            write_file(target.resolve(), png, overwrite=True)
    except OSError as error:
        raise _Refusal(UNWRITABLE, str(error)) from error
