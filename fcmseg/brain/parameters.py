"""The constants of the brain model. Lengths are in the atlas's mm, so they scale with the head."""

from dataclasses import dataclass
from typing import NamedTuple


class AffineStage(NamedTuple):
    share: float  # Of the starts, which are still candidates.
    level: str  # Of the atlas.
    points: int
    steps: int
    strain: float  # The prior's standard deviation of uneven stretching.
    with_neck: bool = True  # It shows the size and which way is up, but bends and tilts the map.


class WarpStage(NamedTuple):
    detail_mm: float  # The shortest cosine's half wavelength.
    stiffness: float
    evaluations: int


@dataclass(frozen=True)
class Parameters:
    """The model and its fit. A score is a mean log-likelihood ratio, in nats a point."""

    # The priors
    outlier_share: float = 0.02  # Of the voxels: no class explains edema, noise or a removed face.
    prior_floor: float = 0.01  # Added for CSF, GM and WM, so that a scan can overrule the atlas.
    widenings_mm: tuple[int, ...] = (5, 10, 15, 20)  # No warp reaches hydrocephalic ventricles.
    widening_penalty: float = 0.003  # Score for each mm: more fluid alone raises the information.
    widened_wall_mm: float = 4.0  # The white matter that stays around widened ventricles.
    widened_ramp_mm: float = 2.0  # How gradually they end.
    widened_fluid: float = 0.95  # Their prior of CSF for the registration, which they must drive,
    widened_fluid_in_mixture: float = 0.3  # and for the fractions, where the signal shows the wall.

    # The affine search
    search_grid: int = 56  # Points along the scan's longest side.
    search_bins: int = 20
    foreground_level: float = 0.25  # Of the typical signal. Air is darker,
    foreground_variation: float = 0.33  # or, as on MP2RAGE, varies by more of its local mean.
    pitches: tuple[float, ...] = (-0.3, 0.3)  # Radians. Heads nod far more than they roll or turn.
    slab_ratio: float = 0.65  # A foreground this much thinner along one axis may be from anywhere,
    slab_shifts_mm: tuple[float, ...] = (-45.0, -22.0, 22.0, 45.0)  # so it gets these starts too.
    search_stages: tuple[AffineStage, ...] = (
        AffineStage(1, "coarse", 1000, 4, 0.01),
        AffineStage(1 / 12, "coarse", 2500, 8, 0.02),
        AffineStage(1 / 72, "coarse", 8000, 8, 0.04, with_neck=False),
        AffineStage(1 / 216, "medium", 8000, 6, 0.05),
        AffineStage(0, "medium", 20_000, 6, 0.05, with_neck=False),
    )
    size_restarts: tuple[float, float] = (0.93, 1.06)  # About the thickness of one layer of a head.
    skull_base_mm: float = -65  # The z of the foramen magnum, below which is the neck.
    independent_points: int = 400  # Neighbors' errors are correlated, so all count as this many.
    hopeless_gap: float = 0.12  # A hypothesis that scores this much lower is dropped, for speed,
    widening_patience: float = 0.03  # and so are still wider ventricles.
    large_scales: tuple[float, float] = (0.85, 0.9)  # Heads this much larger than most adults'
    large_penalties: tuple[float, float] = (0.05, 0)  # lose this score: the skull is on the scalp.
    bone_penalty: float = 0.2  # Score, if all bone were bright. It is dark in any contrast.

    # The warp
    rough_warp: tuple[WarpStage, ...] = (WarpStage(40, 1.0, 8), WarpStage(22, 0.5, 10))
    fine_warp: tuple[WarpStage, ...] = (WarpStage(14, 0.3, 10), WarpStage(9, 0.15, 14))
    bending_mm: float = 4.0  # Bending outweighs stretching in waves shorter than 2π times this.
    fine_mm: float = 3.0  # The spacing of the points that drive the fine warp.
    fine_bins: int = 40

    # The outline
    near_priors: tuple[float, float] = (0.02, 0.002)  # Of brain, to crop before and after warping.
    blank_scalp: float = 0.4  # With more of the scalp blank, a scan counts as stripped.
    ringing_level: float = 0.02  # Of the typical signal. Resampling leaves fainter values,
    deepest_ringing: float = -0.25  # but none lower than this,
    brain_edge: float = 0.1  # around a stripped brain, which then ends at this level.
    clipping_cost: float = 2.5  # To clip the brain is this much worse than to keep some dura.
    outline_mm: float = 1.4  # The blur of the intracranial posterior: skulls are smooth.
    most_extra: float = 0.05  # Of a mask, outside the skull. A rim of 1 mm is about as much.
    most_skull: float = 0.025  # Of a stripped brain. Exact masks reach 0.02, and 2 mm more 0.03.
    bone_signal: float = 0.8  # Of the darkest tissue's: outside the skull, lower voxels are bone,
    fat_signal: float = 1.1  # and of the brightest's: higher ones are fat.
    doubtful_skull: float = 0.2  # The weight of those between. Dark fluid can look like bone.

    # The signals and the bias field
    bias_stiffnesses: tuple[float, ...] = (100, 30, 3, 1, 0.4, 0.4, 0.4, 0.4)  # In each iteration.
    outer_csf_weight: float = 0.005  # Against the ventricles', which alone hold pure fluid.
    deviation_factor: float = 1.25  # Homogeneous voxels, which give the deviations, vary the least.
    own_deviation: float = 1 / 3  # The weight of a tissue's own, against GM's and WM's mean.
    most_own_deviation: float = 2  # Of a nucleus or the plexus, in GM's. More takes in lesions.

    # The partial-volume mixture
    mixture_levels: int = 5  # For each interface.
    tie_break: float = 0.02  # Added to the rarer tissue's fraction in an even mixture.
    overlaps: tuple[float, float] = (0.17, 0.29)  # From a clear scan to one of poor contrast:
    atlas_weights: tuple[float, float] = (0.55, 1.45)  # the power of the cortex's loose priors,
    weight_shrinkages: tuple[float, float] = (0.1, 0.3)  # and the part of a weight that is not fit.
    most_weight: float = 4  # Of a kind of state. Most stay under 2.5, and more defies the atlas.
    proportion_weight: float = 0.7  # Times that power: how far priors shift a mixture's proportion.
    deep_atlas_weight: float = 1.5  # The power of the other priors: no signal outlines a nucleus.
    mrf_weight: float = 30  # Nats, over the squared contrast-to-noise ratio,
    most_mrf_weight: float = 6  # but no more than keeps thin gyri.
    tolerance: float = 1e-4  # Nats a sample, at which EM stops.
    fuzzy_atlas_weight: float = 2  # Variances a nat, as in a Gaussian's exponent.

    # Further channels
    least_motion_mm: float = 0.3  # Less is within the fit's error, and not worth resampling's blur.
    least_channel_information: float = 0.06  # Nats that it shares with the first. Noise has less.
    least_channel_coverage: float = 0.05  # Of the brain, to estimate its signals from.


