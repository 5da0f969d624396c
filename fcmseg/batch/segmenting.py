"""Segmenting one input of a run into its folder."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fcmseg.base.errors import InputError
from fcmseg.base.options import Options
from fcmseg.batch.naming import is_folder
from fcmseg.batch.runner import Outcome
from fcmseg.results.catalog import Naming
from fcmseg.results.folder import ResultFolder, with_maps
from fcmseg.run import find
from fcmseg.segmentation.sources import Sources


@dataclass(frozen=True)
class SegmentTask:
    sources: Sources
    folder: Path
    naming: Naming = Naming()  # noqa: RUF009 (frozen)

    @property
    def path(self) -> Path:
        return Path(self.sources.image)

    @property
    def summary_path(self) -> Path:
        return self.folder / self.naming.summary_name


@dataclass(frozen=True)
class SharedModel:
    """A model fitted over a whole run, as summary.json holds it, and the run's fingerprint."""

    stored: dict[str, Any]
    fingerprint: str


@dataclass(frozen=True)
class SegmentJob:
    options: Options
    maps: tuple[str, ...]
    overwrite: bool
    inputs: Container[Path]
    shared: SharedModel | None = None

    def __call__(self, task: SegmentTask) -> Outcome:
        if is_folder(task.path):
            next(task.path.iterdir(), None)  # Raises if it cannot be read.
            raise InputError("this folder holds no picture, scan or array")
        sources, options = task.sources, self.options
        origin = with_maps(sources.origin(options), self.maps)
        if self.shared:
            # As an option, not an input: when the study grows, its results may be replaced.
            origin["options"]["shared"] = self.shared.fingerprint
            sources = replace(sources, model={"model": self.shared.stored})
            options = replace(options, c=None)
        place = ResultFolder(task.folder, origin, self.overwrite, self.inputs, task.naming)
        if summary := place.finished():
            return Outcome(task.path, "skipped", task.folder, summary, "already done")
        findings = find(sources, options)[0]
        return Outcome(task.path, "done", task.folder, findings.save(place, self.maps))
