"""`fcmseg segment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fcmseg.cli.common import (
    DEFAULT_OUT,
    PATH,
    overwrite_option,
    warm_up,
    working_command,
)
from fcmseg.cli.console import Console
from fcmseg.cli.shaping import WithSwitches, options_from, shaping_options
from fcmseg.errors import OptionError
from fcmseg.options import MAPS, parse_maps

if TYPE_CHECKING:
    from fcmseg.batch.runner import Outcome


@click.command(cls=WithSwitches, short_help="Segment images (the default command).")
@click.argument("paths", metavar="INPUT...", nargs=-1, required=True, type=PATH)
@shaping_options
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
@click.option("--priors", type=PATH, metavar="FILE", multiple=True, help="Prior maps: CSF, GM, WM.")
@click.option("--model", type=PATH, metavar="SUMMARY", help="Apply a summary.json's model.")
@click.option("--save", metavar="A,B,...", help=f"Among default, all, {', '.join(MAPS)}.")
@click.option(
    "--out", "-o", type=PATH, default=DEFAULT_OUT, metavar="DIR", help="[default: fcmseg-out]"
)
@click.option("--name", help="The result's folder within OUT. [default: the input's stem]")
@overwrite_option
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
    beside = {key: given.pop(key) for key in ("channels", "mask", "exclude", "priors", "model")}
    options, maps = options_from(given), parse_maps(save)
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

    def done(outcome: "Outcome") -> None:
        if outcome.summary:
            console.show(_table(outcome))

    console.run(tasks, job, done)


def _table(outcome: "Outcome") -> str:
    from fcmseg.summary import class_size

    summary = outcome.summary
    width = max(len(record["name"]) for record in summary["classes"])
    lines = [f"{outcome.path} -> {outcome.output}/"]
    for record in summary["classes"]:
        if color := record.get("color"):
            red, green, blue = bytes.fromhex(color[1:])
            color = f"{click.style('    ', bg=(red, green, blue))} {color}  "
        line = f"  {record['name']:>{width}}  {color or ''}{record['share']:6.1%}"
        if size := class_size(summary, record):
            line += f"  {size:>12}"
        if summary["parameters"]["preset"] != "photo":
            line += "  center " + " ".join(f"{value:.5g}" for value in record["center"][:4])
        lines.append(line)
    return "\n".join([*lines, f"  between classes: {summary['between_share']:.1%}"])
