"""The command with `--c 256` on a grainy 20 MP mosaic of photos, which writes 256 soft maps.

With `FCMSEG_RELEASED` set to a checkout of 0.2.0, that release is timed as well.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Cost, Row, duration, floor_row
from benchmarks.scale.size_inputs import picture
from benchmarks.scale.startup import HERE, cost

TITLE = "Many classes"


def measure(bench: Bench) -> Iterator[Row]:
    def warm(checkout: Path | str) -> Cost:
        cost(bench, checkout, [picture(bench, (1536, 2304)), "--c", 256], cold=True)  # Compiles.
        job = [picture(bench, (3872, 5160)), "--c", 256]
        runs = [cost(bench, checkout, job, cold=False) for _ in range(3)]
        return min(runs, key=lambda run: run.seconds)

    ours = warm(HERE)
    yield Row("20 MP, 256 classes", duration(ours.seconds), "", f"{ours.megabytes:.0f} MB")
    if released := os.environ.get("FCMSEG_RELEASED"):
        yield floor_row("The same", ours.seconds, "0.2.0", warm(released).seconds, 1 / 3)
