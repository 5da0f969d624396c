"""`fcmseg cluster`."""

import csv
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fcmseg.base.errors import InputError, OptionError
from fcmseg.base.settings.options import Options
from fcmseg.cli.common import DEFAULT_OUT, PATH, overwrite_option, warm_up, working_command
from fcmseg.cli.console import Console
from fcmseg.cli.segment import class_table
from fcmseg.cli.shaping import shaping_options

if TYPE_CHECKING:
    from fcmseg.batch.runner import Outcome
    from fcmseg.table.job import TableJob


@click.command(short_help="Cluster the rows of a table.")
@click.argument("path", metavar="TABLE", type=PATH)
@click.option("--columns", metavar="A,B,3-5", help="By name or number. [default: measurements]")
@click.option(
    "--standardize/--no-standardize",
    default=None,
    help="Give every column the same spread. [default: on, but for .npy]",
)
@click.option("--c", "-c", metavar="N|auto|LO-HI", help="Classes. [default: auto]")
@shaping_options({"m", "method", "margin", "seed"})
@click.option("--model", type=PATH, metavar="SUMMARY", help="Apply a summary.json's model.")
@click.option("--header/--no-header", default=None, help="Whether the first row holds names.")
@click.option("--decimal", type=click.Choice([".", ","]), help="[default: as the numbers show]")
@click.option(
    "--out", "-o", type=PATH, default=DEFAULT_OUT, metavar="DIR", help="[default: fcmseg-out]"
)
@click.option("--name", help="The result's folder within OUT. [default: the table's stem]")
@overwrite_option
@working_command
def cluster(
    console: Console,
    path: Path,
    columns: str | None,
    model: Path | None,
    header: bool | None,
    decimal: str | None,
    out: Path,
    name: str | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Cluster the rows of a CSV, TSV, Excel, Parquet or .npy table into OUT/<stem>/.

    memberships.tsv repeats the table, with each row's label and memberships.
    """
    from fcmseg.base.parallel import thread_count
    from fcmseg.batch.naming import distinct_names, name_fault

    # Polars reads these on import. Its allocator would keep freed memory for longer than this runs.
    os.environ.setdefault("POLARS_MAX_THREADS", str(thread_count()))
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0"
    warm_up("fcmseg.engine.selection.cluster_count")
    from fcmseg.load.tables import DECOMPRESS
    from fcmseg.table.job import TableJob

    if name is not None and (fault := name_fault(name)):
        raise OptionError(f"--name: {fault}; -o says where results go")
    wanted = None if columns is None else [word.strip() for word in next(csv.reader([columns]))]
    is_compressed = path.suffix.lower() in DECOMPRESS
    folder = out / (name or distinct_names([path.with_suffix("") if is_compressed else path])[0])
    job = TableJob(path, folder, Options(**given), wanted, header, decimal, model, overwrite)

    def show(outcome: "Outcome") -> None:
        if outcome.status != "failed":
            console.show(class_table(outcome))

    console.run([job], _run, show)


def _run(job: "TableJob") -> "Outcome":
    from fcmseg.batch.naming import is_stream
    from fcmseg.batch.runner import Outcome

    if is_stream(job.path):
        raise InputError("this is a pipe or a device; save it as a file first")
    summary, was_there = job.run()
    if was_there:
        return Outcome(job.path, "skipped", job.folder, summary, "already done")
    return Outcome(job.path, "done", job.folder, summary)
