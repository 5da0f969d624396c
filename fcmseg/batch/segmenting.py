"""Segmenting one input of a run into its folder."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fcmseg.base.errors import InputError
from fcmseg.base.options import Options
from fcmseg.base.progress import reached
from fcmseg.base.summary import SUMMARY_NAME, Summary
from fcmseg.batch.naming import is_folder
from fcmseg.batch.runner import Outcome
from fcmseg.load.names import is_zarr_name
from fcmseg.results.folder import ResultFolder, with_maps
from fcmseg.segmentation.sources import Sources, load_model

if TYPE_CHECKING:
    from fcmseg.segmentation.assignment import Assignment


@dataclass(frozen=True)
class SegmentTask:
    sources: Sources
    folder: Path
    summary_name: str = SUMMARY_NAME

    @property
    def path(self) -> Path:
        return Path(self.sources.image)

    @property
    def summary_path(self) -> Path:
        return self.folder / self.summary_name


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
        place = ResultFolder(task.folder, origin, self.overwrite, self.inputs, task.summary_name)
        if summary := place.finished():
            return Outcome(task.path, "skipped", task.folder, summary, "already done")
        if is_zarr_name(task.path):
            from fcmseg.chunked.results import save_chunked

            summary = save_chunked(sources, options, place, self.maps)
            return Outcome(task.path, "done", task.folder, summary)
        reached("reading", 0.0)
        scene = sources.load(options)

        # This brings numba, which the command has been loading while the file was read.
        from fcmseg.segmentation.resolving import run_recipe

        reached("clustering", 0.15)
        model = None if sources.model is None else load_model(sources.model)
        found = run_recipe(scene, options, model)
        reached("writing", 0.6)
        return Outcome(task.path, "done", task.folder, self.save(found, place))

    def save(self, found: "Assignment", place: ResultFolder) -> Summary:
        from fcmseg.results.result import save_result

        return save_result(found, place, self.maps)
