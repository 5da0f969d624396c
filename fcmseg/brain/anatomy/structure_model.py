"""Fit the structure atlas to a scan: a fine warp, and each structure's own intensities.

Two steps alternate. A ridge regression synthesizes the scan's contrast from the atlas's T1 template
and its priors, which turns a registration across contrasts into one within a contrast [1]_. Demons
then lay the synthetic image on the scan. They compare locally standardized intensities, which
amounts to local cross-correlation [2]_: the faint borders of the thalamus and the pallidum then
count as much as those of the ventricles.

References
----------
.. [1] Guimond A, Roche A, Ayache N, Meunier J (2001). Three-dimensional multimodal brain warping
       using the demons algorithm and adaptive intensity corrections. IEEE Transactions on Medical
       Imaging 20(1), 58-69.
.. [2] Avants BB, Epstein CL, Grossman M, Gee JC (2008). Symmetric diffeomorphic image registration
       with cross-correlation. Medical Image Analysis 12(1), 26-41.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.brain.atlas.classes import INTRACRANIAL, VENTRICLES
from fcmseg.brain.atlas.structures import StructureAtlas, box_grid, sample_atlas
from fcmseg.brain.registration.demons import Stage, register
from fcmseg.brain.registration.field import jacobian_determinant, resample, warp
from fcmseg.brain.registration.sampling import downsampled
from fcmseg.brain.tissue_maps import TissueMaps
from fcmseg.spatial.filters import gaussian
from fcmseg.spatial.masked import Packing

_IS_CSF = np.isin(INTRACRANIAL, ("outer CSF", *VENTRICLES))
_HALF = np.s_[..., ::2, ::2, ::2]  # Intensities are estimated on every second node of the grid.


@dataclass(frozen=True)
class StructureParameters:
    """The constants of the structure model. Lengths are in the atlas's millimeters.

    A *contrast* is a channel's range over the means of CSF, GM and WM.

    Attributes
    ----------
    grid_mm
        The spacing of the registration's grid. 1 mm takes three times as long, for the same Dice.
    ventricle_stages
        The demons that first match the lateral ventricles, whose volume varies fiftyfold.
    stages
        One for each round of synthesis and demons.
    start_blur_mm
        Smooths the head atlas's warp. That takes each class to be uniform, and so shrinks the
        thalamus, which fades into the white matter.
    window_mm
        The Gaussian window in which intensities are standardized.
    min_deviation
        In contrasts. Fainter local variation is noise, and is not amplified.
    intensity_weight
        The weight of the plain intensities beside the standardized ones. They reach farther, as
        large ventricles need.
    standardized_weight
        Scales the standardized intensities to the gradients that the demons expect.
    ridge
        The penalty on each class's offset from the template, per voxel of the class. It lets the
        template explain what it can, since it shows more detail than the priors.
    mean_window_mm
        The Gaussian window of each structure's local mean intensity.
    global_mean_weight
        The share of that window at which a structure's local mean counts as much as its global one.
    partial_volume
        The share of the variance between a voxel's possible classes that joins the noise's. It
        keeps a mix of CSF and white matter from passing for gray matter.
    outlier_likelihood
        The floor of each likelihood, whose peak is 1. Where no class fits, the prior decides.
    min_tissue_prior
        The least prior at which the tissue label decides between cortex, white matter and CSF.
    pure_csf
        The share of the way from GM's intensity to CSF's beyond which a voxel is in no solid
        structure.
    prior_weights
        Factors on some priors. The atlas's sources draw these structures too large or too small,
        beside the volumes that both experts and recent releases of FreeSurfer give.
    incompressible, jacobian_power, max_jacobian
        The priors of these structures are multiplied by that power of the warp's Jacobian
        determinant, up to that limit. A smooth warp stretches the caudate along with a wide
        ventricle and squeezes it along with a narrow one, and little shows where the pallidum ends.
    """

    grid_mm: float = 1.5
    ventricle_stages: tuple[Stage, ...] = (Stage(3, 20, fluid_sigma=1.5, diffusion_sigma=0.6),)
    stages: tuple[Stage, ...] = (
        Stage(2, 12, fluid_sigma=1.7, diffusion_sigma=0.5, min_gradient=0.1),
        Stage(1, 15, fluid_sigma=2.7, diffusion_sigma=0.5, min_gradient=0.1),
    )
    start_blur_mm: float = 6.0
    window_mm: float = 1.25
    min_deviation: float = 0.04
    intensity_weight: float = 0.3
    standardized_weight: float = 0.3
    ridge: float = 0.1
    mean_window_mm: float = 3.0
    global_mean_weight: float = 0.02
    partial_volume: float = 0.4
    outlier_likelihood: float = 1e-3
    min_tissue_prior: float = 0.05
    pure_csf: float = 0.75
    prior_weights: tuple[tuple[str, float], ...] = (
        ("choroid plexus", 0.5),
        ("caudate", 0.7),
        ("amygdala", 0.7),
        ("brain stem", 0.6),
        ("pallidum", 2.8),
    )
    incompressible: tuple[str, ...] = ("caudate", "pallidum")
    jacobian_power: float = 4.0
    max_jacobian: float = 1.4


@dataclass(frozen=True, eq=False)
class StructureModel:
    """The structure atlas as fitted to one scan.

    Attributes
    ----------
    to_grid
        The 4×4 matrix from an index in the scan's box to one in the registration's grid.
    coordinates
        Where each node of that grid lies in the atlas, `(3, *grid)` in mm.
    prior_weights
        The factor on each class's prior at every second node, `(classes, ...)`.
    means
        Each class's local mean at every second node, `(channels, classes, ...)`.
    deviations
        Each channel's standard deviation within a class: the mean of GM's and WM's.
    """

    to_grid: Array
    coordinates: Array
    prior_weights: Array
    means: Array
    deviations: Array


def fit_structure_model(
    tissues: TissueMaps, ventricles: Mask, atlas: StructureAtlas, parameters: StructureParameters
) -> StructureModel:
    """Warp the structure atlas to a scan, and estimate the intensities of its structures.

    Parameters
    ----------
    tissues
        The scan, with its tissues and its coarse map to the atlas.
    ventricles
        A first estimate of the rows of its lateral ventricles.
    atlas
        The priors and the template.
    parameters
        The model's constants.

    Returns
    -------
    model
        The warp and the intensities.
    """
    grid_to_atlas, shape = box_grid(parameters.grid_mm)
    from_grid = np.linalg.solve(tissues.to_atlas, grid_to_atlas)
    on_grid = partial(_on_grid, tissues.packing, from_grid, shape)
    csf = tissues.means[0].astype(np.float32)
    scan = np.stack(  # With CSF around the brain, as in the template.
        [on_grid(channel, mean) for channel, mean in zip(tissues.channels, csf, strict=True)]
    )
    is_normal = np.ones(tissues.packing.rows, bool)
    is_normal[tissues.lesion_rows] = tissues.lesion_shares <= 0.5
    known = on_grid(is_normal)
    # The brain's outline counts, but not what is missing beyond it.
    weights = np.minimum(4 * gaussian(known, 1), 1)

    coordinates = _coarse_coordinates(tissues, parameters)
    expected = atlas.priors[INTRACRANIAL.index("lateral ventricle")][None]
    fixed, moving = on_grid(ventricles)[None], sample_atlas(expected, coordinates)
    coordinates = warp(coordinates, register(fixed, moving, parameters.ventricle_stages, weights))

    contrasts = np.maximum(np.ptp(tissues.means, axis=0), tissues.noise).astype(np.float32)
    fixed = _features(scan, contrasts, parameters)
    for stage in parameters.stages:
        synthetic = _synthesize(scan, known, atlas, coordinates, parameters.ridge)
        moving = _features(synthetic, contrasts, parameters)
        coordinates = warp(coordinates, register(fixed, moving, [stage], weights))

    means = _local_means(scan, known, atlas, coordinates, csf, parameters)
    deviations = tissues.deviations[1:].mean(axis=0).astype(np.float32)
    prior_weights = _prior_weights(coordinates, parameters)
    return StructureModel(np.linalg.inv(from_grid), coordinates, prior_weights, means, deviations)


def _on_grid(
    packing: Packing, from_grid: Array, shape: tuple[int, ...], rows: Array, outside: float = 0
) -> Array:
    """A map of the scan on the grid, with this value beyond its mask."""
    shrink, level = np.linalg.norm(from_grid[:3, :3], axis=1), np.float32(outside)
    sigma = 0.4 * np.sqrt(np.maximum(shrink**2 - 1, 0))
    return downsampled(lambda some: rows[some] - level, packing, sigma, from_grid, shape, 1) + level


def _coarse_coordinates(tissues: TissueMaps, parameters: StructureParameters) -> Array:
    """The head atlas's warp on the grid, smoothed."""
    grid_to_atlas, shape = box_grid(parameters.grid_mm)
    steps = [math.ceil(parameters.grid_mm / spacing) for spacing in tissues.spacing]
    warped = tissues.atlas_coordinates(tuple(slice(None, None, step) for step in steps))
    to_atlas = tissues.to_atlas * [*steps, 1]
    warped -= _affine_coordinates(to_atlas, warped.shape[1:])
    offsets = resample(warped, np.linalg.solve(to_atlas, grid_to_atlas), shape)
    sigma = parameters.start_blur_mm / parameters.grid_mm
    offsets = gaussian(offsets, (0, sigma, sigma, sigma), mode="nearest", truncate=2.5)
    return offsets + _affine_coordinates(grid_to_atlas, shape)


