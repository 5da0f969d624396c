"""The job of `fcmseg bids`: one scan to its derivatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from fcmseg.base.errors import InputError, MaskNeededError
from fcmseg.base.options import Options
from fcmseg.base.summary import SUMMARY_NAME
from fcmseg.batch.bids.dataset import INDICES
from fcmseg.batch.bids.entities import entities_of, file_name, kept_entities, suffix_of
from fcmseg.batch.bids.scans import CONTRASTS, Scan, find_lesions, find_mask
from fcmseg.batch.runner import Outcome
from fcmseg.batch.segmenting import SegmentJob, SegmentTask
from fcmseg.load.names import stem
from fcmseg.results.catalog import Map, Naming
from fcmseg.segmentation.sources import Sources
from fcmseg.write.staging import Inputs


def maps_for(options: Options) -> tuple[str, ...]:
    has_anatomy = (
        not options.no_atlas and options.m in (None, 2) and options.method in (None, "fcm")
    )
    usual = ("labels", "soft", "between", "overview", "preview", "mask")
    return (*usual, "structures", "lesions") if has_anatomy else usual


@dataclass(frozen=True)
class BidsNaming(Naming):
    """Names that begin with a scan's entities, so that several results can share a folder."""

    entities: tuple[tuple[str, str], ...]
    source: str  # The scan's path within its dataset.
    elsewhere: ClassVar[str] = "a new OUT_DIR"
    label_column: ClassVar[str] = "index"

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
        assert map.derivative
        stated, own = dict(map.derivative.sidecar or {}), dict(self.entities)
        if "res" in own:
            stated["Resolution"] = "That of the scan that was segmented."
        if "space" in own:
            stated["SpatialReference"] = self.source
        return stated or None

    def numbers(self, class_names: Sequence[str]) -> list[int]:
        if set(class_names) != set(INDICES):
            raise InputError("its classes are not the three tissues; check the scan and its mask")
        return [INDICES[name] for name in class_names]


def bids_tasks(dataset: Path, scans: Sequence[Scan], out: Path) -> list[SegmentTask]:
    return [
        SegmentTask(
            Sources(scan.path, scan.channels),
            out / scan.path.parent.relative_to(dataset),
            BidsNaming(tuple(kept.items()), scan.path.relative_to(dataset).as_posix()),
        )
        for scan, kept in zip(scans, kept_entities([scan.path for scan in scans]), strict=True)
    ]


@dataclass(frozen=True, kw_only=True)
class BidsJob(SegmentJob):
    """Brain masks are looked for in `dataset`, or else must be in `masks`. Lesions, in both."""

    dataset: Path
    masks: Path | None

    def __call__(self, task: SegmentTask) -> Outcome:
        mask = find_mask(self.masks or self.dataset, task.path)
        if self.masks and not mask:
            wanted = {**entities_of(task.path), "desc": "brain"}
            raise InputError(
                f"--masks holds no brain mask for it, such as {file_name(wanted, 'mask.nii.gz')}"
            )
        lesions = self.masks and find_lesions(self.masks, task.path)
        sources = replace(
            task.sources, mask=mask, exclude=lesions or find_lesions(self.dataset, task.path)
        )
        job = replace(self, options=self._options_for(task.path), inputs=Inputs(sources.paths()))
        if mask and mask.parent.resolve() == task.folder.resolve():
            # It is read from where this result's mask belongs, and may have been corrected there.
            kept = [*sources.paths(), mask.with_name(f"{stem(mask)}.json")]
            job = replace(
                job, maps=tuple(one for one in self.maps if one != "mask"), inputs=Inputs(kept)
            )
        try:
            return SegmentJob.__call__(job, replace(task, sources=sources))
        except MaskNeededError as error:
            raise InputError(f"{error}. In a BIDS dataset, masks come from --masks DIR") from error

    def _options_for(self, scan: Path) -> Options:
        """Where names need a contrast, it is the suffix's. --contrast speaks of the T1w scans."""
        given, stated = self.options.contrast, CONTRASTS[suffix_of(scan)]
        if not (given or self.options.no_atlas):
            return self.options
        return replace(self.options, contrast=given if given and stated == "t1" else stated)
