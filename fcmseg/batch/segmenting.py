"""Segmenting one input of a run into its folder."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from fcmseg.batch.runner import Outcome
from fcmseg.errors import InputError
from fcmseg.folder import ResultFolder, with_maps
from fcmseg.options import Options
from fcmseg.progress import reached
from fcmseg.sources import Sources, load_model


@dataclass(frozen=True)
class SegmentTask:
    sources: Sources
    folder: Path

    @property
    def path(self) -> Path:
        return Path(self.sources.image)


@dataclass(frozen=True)
class SegmentJob:
    options: Options
    maps: tuple[str, ...]
    overwrite: bool
    inputs: Container[Path]

    def __call__(self, task: SegmentTask) -> Outcome:
        if task.path.is_dir():
            raise InputError("this folder holds no picture, scan or array")
        sources = task.sources
        origin = with_maps(sources.origin(self.options), self.maps)
        place = ResultFolder(task.folder, origin, self.overwrite, self.inputs)
        if summary := place.finished():
            return Outcome(task.path, "skipped", task.folder, summary, "already done")
        reached("reading", 0.0)
        scene = sources.load(self.options)

        # These bring numba, which the command has been loading while the file was read.
        from fcmseg.recipes.presets import run_recipe
        from fcmseg.results import save_result

        reached("clustering", 0.15)
        model = None if sources.model is None else load_model(sources.model)
        found = run_recipe(scene, self.options, model)
        reached("writing", 0.6)
        return Outcome(task.path, "done", task.folder, save_result(found, place, self.maps))
