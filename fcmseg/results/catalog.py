"""The maps that a result can have. Needs only the standard library, for a quick --help."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from fcmseg.base.errors import OptionError
from fcmseg.base.settings.presets import MAX_THICKNESS_VOXEL_MM
from fcmseg.base.summary import SUMMARY_NAME

if TYPE_CHECKING:
    from fcmseg.segmentation.assignment import Assignment

_MOST_PAIRED = 362  # Classes whose pairs 16 bits can number.

Lack = Callable[["Assignment"], str | None]

_IN_CHUNKS = "cannot be made chunk by chunk"


@dataclass(frozen=True)
class Derivative:
    """A map's name in a BIDS dataset, and what its JSON sidecar says.

    An empty suffix or entity stands for the scan's suffix.
    """

    suffix: str
    entities: Mapping[str, str] = field(default_factory=dict)
    sidecar: Mapping[str, object] | None = None


@dataclass(frozen=True)
class Map:
    """
    Attributes
    ----------
    make
        The function that writes it through an `Output`. It is imported when it is needed.
    lacks
        Says why a result cannot have this map, if it cannot.
    is_implied
        Whether it is saved wherever a result has it, since an option has asked for it already.
    is_among_all
        Whether "all" includes it.
    is_slow
        Whether it begins before the others.
    is_layer
        Whether the preview outlines its labels, and so waits for it.
    by_class
        Whether there is a file for each class. `make` then takes some classes, and returns a job
        for each.
    group
        A word that chooses it together with others.
    uses_template
        Whether it depends on the warp to MNI space, which `check` then shows too.
    """

    name: str
    make: str
    is_usual: bool = False
    lacks: Lack = lambda assignment: None
    is_slow: bool = False
    is_implied: bool = False
    is_among_all: bool = True
    is_layer: bool = False
    by_class: bool = False
    group: str | None = None
    uses_template: bool = False
    derivative: Derivative | None = None


def _unless_picture(assignment: "Assignment") -> str | None:
    is_picture = assignment.image.kind == "picture" and assignment.image.format != "zarr"
    if not is_picture or assignment.centers.shape[1] not in (1, 3):
        return "exists for pictures only"
    return _IN_CHUNKS if assignment.image.format == "pyramid" else None


def _unless_flat(assignment: "Assignment") -> str | None:
    shape = assignment.image.shape
    if len(shape) < 2 or sum(size > 1 for size in shape) > 2:
        return "exists for 2-D images only"
    return None


def _unless_few(assignment: "Assignment") -> str | None:
    return None if assignment.model.c <= _MOST_PAIRED else f"holds at most {_MOST_PAIRED} classes"


def _unless_scan(assignment: "Assignment") -> str | None:
    return None if assignment.image.kind == "scan" else "exists for scans only"


def _unless_extra(name: str, reason: str) -> Lack:
    return lambda assignment: None if name in assignment.extras else reason


def _unless_fine(assignment: "Assignment") -> str | None:
    if "thickness" in assignment.extras:
        return None
    sizes = assignment.image.spacing if assignment.image.unit == "mm" else None
    if assignment.model.preset == "brain" and sizes and math.hypot(*sizes) > MAX_THICKNESS_VOXEL_MM:
        return (
            f"cannot be measured in voxels of {' × '.join(f'{size:.3g}' for size in sizes)} mm, "
            "which are too thick to show both surfaces of the cortex. Use a scan with voxels of "
            "at most 1.5 × 1.5 × 1.5 or 1 × 1 × 2 mm"
        )
    return "needs a 3-D brain scan in mm, and the default `c`, `m` and `method`"


def _in_mni(name: str, make: str, derivative: Derivative) -> Map:
    lacks = _unless_extra(name, _NEEDS_ATLAS)
    how: dict[str, Any] = {"group": "mni", "is_slow": True, "uses_template": True}
    return Map(name, _BRAIN + make, lacks=lacks, derivative=derivative, **how)


_OWN = "fcmseg.results.makers:"
_BRAIN = "fcmseg.results.brain_files:"
_MNI = "MNI152NLin2009cAsym"
_NEEDS_ATLAS = "needs a brain's atlas and its partial volumes: leave out `c`, `m` and `method`"
_SEGMENTATION = {"seg": "fcm"}
_MODULATED = {"space": _MNI, **_SEGMENTATION, "desc": "modulated"}
_BETWEEN = {"Type": "ROI", "Description": "Voxels between two tissues."}
_ALL = (
    Map("labels", _OWN + "labels", True, derivative=Derivative("dseg", _SEGMENTATION)),
    Map(
        "soft", _OWN + "soft", True, by_class=True, derivative=Derivative("probseg", _SEGMENTATION)
    ),
    Map(
        "between",
        _OWN + "between",
        True,
        derivative=Derivative("mask", {"desc": "between"}, _BETWEEN),
    ),
    Map("highlight", _OWN + "highlight", True, _unless_picture, is_slow=True),
    Map("quantized", _OWN + "quantized", True, _unless_picture),
    Map("overview", _OWN + "overview", True, is_slow=True, derivative=Derivative("overview")),
    Map(
        "objects",
        "fcmseg.results.object_files:write_objects",
        lacks=lambda assignment: (
            None if assignment.objects else 'needs `objects` or `preset="nuclei"`'
        ),
        is_slow=True,
        is_implied=True,
    ),
    Map(
        "outlines",
        "fcmseg.results.object_files:write_outlines",
        lacks=_unless_flat,
        is_slow=True,
        is_among_all=False,
    ),
    Map("preview", _OWN + "preview", True, derivative=Derivative("preview")),
    Map("pairs", _OWN + "pairs", lacks=_unless_few),
    Map("blend", _OWN + "blend", lacks=_unless_picture),
    Map("entropy", _OWN + "entropy"),
    Map("outliers", _OWN + "outliers"),
    Map("bias", _OWN + "extra", lacks=_unless_extra("bias", "needs `bias`")),
    Map("corrected", _OWN + "corrected", lacks=_unless_extra("corrected", "needs `bias`")),
    Map("input", _OWN + "scan", lacks=_unless_scan),
    Map("mask", _OWN + "mask", derivative=Derivative("mask", {"desc": "brain"}, {"Type": "Brain"})),
    Map(
        "structures",
        _BRAIN + "write_structures",
        lacks=_unless_extra("structures", _NEEDS_ATLAS),
        is_layer=True,
        is_slow=True,
        derivative=Derivative("dseg", {**_SEGMENTATION, "desc": "structures"}),
    ),
    Map(
        "lesions",
        _OWN + "extra",
        lacks=_unless_extra("lesions", _NEEDS_ATLAS),
        derivative=Derivative("probseg", {**_SEGMENTATION, "label": "L"}),
    ),
    Map(
        "thickness",
        _BRAIN + "write_thickness",
        lacks=_unless_fine,
        is_slow=True,
        derivative=Derivative("thickness"),
    ),
    _in_mni("to_mni", "write_field", Derivative("xfm", {"from": "", "to": _MNI, "mode": "image"})),
    _in_mni(
        "from_mni", "write_field", Derivative("xfm", {"from": _MNI, "to": "", "mode": "image"})
    ),
    _in_mni(
        "mni_corrected",
        "write_in_mni",
        Derivative("", {"space": _MNI, "desc": "preproc"}, {"SkullStripped": True}),
    ),
    *(
        _in_mni(
            f"mni_{name.lower()}",
            "write_in_mni",
            Derivative("probseg", {**_MODULATED, "label": name}),
        )
        for name in ("GM", "WM", "CSF")
    ),
    Map(
        "parcels",
        _BRAIN + "write_parcels",
        lacks=_unless_extra("parcels", _NEEDS_ATLAS),
        is_slow=True,
        is_layer=True,
        uses_template=True,
        derivative=Derivative("dseg", {**_SEGMENTATION, "desc": "parcels"}),
    ),
    Map(
        "parcellation",
        _BRAIN + "write_parcellation",
        lacks=_unless_extra("parcellation", "needs `parcellation`"),
        is_slow=True,
        is_implied=True,
        is_layer=True,
        uses_template=True,
        derivative=Derivative("dseg", {**_SEGMENTATION, "desc": "parcellation"}),
    ),
    Map(
        "check",
        _BRAIN + "write_check",
        lacks=_unless_extra("check", "needs a brain's atlas"),
        derivative=Derivative("check"),
    ),
)
MAPS = {one.name: one for one in _ALL}
CHOICES = tuple(dict.fromkeys(one.group or one.name for one in _ALL))


@dataclass(frozen=True)
class Naming:
    """What a result's files are called, and how its classes are numbered in them."""

    elsewhere: ClassVar[str] = "--name"  # How the user sends a result to another place.
    label_column: ClassVar[str] = "label"  # Heads the numbers in a table of labels.

    @property
    def summary_name(self) -> str:
        return SUMMARY_NAME

    def stem(self, map: Map, class_name: str = "") -> str:
        return f"{map.name}_{class_name.lower()}" if class_name else map.name

    def sidecar(self, map: Map) -> Mapping[str, object] | None:
        return None

    def numbers(self, class_names: Sequence[str]) -> list[int] | None:
        """Each class's label, where that is not its place."""
        return None