@dataclass(frozen=True)
class LesionParameters:
    """On FLAIR, contrasts are in units of WM less CSF, and "gray" is the contrast of GM with WM."""

    normal_range: float = 0.4  # WM within this contrast of its mean gives the local background,
    background_mm: float = 5  # averaged over more than a small lesion's width.
    smoothing_mm: float = 0.7  # It dims the thin, bright lining of the ventricles.
    usual_gray: float = 0.25  # With less, lesions are fainter too, so all contrasts are raised
    most_gain: float = 1.25  # by up to this factor.
    above_gray: float = 0.8  # Grays by which a lesion's core is brighter than GM.
    seed: float = 0.355  # The contrast of a seed amid WM. It needs these margins more, by prior:
    gray_margin: float = 3  # grays in GM,
    stem_margin: float = 0.8  # grays in the brain stem, which is partly gray,
    ventricle_margin: float = 0.7  # at the ventricles,
    surface_margin: float = 1.5  # and at the surface, where vessels are bright.
    core: float = 0.28  # The contrast through which a seed grows,
    core_margin: float = 0.25  # with this share of the margins.
    edge: float = 0.22  # The contrast at which the voxels beside a core are half lesion,
    edge_margin: float = 0.25  # with this share of the margins.
    toward_gray: float = 0.8  # Without FLAIR: how far from WM's signal to GM's a core must be,
    thickness_mm: float = 1.2  # and the blur that it must survive.


@dataclass(frozen=True)
class Limits:
    """Beyond these, a scan is refused."""

    depth: float = 0.09  # Of the longest side: 15 mm in an adult.
    information: float = 0.11  # Nats. Poor clinical scans reach 0.16, and smooth noise 0.08.
    usual_strain: float = 0.25  # Bent further, the atlas follows anything a little,
    information_per_strain: float = 1.1  # so the limit rises.
    strain: float = 0.39  # Huge ventricles need 0.37, and misfits 0.44 or more.
    folding: float = 0.4  # Brains reach 0.54, and phantoms of nested shells 0.33.
    in_view_ml: float = 260  # A sixth of an adult's brain.
    map_ends: float = 0.1  # Within a tissue's map, more is 0, and more is above one half.
    wm_over_gm: float = 3.5  # An MP2RAGE has 2.
    gm_over_wm: float = 1.7  # A T2 has 1.3. Beyond this, a scan is a CT if it also has
    saturated: float = 0.1  # this share of the head at its highest value.
    scales: tuple[float, float] = (0.7, 2.2)  # From the largest head to a preterm infant's.
    gm_wm_contrast: float = 0.05  # A bias field errs by as much. Poor scans have 0.11.
    cut_area: float = 0.09  # Of volume^(2/3): 12 cm² in an adult, which is more than the canal.
    mask_samples: int = 100  # Of 30,000: about 5 ml.

    # Without the atlas
    most_brain_ml: float = 2800  # More than any adult's brain with its fluid.
    least_shares: tuple[float, ...] = (0, 0.2, 0.08)  # Of CSF, GM and WM.
    darkest_wm: float = 0.45  # Of GM's signal. Anything darker is bone.


PARAMETERS, LESIONS, LIMITS = Parameters(), LesionParameters(), Limits()
