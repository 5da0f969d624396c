"""Reduce an animation to one palette, and store of each frame only what has changed.

The frames are decoded twice, to count their colors and to paint them, and are never all held.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import in_background, thread_count
from fcmseg.features.distinct import tabulate
from fcmseg.load.animation import Animation, join_frames
from fcmseg.palette.compact import FIXED, FREE, LASTING, Compactor, Draft, Format
from fcmseg.palette.histogram import (
    MAX_COLORS,
    Histogram,
    count_pixels,
    load_frame,
    merge_all,
    with_channels,
)
from fcmseg.palette.match import match_colors
from fcmseg.palette.opacity import CLEAR, all_or_nothing
from fcmseg.palette.painting import Painter
from fcmseg.palette.plan import PalettePlan, plan_palette
from fcmseg.write.animation import SHORTEST_GIF_FRAME, Patch, encode_apng, encode_gif, is_too_short

Item = TypeVar("Item")
Box = tuple[slice, slice]

_WORTH_KEEPING = 0.15
_SAMPLED_ROWS = 7  # One in so many.
_MOST_HIDDEN = 7  # How much further what moves may be compacted, where the rest stands still.

_HARD_EDGES = "A GIF has no partial opacity: pixels under half vanish. An APNG (.png) keeps them."
_SLOWED = f"A GIF's frames last at least {SHORTEST_GIF_FRAME} ms, so this plays slower than it did."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Animated:
    """An animation in one palette.

    `palette`, `shares`, `psnr`, `quality` and `notes` are as in `Quantized`, over all frames.

    Attributes
    ----------
    durations
        Each frame's, in milliseconds.
    plays
        How often the frames are shown; 0 for ever.
    format, file
        "gif" or "png", and the bytes of the file that was made in it.
    """

    palette: Array
    shares: Array
    psnr: float
    quality: int
    durations: tuple[float, ...]
    plays: int
    format: Format
    file: bytes
    notes: tuple[str, ...] = ()

    @cached
    def indices(self) -> Array:
        """uint8, shaped (frames, height, width). They are decoded from `file` on first use."""
        palette, indices = with_channels(self.palette, 4), np.empty(0, np.uint8)
        for number, (pixels, _) in enumerate(join_frames([self.file]).frames(load_frame)):
            if not number:
                indices = np.empty((len(self.durations), *pixels.shape[:2]), np.uint8)
            colors, layout = tabulate(pixels)
            indices[number] = layout.paint(match_colors(with_channels(colors, 4), palette, "rgb"))
        return indices

    @cached
    def image(self) -> Array:
        """The frames in the palette's colors: uint8, shaped (frames, height, width, 3 or 4)."""
        return self.palette.take(self.indices, axis=0)

    def to_gif(self) -> bytes:
        """Return a GIF."""
        return self._as("gif")

    def to_png(self) -> bytes:
        """Return an APNG."""
        return self._as("png")

    def _as(self, format: Format) -> bytes:
        if format == self.format:
            return self.file
        plan = plan_palette(MAX_COLORS, "rgb", (), 0)  # The colors fit, so none changes.
        return reduce_frames(join_frames([self.file]), plan, format).file

    def __repr__(self) -> str:
        figures = f"frames={len(self.durations)}, c={len(self.palette)}, psnr={self.psnr:.2f}"
        return f"Animated({figures})"


def count_frames(animation: Animation) -> Histogram:
    """The colors of all frames together."""
    return merge_all(count_pixels(pixels)[0] for pixels, _ in _ahead(animation.frames(load_frame)))


