"""The job of `fcmseg bids`: one scan to its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.summary import SUMMARY_NAME, Summary, encode_summary
from fcmseg.batch.bids.dataset import INDICES, entities_of, file_name, find_mask, kept_entities
from fcmseg.batch.runner import Outcome
from fcmseg.batch.segmenting import SegmentJob, SegmentTask
from fcmseg.results.folder import ResultFolder
from fcmseg.segmentation.sources import Sources

if TYPE_CHECKING:
    from fcmseg.segmentation.assignment import Assignment

MAPS = ("soft", "between", "overview", "mask")
_SEGMENTATION = {"seg": "fcm"}


def bids_tasks(dataset: Path, scans: Sequence[Path], out: Path) -> list[SegmentTask]:
    return [
        SegmentTask(
            Sources(scan), out / scan.parent.relative_to(dataset), file_name(kept, SUMMARY_NAME)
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
        except InputError as error:
            if "--mask" not in str(error):
                raise
            raise InputError(f"{error}. In a BIDS dataset, masks come from --masks DIR") from error

    def save(self, found: "Assignment", place: ResultFolder) -> Summary:
        from fcmseg.results.describe import describe

        if set(found.model.class_names) != set(INDICES):
            raise InputError("its classes are not the three tissues; check the scan and its mask")
        summary = describe(found)
        for record in summary["classes"]:
            record["label"] = INDICES[record["name"]]
        return place.write(summary, partial(_write, found, summary, Path(place.summary_name)))


def _write(found: "Assignment", summary: Summary, summary_name: Path, folder: Path) -> None:
    from fcmseg.results.outputs import write_outputs
    from fcmseg.write.nifti import write_nifti

    source = entities_of(summary_name)

    def named(ending: str, **entities: str) -> Path:
        if "desc" in source and "desc" in entities:
            entities["desc"] = source["desc"] + entities["desc"].capitalize()
        return folder / file_name(source | entities, ending)

    write_outputs(found, summary, list(MAPS), folder)
    (folder / "overview.png").rename(named("overview.png"))
    for tissue in INDICES:
        probseg = named("probseg.nii.gz", label=tissue, **_SEGMENTATION)
        (folder / f"soft_{tissue.lower()}.nii.gz").rename(probseg)
    for name, desc, sidecar in (
        ("mask", "brain", {"Type": "Brain"}),
        ("between", "between", {"Type": "ROI", "Description": "Voxels between two tissues."}),
    ):
        (folder / f"{name}.nii.gz").rename(named("mask.nii.gz", desc=desc))
        named("mask.json", desc=desc).write_bytes(encode_summary(sidecar))
    indices = np.array([0, *(INDICES[name] for name in found.model.class_names)], np.uint8)
    labels = found.layout.paint(indices[found.ranking.first])
    write_nifti(named("dseg.nii.gz", **_SEGMENTATION), labels, found.image)
