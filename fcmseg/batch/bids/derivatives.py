"""The job of `fcmseg bids`: one scan to its derivatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from fcmseg.base.errors import InputError, MaskNeededError
from fcmseg.base.summary import SUMMARY_NAME
from fcmseg.batch.bids.dataset import INDICES, entities_of, file_name, find_mask, kept_entities
from fcmseg.batch.runner import Outcome
from fcmseg.batch.segmenting import SegmentJob, SegmentTask
from fcmseg.results.catalog import Map, Naming
from fcmseg.segmentation.sources import Sources

MAPS = ("labels", "soft", "between", "overview", "mask")


@dataclass(frozen=True)
class BidsNaming(Naming):
    """Names that begin with a scan's entities, so that several results can share a folder."""

    entities: tuple[tuple[str, str], ...]
    elsewhere: ClassVar[str] = "a new OUT_DIR"

    @property
    def summary_name(self) -> str:
        return file_name(dict(self.entities), SUMMARY_NAME)

    def stem(self, map: Map, class_name: str = "") -> str:
        assert map.derivative
        source, own = dict(self.entities), dict(map.derivative.entities)
        if "desc" in source and "desc" in own:
            own["desc"] = source["desc"] + own["desc"].capitalize()
        label = {"label": class_name} if class_name else {}
        return file_name(source | own | label, map.derivative.suffix)

    def sidecar(self, map: Map) -> Mapping[str, str] | None:
        return map.derivative.sidecar if map.derivative else None

    def numbers(self, class_names: Sequence[str]) -> list[int]:
        if set(class_names) != set(INDICES):
            raise InputError("its classes are not the three tissues; check the scan and its mask")
        return [INDICES[name] for name in class_names]


def bids_tasks(dataset: Path, scans: Sequence[Path], out: Path) -> list[SegmentTask]:
    return [
        SegmentTask(
            Sources(scan), out / scan.parent.relative_to(dataset), BidsNaming(tuple(kept.items()))
        )
        for scan, kept in zip(scans, kept_entities(scans), strict=True)
    ]


@dataclass(frozen=True, kw_only=True)
class BidsJob(SegmentJob):
    """Masks are looked for in `dataset`, or else must be in `masks`."""

    dataset: Path
    masks: Path | None

    def __call__(self, task: SegmentTask) -> Outcome:
        mask = find_mask(self.masks or self.dataset, task.path)
        if self.masks and not mask:
            wanted = {**entities_of(task.path), "desc": "brain"}
            raise InputError(
                f"--masks holds no brain mask for it, such as {file_name(wanted, 'mask.nii.gz')}"
            )
        try:
            return super().__call__(replace(task, sources=replace(task.sources, mask=mask)))
        except MaskNeededError as error:
            raise InputError(f"{error}. In a BIDS dataset, masks come from --masks DIR") from error
