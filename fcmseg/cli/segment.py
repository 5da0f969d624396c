"""`fcmseg segment`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fcmseg.base.errors import OptionError
from fcmseg.base.settings.presets import PRESETS
from fcmseg.cli.common import (
    DEFAULT_OUT,
    PATH,
    PIPELINE,
    WithSwitches,
    overwrite_option,
    warm_up,
    working_command,
)
from fcmseg.cli.console import Console
from fcmseg.cli.report import update_study
from fcmseg.cli.shaping import options_from, shaping_options
from fcmseg.results.catalog import CHOICES, parse_maps

if TYPE_CHECKING:
    from fcmseg.batch.manifest import Named
    from fcmseg.batch.runner import Outcome, Runner
    from fcmseg.batch.segmenting import SegmentJob, SegmentTask
    from fcmseg.segmentation.sources import Sources

_SHOWN = 4  # Values of a center.

parcellation_option = click.option(
    "--parcellation",
    type=PATH,
    metavar="FILE",
    help="An atlas in MNI152NLin2009cAsym, whose regions are measured in a brain.",
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on a dask.distributed cluster that sees these files.",
)


def _sizes(given: str) -> float | tuple[float, ...]:
    sizes = tuple(map(float, given.split(",")))
    return sizes if len(sizes) > 1 else sizes[0]


@click.command(cls=WithSwitches, short_help="Segment images (the default command).")
@click.argument("paths", metavar="INPUT...", nargs=-1, type=PATH)
@shaping_options()
@click.option(
    "--mask", type=PATH, metavar="FILE", help="Segment only where this image is white or positive."
)
@click.option(
    "--exclude", type=PATH, metavar="FILE", help="Leave out where this image is white or positive."
)
@click.option(
    "--channel",
    "channels",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="A further scan of the same subject. May be repeated.",
)
@click.option(
    "--priors",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="Prior maps of CSF, GM and WM, in that order.",
)
@click.option(
    "--spacing",
    type=_sizes,
    metavar="S[,S...]",
    help="A pixel's size, or one for each axis, in the file's unit or else in mm.",
)
@parcellation_option
@click.option("--strokes", type=PATH, metavar="FILE", help="Strokes that mark your own classes.")
@click.option("--model", type=PATH, metavar="SUMMARY", help="Use the classes of an earlier result.")
@click.option(
    "--save", metavar="A,B,...", help=f"Which maps to write: default, all, {', '.join(CHOICES)}."
)
@click.option(
    "--out",
    "-o",
    type=PATH,
    default=DEFAULT_OUT,
    metavar="DIR",
    help="Where results go. [default: fcmseg-out]",
)
@click.option("--name", help="The result's folder within OUT. [default: the input's stem]")
@click.option(
    "--inputs",
    "listing",
    type=PATH,
    metavar="TABLE",
    help="A table that lists the inputs, with any masks or strokes.",
)
@click.option("--shared", is_flag=True, help="Fit one model to all inputs.")
@scheduler_option
@overwrite_option
@working_command
def segment(
    console: Console,
    paths: tuple[Path, ...],
    out: Path,
    name: str | None,
    listing: Path | None,
    shared: bool,
    scheduler: str | None,
    save: str | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Segment pictures, scans, arrays, DICOM, or folders of them, each into OUT/<stem>/.

    Several inputs also give OUT/results.tsv and OUT/report.html.
    """
    files = "channels", "mask", "exclude", "priors", "parcellation", "strokes", "model"
    beside = {key: given.pop(key) for key in (*files, "spacing")}
    options, maps = options_from(given), parse_maps(save)
    if not (paths or listing):
        raise OptionError("name an INPUT, or a table of them with --inputs")
    if shared and beside["model"]:
        raise OptionError("--shared fits a model and --model gives one: choose either")
    warm_up(*PIPELINE)

    from fcmseg.batch.manifest import manifest_for
    from fcmseg.batch.segmenting import SegmentJob
    from fcmseg.write.staging import Inputs

    named = _named_inputs(paths, listing, out, name, beside)
    with manifest_for(named, out, paths, listing) as manifest:
        tasks = manifest.tasks
        read = [path for task in tasks for path in task.sources.paths()]
        inputs = Inputs([*read, listing] if listing else read)
        job = SegmentJob(options, maps, overwrite, inputs)
        if len(tasks) > 1 and beside["model"]:
            from fcmseg.segmentation.sources import load_model

            load_model(beside["model"])  # A damaged one is reported once, not for each input.
        # Strokes in a table train one model, which the rows without strokes get too.
        has_own_strokes = any(task.sources.strokes != beside["strokes"] for task in tasks)
        if len(tasks) > 1 and (shared or (has_own_strokes and not beside["model"])):
            from fcmseg.batch.shared import fit_shared

            model = fit_shared(tasks, options, runner_for(scheduler), console.say)
            job = replace(job, shared=model)
        messages = run_tasks(console, tasks, job, scheduler, anonymous=bool(manifest.private))
        update_study(console, out, manifest, messages, overwrite, inputs)


