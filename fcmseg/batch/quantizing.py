"""The jobs of `quantize` and `palette`: one input to one file, or to stdout."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fcmseg.base.errors import InputError
from fcmseg.base.image import Image
from fcmseg.base.parallel import blocks
from fcmseg.batch.runner import Outcome, run
from fcmseg.palette.histogram import Histogram, count_colors, merge
from fcmseg.palette.plan import PalettePlan
from fcmseg.palette.recipe import main_colors, reduce_colors
from fcmseg.palette.swatches import describe_colors, encode_swatches
from fcmseg.write.staging import write_file

_MERGED_AT_ONCE = 16


@dataclass(frozen=True)
class ColorTask:
    """`size` gives the input's bytes. `target` is None where the result goes to stdout."""

    path: Path
    read: Callable[[], Image]
    size: Callable[[], int]
    target: Path | None


@dataclass(frozen=True)
class Destination:
    """Files are written at once. What is for stdout waits in `held`, to keep the inputs' order."""

    overwrite: bool
    inputs: Container[Path]
    held: dict[Path, bytes] = field(default_factory=dict)

    def deliver(self, task: ColorTask, content: bytes, summary: dict[str, Any]) -> Outcome:
        summary = {"input": task.path.name, "file": task.target and task.target.name, **summary}
        if task.target is None:
            self.held[task.path] = content
        elif not write_file(task.target, content, overwrite=self.overwrite, inputs=self.inputs):
            return Outcome(task.path, "skipped", task.target, summary, "already done")
        return Outcome(task.path, "done", task.target, summary)


def quantize_file(
    plan: PalettePlan, to: Destination, skip_if_larger: bool, task: ColorTask
) -> Outcome:
    result = reduce_colors(task.read(), plan)
    png, size = result.to_png(), task.size()
    summary: dict[str, Any] = {
        "c": len(result.palette),
        "psnr": round(result.psnr, 3) if math.isfinite(result.psnr) else None,
        "quality": result.quality,
        "bytes": len(png),
        "input_bytes": size,
        "notes": result.notes,
    }
    if not (skip_if_larger and len(png) > size):
        return to.deliver(task, png, summary)
    reason = f"the result would be larger than the input ({len(png):,} against {size:,} bytes)"
    if task.target is None:  # A pipeline must not take no output for a picture.
        raise InputError(f"{reason}, so nothing was written")
    summary = {"input": task.path.name, "file": None, **summary}
    return Outcome(task.path, "skipped", None, summary, reason)


def export_palette(plan: PalettePlan, to: Destination, format: str, task: ColorTask) -> Outcome:
    image = task.read()
    colors, shares = main_colors(count_colors(image)[0], plan)
    summary = {"colors": describe_colors(colors, shares), "notes": image.notes}
    return to.deliver(task, encode_swatches(colors, shares, format), summary)


def count_together(tasks: Sequence[ColorTask]) -> Histogram | None:
    """The colors of all inputs. One that cannot be read is left for its own job to report."""
    parts: dict[Path, Histogram] = {}
    total: list[Histogram] = []

    def count(task: ColorTask) -> Outcome:
        parts[task.path] = count_colors(task.read())[0]
        return Outcome(task.path, "done")

    for group in blocks(len(tasks), _MERGED_AT_ONCE):
        run(tasks[group], count, lambda outcome: None)
        if parts:
            total = [merge([*total, *parts.values()])]
            parts.clear()
    return total[0] if total else None
