"""Animations and lists of pictures, read a frame at a time as a browser shows each."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import PIL.Image

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks, map_blocks, thread_count
from fcmseg.load.faults import reading
from fcmseg.load.limits import check_pixels, describe_shape
from fcmseg.load.pictures.frames import PNG_SIGNATURE, StoredFrame, apng_frames, gif_frames
from fcmseg.load.pictures.picture import exif_orientation, upright

_DEFAULT_DURATION = 100.0
_MOST_AT_ONCE = 4

Frame = tuple[Array, float]  # uint8 RGB or RGBA, with its duration in milliseconds.
Load = Callable[[Any], Array]  # Reads a still picture as a frame's pixels.


@dataclass(frozen=True)
class Animation:
    """`frames` decodes them anew each time. `plays` is how often they are shown; 0 for ever.

    `fps` is the rate that was asked for in place of the file's own durations, if any.
    """

    frames: Callable[[Load], Iterator[Frame]]
    plays: int = 0
    is_gif: bool = False
    fps: float | None = None

    def played(self, duration: float) -> float:
        """How long a frame is shown. Browsers take a file's 10 ms or less for 100 ms."""
        return duration if self.fps or duration > 10 else _DEFAULT_DURATION

    def at(self, fps: float | None) -> "Animation":
        """The same at an even rate, if one is given."""
        if fps is None:
            return self
        return replace(
            self,
            fps=fps,
            frames=lambda load: ((pixels, 1000 / fps) for pixels, _ in self.frames(load)),
        )


def open_animation(source: Any) -> Animation | None:
    """The animation in a file, in bytes or in a Pillow image. None for anything else."""
    if isinstance(source, PIL.Image.Image):
        return _from_pillow(source)
    is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
    if not (is_file or isinstance(source, bytes | bytearray)):
        return None
    with reading(source), _opened(source) as file:
        start = file.read(12)
        if start.startswith((PNG_SIGNATURE, b"GIF8")):
            split = gif_frames if start.startswith(b"GIF8") else apng_frames
            if len(parts := list(islice(split(file), 2))) < 2:
                return None
            decode = partial(_composited, split)
            return Animation(partial(_frames, source, decode), parts[1].plays, split is gif_frames)
        if start[8:] in (b"WEBP", b"avis") and (animation := _from_pillow(PIL.Image.open(file))):
            return replace(animation, frames=partial(_frames, source, _decoded_by_pillow))
    return None


def join_frames(sources: Sequence[Any]) -> Animation:
    """Pictures and animations, one after another."""
    parts = [open_animation(source) for source in sources]
    if len(parts) == 1 and parts[0]:
        return parts[0]

    def frames(load: Load) -> Iterator[Frame]:
        first = ""
        stills = _load_in_parallel(
            load, [s for s, part in zip(sources, parts, strict=True) if not part]
        )
        for number, (source, part) in enumerate(zip(sources, parts, strict=True), 1):
            for frame in part.frames(load) if part else [(next(stills), _DEFAULT_DURATION)]:
                size = describe_shape(frame[0].shape[1::-1])
                if size != (first := first or size):
                    name = source if isinstance(source, str | os.PathLike) else f"frame {number}"
                    raise InputError(
                        f"{name} is {size}, but the first frame is {first}: give all one size"
                    )
                yield frame

    return Animation(frames)


def _load_in_parallel(load: Load, sources: Sequence[Any]) -> Iterator[Array]:
    for few in blocks(len(sources), min(thread_count(), _MOST_AT_ONCE)):
        yield from map_blocks(load, sources[few])


def _opened(source: Any) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes | bytearray) else Path(source).open("rb")


def _frames(
    source: Any, decode: Callable[[BinaryIO, Load], Iterator[Frame]], load: Load
) -> Iterator[Frame]:
    with _opened(source) as file:
        decoded = decode(file, load)
        while True:
            with reading(source):  # Not around the `yield`: what fails out there is not the file.
                frame = next(decoded, None)
            if frame is None:
                return
            yield frame


def _composited(
    split: Callable[[BinaryIO], Iterator[StoredFrame]], file: BinaryIO, load: Load
) -> Iterator[Frame]:
    canvas = None
    for part in split(file):
        picture, (x, y) = PIL.Image.fromarray(load(part.file)), part.corner
        box = x, y, x + picture.width, y + picture.height
        if canvas is None:  # Browsers enlarge a canvas that cannot hold the first frame.
            size = max(part.canvas[0], box[2]), max(part.canvas[1], box[3])
            check_pixels(*size)
            canvas, orientation = PIL.Image.new("RGBA", size), exif_orientation(part.exif)
        before = canvas.crop(box) if part.disposal == "previous" else (0, 0, 0, 0)
        if part.blend and picture.mode == "RGBA":
            canvas.alpha_composite(picture, part.corner)
        else:
            canvas.paste(picture, box)
        yield np.ascontiguousarray(upright(np.asarray(canvas), orientation)), part.duration
        if part.disposal != "none":
            canvas.paste(before, box)


def _from_pillow(picture: PIL.Image.Image) -> Animation | None:
    # A phone's JPEG and a TIFF may hold further pictures too, which are not frames.
    if picture.format not in ("GIF", "PNG", "WEBP", "AVIF") or not getattr(
        picture, "is_animated", False
    ):
        return None
    is_gif, loop = picture.format == "GIF", picture.info.get("loop")
    plays = int(is_gif) if loop is None else loop and loop + is_gif  # A GIF counts the repeats.
    return Animation(partial(_pillow_frames, picture), plays, is_gif)


def _decoded_by_pillow(file: BinaryIO, load: Load) -> Iterator[Frame]:
    return _pillow_frames(PIL.Image.open(file), load)


def _pillow_frames(picture: Any, load: Load) -> Iterator[Frame]:
    before = picture.tell()
    for number in range(bool(picture.info.get("default_image")), picture.n_frames):
        picture.seek(number)
        yield np.array(load(picture)), picture.info.get("duration", 0)
    picture.seek(before)