def _named_inputs(
    paths: Sequence[Path], listing: Path | None, out: Path, name: str | None, beside: dict[str, Any]
) -> list["Named"]:
    """`beside` holds what the options give to every input, where its row has none of its own."""
    from fcmseg.batch.naming import absolute, find_inputs, name_fault
    from fcmseg.load.dicom import as_series, with_series
    from fcmseg.segmentation.sources import Sources
    from fcmseg.write.staging import Inputs

    if name is not None and (fault := name_fault(name)):
        raise OptionError(f"--name: {fault}; -o says where results go")
    beside["channels"] = tuple(map(as_series, beside["channels"]))
    helpers = Inputs(Sources(None, **beside).paths())  # A mask may lie among the images.
    files = [file for file in find_inputs(paths, out) if file not in helpers or file in paths]
    channels = {absolute(channel) for channel in beside["channels"]}
    files = [file for file in with_series(files, paths) if absolute(file) not in channels]
    named = [(name, Sources(file, **beside)) for file in files or paths]
    if listing:
        from fcmseg.batch.listing import read_listing

        for row in read_listing(listing):
            own = {**vars(row), "channels": row.scans[1:]}
            merged: dict[str, Any] = {key: own.get(key) or value for key, value in beside.items()}
            named.append((name or row.name, Sources(row.scans[0], **merged)))
    if len(named) > 1 and (name or beside["channels"]):
        raise OptionError(f"--name and --channel go with one input, not {len(named)}: use --inputs")
    return [one for name, sources in named for one in _by_position(name, sources)]


def _by_position(name: str | None, sources: "Sources") -> Iterator["Named"]:
    """An input for each position of an OME-TIFF. Masks and channels with as many go along."""
    from fcmseg.load.tiff.series import positions_in

    positions = positions_in(sources.image)
    if not positions:
        yield name, sources

    def matching(path: Path | None, index: int) -> Path | None:
        own = positions_in(path) if path else []
        return own[index] if len(own) == len(positions) else path

    for index, path in enumerate(positions):
        own = replace(
            sources,
            image=path,
            channels=tuple(matching(channel, index) for channel in sources.channels),
            mask=matching(sources.mask, index),
            exclude=matching(sources.exclude, index),
        )
        yield name and f"{name}_{path.name}", own


def runner_for(scheduler: str | None) -> "Runner":
    from fcmseg.batch.runner import run, run_on_cluster

    return partial(run_on_cluster, scheduler) if scheduler else run


def run_tasks(
    console: Console,
    tasks: Sequence["SegmentTask"],
    job: "SegmentJob",
    scheduler: str | None,
    *,
    anonymous: bool = False,
) -> dict["SegmentTask", str]:
    """Segment and show each. Returns why each task failed, or "" where it did not.

    Where results are `anonymous`, only the terminal says which is whose, so it does every time.
    """
    messages = dict.fromkeys(tasks, "")

    def done(outcome: "Outcome") -> None:
        failed = outcome.status == "failed"
        if failed:
            messages[outcome.task] = outcome.message
        if failed and len(tasks) == 1:
            return
        if anonymous and (failed or console.as_json):
            console.say(f"{outcome.path} -> {outcome.task.folder if failed else outcome.output}/")
        elif outcome.status == "done" or len(tasks) == 1:
            console.show(class_table(outcome))
        elif anonymous:
            console.show(f"{outcome.path} -> {outcome.output}/")

    console.run(tasks, job, done, runner_for(scheduler))
    return messages


def class_table(outcome: "Outcome") -> str:
    from fcmseg.base.summary import class_sizes

    summary = outcome.summary
    width = max(len(record["name"]) for record in summary["classes"])
    lines = [f"{outcome.path} -> {outcome.output}/"]
    for record, (share, size) in zip(summary["classes"], class_sizes(summary), strict=True):
        if color := record.get("color"):
            red, green, blue = bytes.fromhex(color[1:])
            color = f"{click.style('    ', bg=(red, green, blue))} {color}  "
        line = f"  {record['name']:>{width}}  {color or ''}{share:6.1%}"
        if size:
            line += f"  {size:>12}"
        if PRESETS[summary["parameters"]["preset"]].space == "values" or not color:
            line += "  center " + " ".join(f"{value:.5g}" for value in record["center"][:_SHOWN])
            if (more := len(record["center"]) - _SHOWN) > 0:
                line += f" and {more} more"
        lines.append(line)
    lines.append(f"  between classes: {summary['between_share']:.1%}")
    if objects := summary.get("objects"):
        line = f"  objects of class {objects['name']}: {objects['count']:,}"
        if "signal" in objects:
            unit = {"pixel": "pixels", "n/a": "units"}.get(objects["unit"], objects["unit"])
            line += f", about {objects['diameter']:.3g} {unit} wide"
            line += f", by the signal {objects['signal']}"
        lines.append(line)
    return "\n".join(lines)
