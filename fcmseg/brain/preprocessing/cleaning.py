"""Intensity normalization, denoising and bias correction of the box around a brain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.lazy import cached
from fcmseg.brain.preprocessing.intensity import Scale
from fcmseg.brain.preprocessing.slice_gains import slice_gains
from fcmseg.spatial.bias import Classifier, fit_bias
from fcmseg.spatial.masked import Packing
from fcmseg.spatial.noise import denoise_in_place, estimate_noise
from fcmseg.spatial.samples import SampleGrid, face_offsets, homogeneity
from fcmseg.spatial.spline import Spline


@dataclass(frozen=True, eq=False)
class Region:
    """The voxels of the box that are cleaned, and the sample of them that fits use."""

    inside: Mask
    spacing: tuple[float, ...]
    grid: SampleGrid
    weights: Array  # Of the samples: 0 for those outside the brain.

    @cached
    def packing(self) -> Packing:
        return Packing(self.inside)


@dataclass(frozen=True, eq=False)
class BiasField:
    """A smooth field times the gains of single slices. It is evaluated only where it is needed."""

    spline: Spline
    coefficients: Array  # Of the logarithm.
    slice_gains: Array  # They broadcast against the box.

    def at_samples(self, grid: SampleGrid) -> Array:
        field = self.spline.at(grid).field(self.coefficients)
        return field[grid.inside] * self._stripes[grid.points]

    def in_planes(self, planes: slice) -> Array:
        return self.smooth(planes) * self._stripes[planes]

    def smooth(self, planes: slice) -> Array:
        """The field in some planes of the box, without the slices' gains."""
        return self.spline.within(planes).field(self.coefficients)

    @property
    def _stripes(self) -> Array:
        return np.broadcast_to(self.slice_gains, [len(basis) for basis in self.spline.bases])


@dataclass(frozen=True, kw_only=True, eq=False)
class CleanScan:
    """The denoised and bias-corrected channels, in signal units."""

    region: Region
    rows: Array  # (channels, voxels of the region)
    samples: Array  # (points of its grid, channels)
    biases: list[BiasField]
    scales: list[Scale]
    noise: Array  # Each channel's standard deviation before denoising.
    homogeneity: Array  # Around each sample: 0 for those that no fit may use.

    def stored(self, signal: Array) -> Array:
        """Rows of signal in the input's units."""
        return signal * [s.unit for s in self.scales] + [s.zero for s in self.scales]

    def within(self, inside: Mask) -> "CleanScan":
        """The same scan, of which only these of its voxels get a label."""
        kept = inside[self.region.inside]
        rows = self.rows if kept.all() else np.array([row[kept] for row in self.rows])
        return replace(self, region=replace(self.region, inside=inside), rows=rows)

    def rescaled(self, factors: Array) -> "CleanScan":
        """The same scan with each channel's signal multiplied by a factor."""
        factors = factors.astype(np.float32)
        return replace(
            self,
            rows=self.rows * factors[:, None],
            samples=self.samples * factors,
            noise=self.noise * factors,
            scales=[
                replace(s, unit=s.unit / f)
                for s, f in zip(self.scales, factors.tolist(), strict=True)
            ],
        )

    def joined(self, others: Sequence["CleanScan"]) -> "CleanScan":
        """This scan with the channels of others after its own."""
        every = self, *others
        return replace(
            self,
            rows=np.vstack([scan.rows for scan in every]),
            samples=np.hstack([scan.samples for scan in every]),
            biases=[one for scan in every for one in scan.biases],
            scales=[one for scan in every for one in scan.scales],
            noise=np.concatenate([scan.noise for scan in every]),
        )


@dataclass(frozen=True)
class Cleaning:
    smoothing: float
    bias: float | bool  # The distance between the field's knots, True or False.

    def apply(
        self,
        values: list[Array],
        backgrounds: Sequence[float],
        region: Region,
        classifier: Classifier,
        scratch: Array | None = None,
    ) -> CleanScan:
        """Normalize, denoise and bias-correct each channel. `scratch` may be their own memory."""
        inside, spacing, grid = region.inside, region.spacing, region.grid
        planes = np.empty((len(values), *inside.shape), np.float32) if scratch is None else scratch
        scales, stripes = [], []
        for channel, background, plane in zip(values, backgrounds, planes, strict=True):
            scales.append(Scale.of(channel[grid.points][region.weights > 0], background))
            scales[-1].signal(channel, inside, out=plane)
            stripes.append(slice_gains(plane, inside, spacing) if self.bias else np.ones(1, "f4"))
            plane /= stripes[-1]

        # Noise is even across the scan only until the bias is divided out, so it goes first.
        noise = estimate_noise(planes, inside, spacing)
        denoise_in_place(planes, inside, spacing, self.smoothing * noise)
        offsets = face_offsets(inside.shape, spacing)
        weights = region.weights * homogeneity(grid, planes, inside, offsets)

        spline = Spline.over(inside.shape, spacing, None if self.bias is True else self.bias)
        fitted = np.zeros((len(planes), *spline.knots))
        if self.bias:
            fitted = fit_bias(spline, grid, grid.take(planes), weights, classifier)
        biases = [BiasField(spline, *one) for one in zip(fitted, stripes, strict=True)]
        rows = np.empty((len(planes), region.packing.rows), np.float32)
        for row, plane, bias in zip(rows, planes, biases, strict=True):
            region.packing.pack(partial(_divided, plane, bias), out=row)
        return CleanScan(
            region=region,
            rows=rows,
            samples=grid.take(planes),
            biases=biases,
            scales=scales,
            noise=noise,
            homogeneity=weights,
        )


def _divided(volume: Array, bias: BiasField, planes: slice) -> Array:
    return np.divide(volume[planes], bias.smooth(planes), out=volume[planes])
