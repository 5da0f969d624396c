"""`fcmseg bids`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from fcmseg.base.errors import InputError, OutputError
from fcmseg.base.settings.presets import PRESETS
from fcmseg.cli.common import (
    PATH,
    PIPELINE,
    WithSwitches,
    overwrite_option,
    warm_up,
    working_command,
)
from fcmseg.cli.console import Console
from fcmseg.cli.report import show_study
from fcmseg.cli.segment import parcellation_option, run_tasks, scheduler_option
from fcmseg.cli.shaping import options_from, shaping_options

_LABEL_OPTIONS = ("--participant-label", "--participant_label")
_LEVELS = ("participant", "group")


class _WithLabels(WithSwitches):
    """--participant-label takes all the words that follow it, as in every BIDS App."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        listing = False
        for word in args:
            listing = listing and not word.startswith("-") and word not in _LEVELS
            is_further = listing and spread[-1] not in _LABEL_OPTIONS
            spread += [_LABEL_OPTIONS[0], word] if is_further else [word]
            listing = listing or word.partition("=")[0] in _LABEL_OPTIONS
        return super().parse_args(ctx, spread)


@click.command(cls=_WithLabels, short_help="Segment a BIDS dataset's scans, as a BIDS App.")
@click.argument("dataset", metavar="BIDS_DIR", type=PATH)
@click.argument("out", metavar="OUT_DIR", type=PATH)
@click.argument("level", type=click.Choice(_LEVELS))
@click.option(
    *_LABEL_OPTIONS, "labels", metavar="LABEL...", multiple=True, help="Only these participants."
)
@click.option("--masks", type=PATH, metavar="DIR", help="A dataset with brain and lesion masks.")
@click.option("--no-channels", is_flag=True, help="Leave out a visit's further contrasts.")
@click.option("--save", metavar="A,B,...", help="Further maps: mni, parcels, thickness, check.")
@parcellation_option
@shaping_options(PRESETS["brain"].accepts - {"c", "preset"})
@scheduler_option
@overwrite_option
@working_command
def bids(
    console: Console,
    dataset: Path,
    out: Path,
    level: str,
    labels: tuple[str, ...],
    masks: Path | None,
    no_channels: bool,
    save: str | None,
    parcellation: Path | None,
    scheduler: str | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Write each scan's maps (participant), and the table and report of all (group)."""
    options = options_from({**given, "preset": "brain"})
    if level == "participant":
        warm_up(*PIPELINE)

    from fcmseg.batch.bids.dataset import check_destination, describe_dataset
    from fcmseg.batch.bids.derivatives import BidsJob, bids_tasks, maps_for
    from fcmseg.batch.bids.scans import find_scans, participant, participants
    from fcmseg.batch.report.entries import result_name
    from fcmseg.batch.report.study import record_failures

    wanted = {label.removeprefix("sub-") for label in labels}
    scans = find_scans(dataset, wanted, channels=not no_channels)
    check_destination(dataset, out)
    present = {participant(dataset, scan.path) for scan in scans}
    for label in sorted((wanted or participants(dataset)) - present):
        lack = f"{dataset / f'sub-{label}'}: there is no T1w, T2w, FLAIR or PDw scan"
        if wanted:
            console.fail(f"{lack}; check the label")
        else:
            console.say(f"note: {lack}")
    tasks = bids_tasks(dataset, scans, out, parcellation)
    expected = {result_name(out, task.summary_path): task.path.name for task in tasks}
    study = partial(show_study, console, out, deep=True, expected=expected, is_complete=not wanted)
    if level == "group":
        if not any(task.summary_path.exists() for task in tasks):
            raise InputError(f"{out} holds no results yet: run the participant level first")
        study(as_json=console.as_json, overwrite=overwrite)
    elif tasks:
        if masks and not masks.is_dir():
            raise InputError(f"{masks}: there is no such folder; check --masks")
        job = BidsJob(options, maps_for(options, save), overwrite, (), dataset=dataset, masks=masks)
        describe_dataset(out)
        record_failures(out, run_tasks(console, tasks, job, scheduler), dataset, masks or dataset)
        if not wanted:  # A job for some participants leaves the whole to the group level.
            try:
                study(overwrite=overwrite)
            except OutputError as error:
                console.say(f"note: the table or report is not up to date: {error}")