def _affine_coordinates(matrix: Array, shape: tuple[int, ...]) -> Array:
    matrix = matrix.astype(np.float32)
    linear = np.tensordot(matrix[:3, :3], np.indices(shape, np.float32), 1)
    return linear + matrix[:3, 3, None, None, None]


def _features(volumes: Array, contrasts: Array, parameters: StructureParameters) -> Array:
    """What the demons compare: each channel locally standardized, and as it is."""
    volumes = volumes / contrasts[:, None, None, None]
    window = (0, *[parameters.window_mm / parameters.grid_mm] * 3)
    detail = volumes - gaussian(volumes, window, truncate=2.5)
    variance = gaussian(detail**2, window, truncate=2.5) + parameters.min_deviation**2
    standardized = parameters.standardized_weight * detail / np.sqrt(variance)
    return np.concatenate([standardized, parameters.intensity_weight * volumes])


def _synthesize(
    scan: Array, known: Array, atlas: StructureAtlas, coordinates: Array, ridge: float
) -> Array:
    """The warped atlas in the scan's contrast: a quadratic of the template, plus class offsets."""
    nodes = (known[_HALF] > 0.9) & (sample_atlas(atlas.domain, coordinates[_HALF])[0] > 0.5)
    points = coordinates[_HALF][:, nodes]
    template = sample_atlas(atlas.template, points)[0].astype(float)
    # All CSF has one offset.
    pooling = np.vstack([_IS_CSF, np.eye(len(INTRACRANIAL))[~_IS_CSF]])
    priors = pooling @ sample_atlas(atlas.priors, points)
    design = np.vstack([template**0, template, template**2, priors])
    penalties = np.r_[0, 0, 0, ridge * priors.sum(axis=1)] + 1e-3
    targets = design @ scan[_HALF][:, nodes].T
    fitted = np.linalg.solve(design @ design.T + np.diag(penalties), targets).astype(np.float32)
    constant, linear, square = fitted[:3, :, None, None, None]
    offsets = np.tensordot(fitted[3:].T @ pooling.astype(np.float32), atlas.priors, 1)
    image = constant + atlas.template * (linear + square * atlas.template) + offsets
    return sample_atlas(image, coordinates)


