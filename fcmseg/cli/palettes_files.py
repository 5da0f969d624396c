"""Where `quantize`, `palette` and `pngquant` find their inputs and put their results."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fcmseg.base.errors import InputError, OptionError, OutputError

if TYPE_CHECKING:
    from fcmseg.batch.quantizing import ColorTask
    from fcmseg.load.pictures.animation import Animation

STANDARD = Path("-")


def write_stdout(content: bytes) -> None:
    """All of it, or an error. Unbuffered, one `write` stops quietly at a limit on file size."""
    left = memoryview(content)
    try:
        while left:
            left = left[sys.stdout.buffer.write(left) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        raise OutputError(f"cannot write to stdout: {str(error.strerror).lower()}") from error


class Sources:
    """The pictures among the given files and folders, and each one's subfolder in OUT.

    A file OUT that lies in one of the folders is not among the `files`. Unless it is an animation,
    it may be the user's own picture, and so is among the `protected`, which are never replaced.
    """

    def __init__(self, paths: Sequence[Path], out: Path) -> None:
        from fcmseg.batch.naming import find_inputs
        from fcmseg.write.staging import Inputs

        self._below: dict[Path, Path] = {}
        self._frames: list[Path] = []  # A file that is given twice is shown twice.
        self._piped = cache(_read_pipe)
        output, own = Inputs([out]), []
        for path in paths:
            inputs = sorted(find_inputs([path], out), key=_in_counting_order)
            others = [file for file in inputs if file not in output] or inputs
            if len(others) < len(inputs) and not self._animation(out):
                own = [out]
            for file in others:
                below = Path() if file == path else file.parent.relative_to(path)
                self._below.setdefault(file, below)
                self._frames.append(file)
        self.files = find_inputs(self._below, out)
        self.protected = self.files + own

    def targets(self, out: Path, ending: Callable[[Path], str]) -> list[Path]:
        """`OUT/<subfolder>/<stem><ending>` for each file. Stems that clash are told apart."""
        from fcmseg.batch.naming import distinct_names, folded

        groups, targets = defaultdict(list), {}
        for file in self.files:
            groups[folded(str(self._below[file])), ending(file)].append(file)
        for (_, end), files in groups.items():
            names = distinct_names([Path("stdin") if file == STANDARD else file for file in files])
            for file, name in zip(files, names, strict=True):
                targets[file] = out / self._below[file] / f"{name}{end}"
        return [targets[file] for file in self.files]

    def own_suffix(self, file: Path) -> str:
        """An animated GIF stays one, and everything else becomes a PNG."""
        animation = (file == STANDARD or file.suffix.lower() == ".gif") and self._animation(file)
        return ".gif" if animation and animation.is_gif else ".png"

    def tasks(self, targets: Sequence[Path | None], fps: float | None = None) -> list["ColorTask"]:
        """A task for each file. The first is decoded while the caller imports numba."""
        from fcmseg.base.parallel import in_background
        from fcmseg.load import load_image
        from fcmseg.load.pictures.animation import open_animation

        def read(file: Path) -> Any:
            animation = open_animation(content := self._content(file))
            return animation.at(fps) if animation else load_image(content, as_shown=True)

        readers: list[Callable[[], Any]] = [partial(read, file) for file in self.files]
        readers[0] = in_background(readers[0]).result

        from fcmseg.batch.quantizing import ColorTask

        return [
            ColorTask(file, reader, partial(self._size, [file]), target)
            for file, reader, target in zip(self.files, readers, targets, strict=True)
        ]

    def as_frames(self, target: Path | None, fps: float | None) -> "ColorTask":
        """One task, in which the files follow one another."""
        from fcmseg.batch.quantizing import ColorTask
        from fcmseg.load.pictures.animation import join_frames

        def read() -> Any:
            return join_frames([self._content(file) for file in self._frames]).at(fps)

        return ColorTask(self.files[0], read, partial(self._size, self.files), target)

    def _animation(self, file: Path) -> "Animation | None":
        from fcmseg.load.pictures.animation import open_animation

        with suppress(InputError):  # Its job reports that.
            return open_animation(self._content(file))
        return None

    def _content(self, file: Path) -> Path | bytes:
        if file != STANDARD and file.is_dir():
            raise InputError("this folder holds no picture")
        return self._piped(file) if file == STANDARD or file.is_fifo() else file

    def _size(self, files: Sequence[Path]) -> int:
        contents = map(self._content, files)
        return sum(len(one) if isinstance(one, bytes) else one.stat().st_size for one in contents)


def _read_pipe(file: Path) -> bytes:
    return sys.stdin.buffer.read() if file == STANDARD else file.read_bytes()


def names_a_file(out: Path, suffixes: Sequence[str]) -> bool:
    """Whether OUT is stdout or a file, and not a folder."""
    from fcmseg.load.names import suffix

    return out == STANDARD or (
        not out.is_dir() and bool(out.suffix.lower() in suffixes or suffix(out))
    )


def single_target(out: Path, inputs: int, suffixes: Sequence[str]) -> Path | None:
    if inputs > 1:
        raise OptionError(f"-o {out} takes one input, not {inputs}: name a folder")
    if out != STANDARD and out.suffix.lower() not in suffixes:
        raise OptionError(
            f"the result is a {' or '.join(suffixes)} file, and cannot be called {out}"
        )
    return None if out == STANDARD else out


def _in_counting_order(path: Path) -> list[str | int]:
    """frame2 comes before frame10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]