def file_names(class_names: Sequence[str]) -> list[str]:
    """The classes' names as parts of file names that are safe and distinct on any system."""
    composed = (unicodedata.normalize("NFKC", name) for name in class_names)
    plain = [re.sub(r"[\W_]+", "-", name)[:40].strip("-") for name in composed]
    if all(plain) and len({name.casefold() for name in plain}) == len(plain):
        return plain
    return [f"{label}-{name}".strip("-") for label, name in enumerate(plain, 1)]


def parse_maps(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Which maps to save. "default" stands for the usual ones, and "all" for all that apply."""
    chosen = names.split(",") if isinstance(names, str) else ["default"] if names is None else names
    chosen = {name.strip().lower() for name in chosen} - {""}
    if unknown := chosen - {*MAPS, *CHOICES, "default", "all"}:
        raise OptionError(f"cannot save {min(unknown)!r}: choose among {', '.join(CHOICES)}")
    return tuple(sorted(chosen))


def maps_to_save(assignment: "Assignment", chosen: Collection[str]) -> list[Map]:
    """Resolve "default" and "all", and refuse a map that this result cannot have."""
    maps = []
    for name, one in MAPS.items():
        lack = one.lacks(assignment)
        if lack and (name in chosen or one.group in chosen):
            raise OptionError(f"cannot save {one.group or name}: it {lack}")
        words = {name, one.group, *["all"] * one.is_among_all, *["default"] * one.is_usual}
        if not lack and (one.is_implied or words.intersection(chosen)):
            maps.append(one)
    return maps
