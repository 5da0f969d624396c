"""Which class is which tissue. Several cues must agree on one reading, or there is none."""

import itertools
from dataclasses import dataclass

import numpy as np

from fcmseg.base.errors import InputError, MaskNeededError
from fcmseg.base.image import Array, Mask
from fcmseg.spatial.samples import Lattice

_LEAST_SLICE_MM2 = 11_000
TISSUES = ("CSF", "GM", "WM")
Order = tuple[int, ...]  # The classes that are CSF, GM and WM.


@dataclass(frozen=True)
class _Contrast:
    ranks: list[int]  # Of CSF, GM and WM, from dark to light.
    dark: tuple[float, float]  # The darkest tissue's signal over the middle one's.
    bright: tuple[float, float]


_CONTRASTS = {
    "t1": _Contrast([0, 1, 2], (-1, 0.68), (1.05, 2.1)),
    "t2": _Contrast([2, 1, 0], (0.45, 0.95), (1.3, 6)),
    "pd": _Contrast([2, 1, 0], (0.6, 0.95), (1.02, 1.3)),
    "flair": _Contrast([0, 2, 1], (-1, 0.62), (1.05, 1.5)),
}


def order_under(contrast: str, peaks: Array) -> Order:
    """The tissues' classes, given each class's signal in a scan of this contrast."""
    return tuple(np.argsort(peaks)[_CONTRASTS[contrast].ranks].tolist())


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Three classes on a sample of the brain."""

    grid: Lattice
    labels: Array
    levelness: Array
    peaks: Array  # (3, channels)
    deviations: Array  # (3, channels)
    zero_is_known: bool

    def reading(self) -> tuple[Order, str | None] | None:
        """The one order that makes a brain of the classes, and the first channel's contrast."""
        orders = [order for order in itertools.permutations(range(3)) if self._is_brain(*order)]
        orders = [order for order in orders if any(self._contrasts(order, ratios=False))]
        contrasts = self._contrasts(orders[0], self.zero_is_known) if len(orders) == 1 else []
        return (orders[0], contrasts[0]) if any(contrasts) else None

    @property
    def _sides(self) -> Array:
        return np.multiply(self.grid.inside.shape, self.grid.spacing)

    def deep(self) -> Mask:
        """Which samples lie well under the surface, as the ventricles do."""
        return self.grid.blur(~self.grid.inside, self._sides.max() / 25) < 0.02

    def look_alike(self, one: int, other: int) -> bool:
        """Whether one class's signal lies within the other's spread, in every channel."""
        return bool(all(np.abs(self.peaks[one] - self.peaks[other]) < 3.2 * self.deviations[other]))

    def _is_brain(self, csf: int, gm: int, wm: int) -> bool:
        """Whether the classes are as large, as deep and as solid as these tissues would be."""
        shares = np.bincount(self.labels, minlength=3) / len(self.labels)
        length, across = self._sides.max(), int(self._sides.argmin())
        most_fluid = shares[gm]
        if (
            self._sides[across] < length / 3
        ):  # A shaving of scalp has rings of skin, fat and air too.
            cell = np.prod(np.delete(self.grid.spacing, across))
            area = cell * self.grid.inside.any(axis=across).sum()
            most_fluid = 0.3 if area > _LEAST_SLICE_MM2 else 0
        sized = shares[gm] > 0.27 and 0.12 < shares[wm] < 1.8 * shares[gm]
        if not (sized and 0 < shares[csf] < most_fluid):
            return False
        solid = self._means(self.levelness, np.ones(len(self.labels)))
        outside = self._nearness(~self.grid.inside, length / 25)
        exposed = self._nearness(~self.grid.spread(self.labels != csf), length / 50)
        wrapping = self._nearness(self.grid.spread(self.labels == wm), length / 50)
        faint = self.look_alike(csf, gm)
        return bool(
            outside[wm] < 0.72 * outside[gm]  # White matter lies deeper under the surface,
            and exposed[wm] < 0.62 * exposed[gm]  # gray matter shields it from the fluid,
            and solid[wm] > 0.6 * solid[csf]  # and it is not made of thin sheets.
            # Fluid that could pass for gray matter by its amount must hug the white matter less.
            and (shares[csf] < 0.22 or wrapping[csf] < wrapping[gm])
            # Fluid that could pass for it by its signal must be there, and lie around it.
            and (not faint or (shares[csf] > 0.05 and outside[csf] > outside[gm]))
        )

    def _nearness(self, region: Array, width: float) -> Array:
        """How much of a region surrounds the level voxels of each class."""
        return self._means(self.grid.blur(region, width), self.levelness)

    def _means(self, values: Array, weights: Array) -> Array:
        totals = np.bincount(self.labels, weights, 3)
        return np.bincount(self.labels, values * weights, 3) / np.maximum(totals, 1e-30)

    def _contrasts(self, order: Order, ratios: bool) -> list[str | None]:
        """For each channel, the contrast under which the tissues would have these signals."""
        found = []
        for peaks, deviations in zip(self.peaks.T, self.deviations.T, strict=True):
            (csf, gm, wm), (dark, middle, bright) = peaks[list(order)], np.sort(peaks)
            gray, white = deviations[list(order[1:])] / max(abs(gm - wm), 1e-9)
            # Any smooth histogram can be cut in three, into slices that deviate by 0.45 of a step.
            # White matter is tighter than that, and no less even than gray matter.
            # A poor T1 scan comes closer to such slices, but its fluid leaves no doubt.
            most = 0.42 if white < gray and 0 < 2 * (wm - gm) < gm - csf else 0.36
            distinct = white < min(most, 1.3 * gray + 0.08) and abs(csf - gm) > 0.2 * abs(gm - wm)
            fitting = (
                name
                for name, usual in _CONTRASTS.items()
                if distinct
                and order_under(name, peaks) == order
                and (csf > gm or gm - csf > 0.6 * abs(gm - wm))
                and (not ratios or usual.dark[0] * middle < dark < usual.dark[1] * middle)
                and (not ratios or usual.bright[0] * middle < bright < usual.bright[1] * middle)
            )
            found.append(next(fitting, None))
        return found


def name_tissues(anatomy: Anatomy, contrast: str | None) -> tuple[Order, str | None, list[str]]:
    """The tissues' classes, the first channel's contrast, and notes. A given contrast is obeyed."""
    reading = anatomy.reading()
    if contrast is not None:
        order = order_under(contrast, anatomy.peaks[:, 0])
        if reading is None or reading[0] == order:
            return order, contrast, []
        return order, contrast, [f"it does not look like {contrast}: check the tissues' names"]
    if reading is None:
        raise MaskNeededError(
            "its tissues cannot be named with confidence. If it is a stripped brain, say which "
            "--contrast it has (t1, t2, pd or flair); if it shows more, give a brain mask with "
            "--mask; if it is no brain, use --preset plain"
        )
    return *reading, []


def check_priors(priors: Array, labels: Array) -> None:
    """Refuse maps, sampled as `(n, 3)`, that fit the tissues better in another order."""
    overlaps = np.array([priors[labels == tissue].sum(axis=0) for tissue in range(3)])
    best = max(itertools.permutations(range(3)), key=lambda order: overlaps[order, range(3)].sum())
    if overlaps[best, range(3)].sum() > 1.02 * overlaps.trace():
        seen = ", ".join(TISSUES[tissue] for tissue in best)
        raise InputError(f"--priors must be in the order CSF, GM, WM, but these look like {seen}")
