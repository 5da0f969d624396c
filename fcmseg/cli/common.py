"""The options that the subcommands share, and the setting in which they work."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fcmseg.cli.console import Console
from fcmseg.errors import FcmsegError, OptionError
from fcmseg.options import parse_bytes

Command = Callable[..., Any]

DEFAULT_OUT = Path("fcmseg-out")
PATH = click.Path(path_type=Path, readable=False)  # A missing input fails alone, with exit 1.

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace results that would otherwise be kept."
)
seed_option = click.option("--seed", type=int, default=0, metavar="N", help="Seeds the starts.")


def working_command(function: Command) -> Command:
    """Add --threads, --max-memory, --quiet and --json, and pass a `Console` first.

    The command ends with exit 1 if an input failed, and with exit 2 on an `OptionError`.
    """

    @click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: all cores]")
    @click.option("--max-memory", metavar="SIZE", help="Budget for working memory. [default: 1G]")
    @click.option("--quiet", "-q", is_flag=True, help="Print only errors.")
    @click.option("--json", "as_json", is_flag=True, help="Print one summary a line, as JSON.")
    @functools.wraps(function)
    def command(
        threads: int | None, max_memory: str | None, quiet: bool, as_json: bool, **arguments: Any
    ) -> None:
        from fcmseg.batch.runner import explain
        from fcmseg.parallel import limits

        console = Console(quiet, as_json)
        try:
            with limits(threads, parse_bytes(max_memory)), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: console.say(f"note: {message}")
                function(console, **arguments)
        except OptionError as error:
            raise click.UsageError(str(error)) from error
        except (FcmsegError, OSError, MemoryError) as error:
            console.fail(explain(error))
        except KeyboardInterrupt:
            console.fail("interrupted; finished results are whole, and a rerun does the rest")
            raise SystemExit(130) from None
        if console.failures:
            raise SystemExit(1)

    return command


def warm_up(console: Console, module: str) -> None:
    """Import `module` and numba on another thread, while this one reads the input."""
    import importlib

    import numpy  # noqa: F401 (both threads need it at once)

    from fcmseg.parallel import in_background

    def load() -> None:
        from fcmseg.jit import on_first_compile, start_runtime

        on_first_compile(
            lambda: console.say("compiling for this machine; later runs start at once")
        )
        importlib.import_module(module)
        start_runtime()

    in_background(load)