def reduce_frames(animation: Animation, plan: PalettePlan, format: Format | None) -> Animated:
    """Without a `format`, a GIF stays one, and anything else becomes an APNG."""
    format = format or ("gif" if animation.is_gif else "png")
    reel = _Reel(animation, format)
    histogram = merge_all(count_pixels(frame.pixels)[0] for frame in _ahead(reel.frames()))
    if format == "gif":
        palette = None if plan.palette is None else all_or_nothing(plan.palette)
        plan = replace(plan, pins=all_or_nothing(plan.pins), palette=palette)
    painter = _choose(histogram, plan, moves=len(reel.durations) > 1)

    def attempt(painter: Painter) -> tuple[bytes, float]:
        errors: list[float] = []
        compactor = reel.weigh(painter.compactor(format))
        changes = _changes(_ahead(reel.frames()), painter, format)
        patches = _patches(_ahead(changes), painter, compactor, errors)
        encode = encode_gif if format == "gif" else encode_apng
        file = encode(_ahead(patches), painter.rgba, animation.plays)
        return file, sum(errors) / (histogram.counts.sum() or 1)

    file, figures = painter.paint(attempt)
    return Animated(
        **figures,
        durations=tuple(reel.durations),
        plays=animation.plays,
        format=format,
        file=file,
        notes=(*reel.notes, *painter.notes),
    )


@dataclass(frozen=True, eq=False)
class _Frame:
    """`changed` marks the pixels that differ from the frame before."""

    pixels: Array
    changed: Array
    duration: float


@dataclass
class _Reel:
    """The frames as a format can hold them, and what reading them has shown.

    Of the pixels `sampled`, those in flat areas have no error to spend, and the rest are `seen`.
    Some of these are `new`, and of those the `fleeting` change again at once.
    """

    animation: Animation
    format: Format
    durations: list[float] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    sampled: int = 0
    seen: int = 0
    new: int = 0
    fleeting: int = 0

    def frames(self) -> Iterator[_Frame]:
        self.durations, self.sampled, self.seen, self.new, self.fleeting = [], 0, 0, 0, 0
        last = None
        for pixels, duration in self.animation.frames(load_frame):
            if self.format == "gif" and is_too_short(duration):
                self.notes[_SLOWED] = None
            if self.format == "gif" and pixels.shape[2] == 4 and (pixels[..., 3] + 1 > 1).any():
                self.notes[_HARD_EDGES], pixels = None, all_or_nothing(pixels)
            changed = _differ(pixels, last.pixels) if last else np.ones(pixels.shape[:2], bool)
            self.durations.append(duration)
            sample = np.s_[::_SAMPLED_ROWS, 1:]
            busy = _differ(pixels[sample], pixels[::_SAMPLED_ROWS, :-1])
            new = busy & changed[sample]
            self.sampled += busy.size
            self.seen += int(np.count_nonzero(busy))
            self.new += int(np.count_nonzero(new))
            self.fleeting += int(np.count_nonzero(new & last.changed[sample])) if last else 0
            yield (last := _Frame(pixels, changed, duration))

    def weigh(self, compactor: Compactor) -> Compactor:
        """Spend the error where it is seen least: on what moves, and not on what stays."""
        lifetime = (self.seen - self.fleeting) / max(self.new - self.fleeting, 1)
        # Artwork's entries lie further apart than its error suggests, so fewer pixels can choose.
        artwork = 1.5 - 0.5 * self.seen / max(self.sampled, 1)
        hidden = np.clip(artwork * self.seen / max(self.new, 1), 1, _MOST_HIDDEN)
        price = compactor.price * float(hidden)
        return replace(
            compactor, price=price, lifetime=float(np.clip(lifetime, 1, 2 * _MOST_HIDDEN))
        )


def _choose(histogram: Histogram, plan: PalettePlan, moves: bool) -> Painter:
    """A palette with a transparent entry, through which what has not changed shows.

    That entry is not counted in c. It takes the place of a fitted 256th, but not of an exact one.
    """
    if not moves or histogram.clear:
        return Painter.choose(histogram, plan)
    if len(histogram.colors) > MAX_COLORS > len(plan.pins):
        plan = replace(plan, c=min(plan.c, MAX_COLORS - 1))
    painter = Painter.choose(histogram, plan)
    if len(painter.palette) == MAX_COLORS or not painter.rgba[:, 3].all():
        return painter
    return replace(painter, palette=np.concatenate([painter.rgba, CLEAR]))


