"""Remapping: match each color, dither, compact, and measure what was lost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.features.distinct import tabulate
from fcmseg.maps.layout import TableLayout
from fcmseg.palette.histogram import ColorLayout, Histogram, is_gray, with_channels
from fcmseg.palette.match import match_colors, psnr, shares_of, squared_errors
from fcmseg.palette.opacity import TRANSPARENT, as_matched, with_transparent_entry
from fcmseg.palette.plan import PalettePlan, choose_palette
from fcmseg.palette.quality import QualityError, capped_mean_error, lagrange_multiplier, quality_of
from fcmseg.palette.remapping.compact import (
    FIXED,
    FREE,
    Compactor,
    Format,
    IndexedPixels,
    target_points,
)
from fcmseg.palette.remapping.dither import Diffusion, Ditherer
from fcmseg.palette.spaces import Space, to_points

Result = TypeVar("Result")

_STRIP_ROWS, _SUMMED_ROWS = 128, 512
_MAX_SPACING, _PHOTO_EDGE_DENSITY = 12.0**2, 0.4


@dataclass(frozen=True, eq=False)
class Remapper:
    """A palette, matched to the colors of a picture or of all frames.

    `labels` holds the entry nearest to each color of the histogram, and `error` their mean
    squared error. An `index` holds each pixel's row of `colors`.
    """

    histogram: Histogram
    plan: PalettePlan
    palette: Array
    labels: Array
    error: float
    capped_error: float
    notes: tuple[str, ...]

    @classmethod
    def choose(cls, histogram: Histogram, plan: PalettePlan) -> "Remapper":
        """Fit or adapt the palette. Raises `QualityError` if it is not good enough."""
        notes: tuple[str, ...]
        if plan.palette is None:
            palette, notes = choose_palette(histogram, plan), ()
        else:
            palette, notes = with_transparent_entry(plan.palette, histogram, plan.space)
        labels = match_colors(as_matched(histogram, palette), palette, plan.space)
        errors = squared_errors(histogram.colors, palette[labels])
        capped_error = capped_mean_error(histogram, errors)
        if (quality := quality_of(capped_error)) < plan.quality[0]:
            raise QualityError(
                f"{len(palette)} colors reach quality {quality}, below the least of "
                f"{plan.quality[0]}: allow more colors or a lower quality"
            )
        error = float((errors * histogram.counts).sum() / (histogram.counts.sum() or 1))
        return cls(histogram, plan, palette, labels, error, capped_error, notes)

    def within_quality(
        self, attempt: Callable[["Remapper"], tuple[Result, float]]
    ) -> tuple[Result, dict[str, Any]]:
        """Run `attempt`, which also returns its mean squared error, and describe the result.

        Compacting is eased if it would take the result below the least quality.
        """
        for ease in (1, 0.7, 0.5, 0):
            plan = replace(self.plan, compact=self.plan.compact * ease)
            result, error = attempt(replace(self, plan=plan))
            capped_error = self.capped_error * error / self.error if self.error else error
            quality = quality_of(self.capped_error if self._diffusion.strength else capped_error)
            if quality >= plan.quality[0]:
                break
        shares = shares_of(self.labels, self.histogram, self.palette)
        figures = {"shares": shares, "psnr": psnr(error), "quality": quality}
        return result, {"palette": self.palette, **figures}

    def remap_still(self, layout: ColorLayout) -> tuple[Array, float]:
        """The entries of the picture whose histogram this is, and their mean squared error."""
        if not (self._diffusion.strength or self.plan.compact):
            return self._nearest(layout), self.error
        if self.plan.compact:
            numbers = np.arange(1, layout.rows + 1, dtype=np.uint32)
            index = layout.index if isinstance(layout, TableLayout) else layout.paint(numbers)
            entries = self.compactor("png").compact(self.assign(index))
        else:
            entries = self._ditherer.diffuse(layout.index)
        summed = 0.0
        for rows in blocks(len(entries), _SUMMED_ROWS):
            summed += float(self.pixel_errors(layout.index[rows], entries[rows]).sum(dtype=float))
        return entries, float(summed / (layout.counts.sum() or 1))

    def color_index(self, pixels: Array) -> Array:
        """The index of a part of a frame: each pixel's row of `colors`."""
        found, layout = tabulate(pixels)
        rows = np.searchsorted(self._keys, _keys_of(with_channels(found, 4)))
        return layout.paint(rows.astype(np.uint32))

    def assign(self, index: Array) -> IndexedPixels:
        """Give pixels their nearest or their dithered entries."""
        dithers, layout = self._diffusion.strength, TableLayout(index, self.histogram.counts)
        entries = self._ditherer.diffuse(index) if dithers else self._nearest(layout)
        return IndexedPixels(index, entries, layout.paint(self._kinds[1:]))

    def compactor(self, format: Format) -> Compactor:
        """The Lagrange multiplier follows the palette's own error."""
        space: Space = "rgb" if self.plan.dither else self.plan.space
        points, entries = target_points(self.colors, self.rgba, space)
        if self.error:
            errors = np.square(points[1:, :4] - entries[self.labels, :4]).sum(axis=1)
        else:
            errors = self._spacings(entries[:, :4])[self.labels]
        weights = self.histogram.counts * (self._kinds[1:] == FREE)
        mean_error = (errors * weights).sum() / (weights.sum() or 1)
        multiplier = lagrange_multiplier(self.plan.compact)
        return Compactor(points, entries, format, float(mean_error), multiplier, self._diffusion)

    def _spacings(self, entries: Array) -> Array:
        """What stands in for the error of a photo that fits its palette. Artwork stays exact."""
        gaps = np.square(entries[:, None] - entries).sum(axis=2)
        nearest = np.min(gaps, axis=1, where=gaps > 0, initial=_MAX_SPACING)
        # A gray one is smaller as the exact gray PNG that it is.
        return nearest * (
            self.histogram.edge_density > _PHOTO_EDGE_DENSITY and not is_gray(self.palette)
        )

    def pixel_errors(self, index: Array, entries: Array) -> Array:
        """Each pixel's `squared_errors`."""
        points, palette = self._true_points, to_points(self.rgba, "rgb")
        errors = np.empty(index.shape, np.float32)

        def measure(rows: slice) -> None:
            strip = np.asarray(index[rows], np.uint32).ravel()
            _pixel_errors(strip, points, entries[rows].ravel(), palette, errors[rows].ravel())

        map_blocks(measure, blocks(len(index), _STRIP_ROWS))
        return errors

    @cached
    def colors(self) -> Array:
        """Full transparency, and then the histogram's colors as they are matched, in RGBA."""
        return np.concatenate(
            [TRANSPARENT, with_channels(as_matched(self.histogram, self.palette), 4)]
        )

    @cached
    def rgba(self) -> Array:
        return with_channels(self.palette, 4)

    @cached
    def transparent_entry(self) -> np.uint8:
        """The entry of full transparency, if there is one."""
        return np.uint8(self.rgba[:, 3].argmin())

    @cached
    def _diffusion(self) -> Diffusion:
        if self.plan.fitted or not self.error:
            return Diffusion.for_fitted(self.plan.dither if self.error else 0.0, self.error)
        return Diffusion.for_given(self.plan.dither, self.palette)

    @cached
    def _ditherer(self) -> Ditherer:
        labels = np.append(self.transparent_entry, self.labels)
        return Ditherer.prepare(self.colors, labels, self.rgba, self._diffusion)

    @cached
    def _true_colors(self) -> Array:
        return np.concatenate([TRANSPARENT, with_channels(self.histogram.colors, 4)])

    @cached
    def _true_points(self) -> Array:
        return to_points(self._true_colors, "rgb")

    @cached
    def _keys(self) -> Array:
        return _keys_of(self._true_colors)

    @cached
    def _kinds(self) -> Array:
        """Compacting may not change what is flat, pinned or hidden, nor dithered soft edges."""
        flat = self.colors[1 + self.histogram.flat]
        fixed = _keys_of(np.concatenate([flat, self.plan.pins, TRANSPARENT]))
        fixed = np.isin(_keys_of(self.colors), fixed, kind="sort")
        return np.where(fixed | ((self.colors[:, 3] < 255) & bool(self.plan.dither)), FIXED, FREE)

    @cached
    def _entries(self) -> Array:
        return self.labels.astype(np.uint8) ^ self.transparent_entry

    def _nearest(self, layout: ColorLayout) -> Array:
        entries = layout.paint(self._entries)  # It paints 0 outside.
        return np.ascontiguousarray(
            entries ^ self.transparent_entry if self.transparent_entry else entries
        )


def _keys_of(colors: Array) -> Array:
    """A number for each RGBA color. A histogram's rise from row to row."""
    return colors.view(">u4")[:, 0].astype(np.uint32)


@kernel
def _pixel_errors(index: Array, points: Array, entries: Array, palette: Array, out: Array) -> None:
    for i in range(len(index)):
        squared = np.float32(0)
        for k in range(4):
            gap = points[index[i], k] - palette[entries[i], k]
            squared += gap * gap
        out[i] = squared / 3