def _local_means(
    scan: Array,
    known: Array,
    atlas: StructureAtlas,
    coordinates: Array,
    csf: Array,
    parameters: StructureParameters,
) -> Array:
    """Each class's mean in a window, weighted toward the nodes that are surely its own."""
    weights = sample_atlas(atlas.priors[~_IS_CSF], coordinates[_HALF]) ** 2 * known[_HALF]
    window = (0, *[parameters.mean_window_mm / parameters.grid_mm / 2] * 3)
    totals = gaussian(weights, window) + parameters.global_mean_weight
    cores = np.square(weights).reshape(len(weights), -1)
    cores /= cores.sum(axis=1, keepdims=True) + 1e-20
    means = np.empty((len(scan), len(INTRACRANIAL), *weights.shape[1:]), np.float32)
    for values, own_csf, own in zip(scan[_HALF], csf, means, strict=True):
        overall = (cores @ values.ravel())[:, None, None, None]
        own[~_IS_CSF] = overall + gaussian(weights * (values - overall), window) / totals
        own[_IS_CSF] = own_csf  # Most CSF is too thin to show its own intensity.
    return means


def _prior_weights(coordinates: Array, parameters: StructureParameters) -> Array:
    nodes = coordinates[_HALF] / (2 * parameters.grid_mm)
    jacobian = jacobian_determinant(nodes - np.indices(nodes.shape[1:], np.float32))
    weights = np.ones((len(INTRACRANIAL), *jacobian.shape), np.float32)
    weights[np.isin(INTRACRANIAL, parameters.incompressible)] = (
        jacobian.clip(0, parameters.max_jacobian) ** parameters.jacobian_power
    )
    for name, weight in parameters.prior_weights:
        weights[INTRACRANIAL.index(name)] *= weight
    return weights