@dataclass(frozen=True, eq=False)
class _Change:
    """A frame's rectangle, and which pixels in it differ from the frame before or are flat."""

    box: Box
    part: Histogram
    draft: Draft
    changed: Array
    flat: Array
    duration: float
    cleared: bool


def _changes(frames: Iterable[_Frame], painter: Painter, format: Format) -> Iterator[_Change]:
    """A GIF can only hide a pixel by clearing the patch before, which must therefore cover it."""
    wiped, channels = None, painter.histogram.channels
    for frame, after in pairwise(chain(frames, [None])):
        assert frame is not None
        pixels, needed, cleared = with_channels(frame.pixels, channels), frame.changed, False
        if wiped:
            needed = needed.copy()
            needed[wiped] |= pixels[wiped][..., 3] > 0
        if format == "gif" and channels == 4 and after and after.pixels.shape[2] == 4:
            vanishing = pixels[..., 3] > after.pixels[..., 3]
            needed, cleared = needed | vanishing, bool(vanishing.any())
        box = _box_around(needed)
        part, layout = count_pixels(pixels[box])
        draft, changed = painter.draft(part, layout), frame.changed[box]
        fleeting = after.changed[box] if after else np.False_
        flat, lasting = draft.kinds == FIXED, np.where(fleeting, FREE, LASTING)
        kinds = np.where(changed & ~flat, lasting, FIXED)
        yield _Change(
            box, part, replace(draft, kinds=kinds), changed, flat, frame.duration, cleared
        )
        wiped = box if cleared else None


def _patches(
    changes: Iterable[_Change], painter: Painter, compactor: Compactor, errors: list[float]
) -> Iterator[Patch]:
    """Adds each frame's summed squared error to `errors`.

    `shown` holds the frame's entries, and `canvas` what a player has left of them.
    """
    opacity = painter.rgba[:, 3]
    keep = -1 if opacity.all() else int(painter.clear)
    shown = canvas = missed = np.empty(0)
    for change in changes:
        box, draft, first = change.box, change.draft, not shown.size
        if first:
            shown, canvas = np.full((2, *change.changed.shape), painter.clear)
            missed = np.zeros(shown.shape, np.float32)
        entries, under = np.where(change.changed, draft.entries, shown[box]), canvas[box].copy()
        # In an APNG, what is not opaque would blend with the frame before, so it has to replace it.
        over = keep >= 0
        if compactor.format == "png" and over:
            solid = (draft.colors[:, 3] == 255)[draft.index] & (opacity[entries] == 255)
            over = not first and bool(solid[change.changed].all())
            if over:
                entries[~solid], under[~solid] = keep, keep
        # If little but the background stays, a second way to say that would only spoil repeats.
        detail = ~change.flat
        stays = np.count_nonzero(detail & (entries == under)) >= _WORTH_KEEPING * np.count_nonzero(
            detail
        )
        stored = compactor.compact(
            replace(draft, entries=entries), keep if over and stays else -1, under
        )
        canvas[box] = shown[box] = np.where(over & (stored == keep), canvas[box], stored)
        missed[box] = painter.pixel_errors(change.part, draft.index, shown[box])
        errors.append(float(missed.sum()))
        if change.cleared:
            canvas[box] = keep
        yield Patch(stored, (box[1].start, box[0].start), change.duration, over, change.cleared)


def _differ(first: Array, second: Array) -> Array:
    most = max(first.shape[2], second.shape[2])
    channels = np.moveaxis(with_channels(first, most) != with_channels(second, most), -1, 0)
    differ = channels[0] | channels[1]
    for channel in channels[2:]:  # Several times faster than `any` along the last axis.
        differ |= channel
    return differ


def _box_around(mask: Array) -> Box:
    """A single pixel if none is set, since a frame cannot be empty."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() or [0] for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item on another thread, while the caller works on the one before."""
    if thread_count() == 1:
        yield from items
        return
    end: Any = object()
    coming = in_background(next, items, end)
    while (item := coming.result()) is not end:
        coming = in_background(next, items, end)
        yield item
