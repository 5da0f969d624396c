"""`fcmseg report`."""

from pathlib import Path
from typing import Any

import click

from fcmseg.base.errors import InputError
from fcmseg.cli.common import PATH, working_command
from fcmseg.cli.console import Console


@click.command(short_help="Build the table and the report of a folder of results.")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--overwrite", is_flag=True, help="Replace a table or report that was edited.")
@working_command
def report(console: Console, folder: Path, overwrite: bool) -> None:
    """Write DIR/results.tsv and DIR/report.html from all results in DIR, whoever made them."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder; name the one that was given as -o")
    show_study(console, folder, deep=True, overwrite=overwrite, as_json=console.as_json)


def show_study(console: Console, out: Path, *, as_json: bool = False, **how: Any) -> None:
    """Write the table and the report, and say where they are."""
    import json

    from fcmseg.batch.naming import REPORT_NAME, TABLE_NAME
    from fcmseg.batch.report.study import publish

    tally = publish(out, **how)
    if as_json:
        click.echo(json.dumps({**vars(tally), "table": TABLE_NAME, "report": REPORT_NAME}))
    console.show(
        f"{tally.results} result{'s' * (tally.results != 1)}, {tally.unusual} unusual, "
        f"{tally.failed} failed: {out / TABLE_NAME}, {out / REPORT_NAME}"
    )
