"""Downsample a scan and bin its intensities, for the histograms of the atlas's likelihood."""

import itertools
from collections.abc import Sequence

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.atlas.likelihood import BLANK, MISSING
from fcmseg.brain.parameters import PARAMETERS
from fcmseg.brain.preprocessing.intensity import Scale, typical_signal
from fcmseg.brain.registration.warp import BinnedScan
from fcmseg.spatial.filters import correlate

_BLOCK = 1 << 17


def downsample(
    scan: Array, filled: Mask, excluded: Mask | None, spacing: Sequence[float], background: float
) -> tuple[BinnedScan, Mask]:
    """The binned means of eight voxels at each point of a coarse grid, and its foreground."""
    p, shape = PARAMETERS, np.array(scan.shape)
    step = np.max(shape * spacing) / p.search_grid
    strides = np.maximum(np.rint(step / np.array(spacing)), 1).astype(int)
    spans = np.minimum(np.maximum(strides // 3, strides > 1), shape - 1)
    starts, sizes = (shape - 1 - spans) % strides // 2, (shape - 1 - spans) // strides + 1
    corners = [
        tuple(map(slice, starts + offset, starts + offset + (sizes - 1) * strides + 1, strides))
        for offset in itertools.product(*({0, span} for span in spans))
    ]
    values, known = (np.stack([volume[c] for c in corners]) for volume in (scan, filled))
    if not len(some := values[known]):
        raise InputError('it holds only a few scattered voxels, and no brain: use `preset="plain"`')
    scale = Scale.of(some[:: 1 + len(some) // 50_000], background, with_air=True)
    signal = scale.signal(values, known)
    mean = signal.sum(axis=0) / np.maximum(known.sum(axis=0, dtype=np.float32), 1)
    typical = typical_signal(mean[known.any(axis=0)])
    blank = 2 * known.sum(axis=0) < len(corners)
    foreground = ~blank & (mean > p.foreground_level * typical)
    if np.any(steady := foreground & (signal.std(axis=0) < p.foreground_variation * mean)):
        foreground = _majority(steady)
    bins = binned(mean, bin_edges(mean[foreground], p.search_bins))
    bins[blank] = BLANK
    if excluded is not None:
        bins[excluded[corners[0]]] = MISSING
    axes = [
        (first + stride * np.arange(size)) * mm
        for first, stride, size, mm in zip(starts + spans / 2, strides, sizes, spacing, strict=True)
    ]
    return BinnedScan(axes, bins, p.search_bins), foreground


def bin_edges(values: Array, count: int) -> Array:
    """Half of the edges are quantiles, and half are evenly spaced, which resolves rare values."""
    values = values[:: 1 + len(values) // 20_000]
    *quantiles, top = np.quantile(values, np.linspace(0, 0.99, count // 2 + 1)[1:])
    even = np.linspace(0, top, count - len(quantiles) - 1)[1:]
    return np.sort([*quantiles, *even]).astype(np.float32)


def binned(values: Array, edges: Array) -> Array:
    """Bins from 1, by way of a fine table, which is much faster than a search for each value."""
    steps = np.float32(1023 / max(edges[-1], 1e-6))
    table = (1 + np.searchsorted(edges, (np.arange(1025) + 0.5) / steps)).astype(np.uint8)
    bins = np.empty(values.shape, np.uint8)

    def fill(some: slice) -> None:
        table.take((values[some] * steps).astype(np.intp), mode="clip", out=bins[some])

    map_blocks(fill, blocks(len(values), max(_BLOCK // values[0].size, 1)))
    return bins


def _majority(mask: Mask) -> Mask:
    """The points where over 60% of the 27 around are in the mask, or else the mask itself."""
    dense = correlate(mask, [(1, 1, 1)] * 3, mode="nearest") > 16
    return dense if dense.any() else mask
