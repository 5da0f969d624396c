"""How a volume is cut up. This follows from its shape and chunks, never from threads or memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

Shape = tuple[int, ...]
Region = tuple[slice, ...]


def grown(chunk: Shape, shape: Shape, most: int) -> Shape:
    """Join chunks into a block of at most `most` elements: near a cube, and within one frame."""
    block = list(chunk)
    while True:
        wider = {axis: min(2 * block[axis], shape[axis]) for axis in reversed(range(len(shape)))}
        room = most / math.prod(block)
        axes = [axis for axis, size in wider.items() if 1 < size / block[axis] <= room]
        if not axes:
            return tuple(block)
        axis = min(axes, key=lambda axis: (axis < len(shape) - 3, block[axis]))
        block[axis] = wider[axis]


def shrunk(chunk: Shape, shape: Shape, most: int) -> Shape:
    """Cut a chunk into blocks of at most `most` elements, none of which spans two chunks."""
    block = list(chunk)
    while math.prod(block) > most:
        axes = [axis for axis, size in enumerate(block) if size > 1]
        axis = max(axes, key=lambda axis: (axis < len(shape) - 3, block[axis]))
        size = block[axis]
        if size == shape[axis]:
            block[axis] = 1 << (size - 1).bit_length() - 1
        else:
            factors = (n for n in range(2, math.isqrt(size) + 1) if size % n == 0)
            block[axis] //= next(factors, size)
    return tuple(block)


def regions(shape: Shape, block: Shape) -> Iterator[Region]:
    cuts = [
        [slice(start, min(start + size, length)) for start in range(0, length, size)]
        for length, size in zip(shape, block, strict=True)
    ]
    return product(*cuts)


def shifted(region: Region, corner: Sequence[int]) -> Region:
    return tuple(
        slice(cut.start + by, cut.stop + by) for cut, by in zip(region, corner, strict=False)
    )
