"""A brain in its box, cleaned of noise and bias."""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.brain.crop import Crop
from fcmseg.brain.signal import Scale, background_of
from fcmseg.spatial.bias import SAMPLES, fit_bias
from fcmseg.spatial.noise import denoise, estimate_noise
from fcmseg.spatial.peaks import without_outliers
from fcmseg.spatial.samples import Lattice, faces, lattice, levelness
from fcmseg.spatial.spline import Spline


@dataclass(frozen=True, kw_only=True, eq=False)
class CleanScan:
    """Volumes are in the pose of `crop`, with a plane for each channel."""

    crop: Crop
    inside: Mask
    planes: Array  # In signal units.
    gains: Array  # In the rows of the brain's layout, `(rows, channels)`.
    gain_range: tuple[float, float]  # Of the first channel.
    scales: list[Scale]
    noise: Array  # Before cleaning.
    grid: Lattice
    samples: Array  # `planes` at the grid's points.
    levelness: Array  # 0 for the samples that no fit may use.

    def values(self, signal: Array) -> Array:
        """Rows of signal in the input's units."""
        return signal * [s.unit for s in self.scales] + [s.zero for s in self.scales]

    def rescaled(self, factors: Array) -> "CleanScan":
        """The same scan with each channel's signal multiplied by a factor."""
        factors = factors.astype(np.float32)
        return replace(
            self,
            planes=(self.planes.T * factors).T,
            samples=self.samples * factors,
            noise=self.noise * factors,
            scales=[
                replace(s, unit=s.unit / f)
                for s, f in zip(self.scales, factors.tolist(), strict=True)
            ],
        )


def clean_scan(
    data: Array, brain: Mask, crop: Crop, smoothing: float, bias: float | bool
) -> CleanScan:
    """Scale, denoise and correct each channel. `bias` is the field's scale, True or False."""
    inside, spacing = crop.take(brain), crop.spacing
    grid = lattice(inside, spacing, SAMPLES)
    planes, scales = np.empty((data.shape[-1], *inside.shape), np.float32), []
    for channel, plane in zip(np.moveaxis(data, -1, 0), planes, strict=True):
        values = crop.take(channel)
        scales.append(Scale.of(values[grid.points], background_of(channel)))
        plane[:] = scales[-1].signal(values, inside)

    # Noise is even across the scan only until the bias is divided out, so it goes first.
    noise = estimate_noise(planes, inside, spacing)
    planes = denoise(planes, inside, spacing, smoothing * noise)
    level = levelness(grid, planes, inside, faces(inside.shape, spacing))
    # What lies apart from the brain, such as a marker or an eye, has no say.
    support = grid.blur(grid.inside, max(np.multiply(inside.shape, spacing)) / 12)
    level *= support > 0.3 * np.median(support)

    if bias:
        spline = Spline.over(inside.shape, spacing, None if bias is True else bias)
        fitted = fit_bias(spline, grid, grid.take(planes), level, c=3)
        gains = [spline.field(coefficients) for coefficients in fitted]
        for plane, gain in zip(planes, gains, strict=True):
            plane /= gain
    else:
        gains = [np.ones(inside.shape, np.float32)] * len(planes)
    samples = grid.take(planes)
    level = without_outliers(samples, level)
    used_gains = gains[0][grid.points][level > 0]
    return CleanScan(
        crop=crop,
        inside=inside,
        planes=planes,
        gains=crop.gather(gains).T,
        gain_range=(float(used_gains.min()), float(used_gains.max())),
        scales=scales,
        noise=noise,
        grid=grid,
        samples=samples,
        levelness=level,
    )
