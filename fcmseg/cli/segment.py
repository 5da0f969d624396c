"""`fcmseg segment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fcmseg.cli.common import (
    DEFAULT_OUT,
    PATH,
    overwrite_option,
    seed_option,
    warm_up,
    working_command,
)
from fcmseg.cli.console import Console
from fcmseg.errors import OptionError
from fcmseg.options import CONTRASTS, MAPS, METHODS, PRESETS, SPACES, Options, parse_maps

if TYPE_CHECKING:
    from fcmseg.batch.runner import Outcome

_SWITCHES = ("--smooth", "--bias")


class _WithSwitches(click.Command):
    """--smooth and --bias take a number if one follows, and never swallow an input's name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        following = [*args[1:], ""]
        args = [
            f"{word}=on" if word in _SWITCHES and not _is_number(after) else word
            for word, after in zip(args, following, strict=False)
        ]
        return super().parse_args(ctx, args)


def _is_number(word: str) -> bool:
    return word.lstrip("-").replace(".", "", 1).isdigit()


def _on_or_number(word: str) -> bool | float:
    return word == "on" or float(word)


def _one_of(choices: tuple[str, ...]) -> click.Choice:
    return click.Choice(choices, case_sensitive=False)


@click.command(cls=_WithSwitches, short_help="Segment images (the default command).")
@click.argument("paths", metavar="INPUT...", nargs=-1, required=True, type=PATH)
@click.option("--c", "-c", metavar="N|auto|LO-HI", help="Classes. [default: 5 for photos, else 3]")
@click.option("--m", type=float, metavar="M", help="Fuzziness; 1 is k-means. [default: 2]")
@click.option("--method", type=_one_of(METHODS), help="[default: fcm]")
@click.option("--preset", type=_one_of(PRESETS), help="[default: by the kind of input]")
@click.option("--space", type=_one_of(SPACES), help="Color space. [default: lab for photos]")
@click.option("--smooth", type=_on_or_number, metavar="[S]", help="Suppress noise; S=1 is usual.")
@click.option("--bias", type=_on_or_number, metavar="[MM]", help="Even out shading of this scale.")
@click.option("--no-smooth", is_flag=True, help="Under the brain preset, leave the noise.")
@click.option("--no-bias", is_flag=True, help="Under the brain preset, leave the bias field.")
@click.option("--contrast", type=_one_of(CONTRASTS), help="A brain scan's. [default: detected]")
@click.option("--mask", type=PATH, metavar="FILE", help="Segment only where this is set.")
@click.option("--exclude", type=PATH, metavar="FILE", help="Leave out where this is set.")
@click.option(
    "--channel",
    "channels",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="A further co-registered scan.",
)
@click.option("--channel-axis", type=int, metavar="N", help="The input's axis that holds channels.")
@click.option("--priors", type=PATH, metavar="FILE", multiple=True, help="Prior maps: CSF, GM, WM.")
@click.option("--model", type=PATH, metavar="SUMMARY", help="Apply a summary.json's model.")
@click.option(
    "--margin",
    type=float,
    default=0.2,
    help="Soft values this close are between classes. [default: 0.2]",
)
@click.option("--save", metavar="A,B,...", help=f"Among default, all, {', '.join(MAPS)}.")
@click.option(
    "--out", "-o", type=PATH, default=DEFAULT_OUT, metavar="DIR", help="[default: fcmseg-out]"
)
@click.option("--name", help="The result's folder within OUT. [default: the input's stem]")
@overwrite_option
@seed_option
@working_command
def segment(
    console: Console,
    paths: tuple[Path, ...],
    out: Path,
    name: str | None,
    save: str | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Segment pictures, scans, arrays, or folders of them, each into OUT/<stem>/."""
    for switch in ("smooth", "bias"):
        if given.pop(f"no_{switch}"):
            if given[switch] is not None:
                raise OptionError(f"--{switch} and --no-{switch} contradict each other")
            given[switch] = False
    beside = {key: given.pop(key) for key in ("channels", "mask", "exclude", "priors", "model")}
    options, maps = Options(**given), parse_maps(save)
    if name is not None and (name != Path(name).name or not name.strip(". ")):
        raise OptionError(f"--name must be a plain folder name, not {name!r}; -o says where")
    warm_up(console, "fcmseg.api")

    from fcmseg.batch.naming import distinct_names, find_inputs
    from fcmseg.batch.segmenting import SegmentJob, SegmentTask
    from fcmseg.sources import Sources
    from fcmseg.write.staging import Inputs

    files = find_inputs(paths, out)
    if len(files) > 1 and (name or beside["channels"]):
        raise OptionError(f"--name and --channel go with one input, not {len(files)}")
    tasks = [
        SegmentTask(Sources(file, **beside), out / folder)
        for file, folder in zip(files, [name] if name else distinct_names(files), strict=True)
    ]
    inputs = Inputs(path for task in tasks for path in task.sources.paths())
    job = SegmentJob(options, maps, overwrite, inputs)
    console.run(tasks, job, lambda outcome: outcome.summary and console.show(_table(outcome)))


def _table(outcome: "Outcome") -> str:
    from fcmseg.summary import class_size

    summary = outcome.summary
    width = max(len(record["name"]) for record in summary["classes"])
    lines = [f"{outcome.path} -> {outcome.output}/"]
    for record in summary["classes"]:
        if color := record.get("color"):
            red, green, blue = bytes.fromhex(color[1:])
            color = f"{click.style('    ', bg=(red, green, blue))} {color}  "
        center = " ".join(f"{value:.5g}" for value in record["center"][:4])
        is_photo = summary["parameters"]["preset"] == "photo"
        lines.append(
            f"  {record['name']:>{width}}  {color or ''}{record['share']:6.1%}"
            f"  {class_size(summary, record):>12}  {'' if is_photo else 'center ' + center}".rstrip()
        )
    return "\n".join([*lines, f"  between classes: {summary['between_share']:.1%}"])
