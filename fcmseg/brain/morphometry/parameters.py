"""The constants of the warp to MNI space and of cortical thickness."""

from dataclasses import dataclass

from fcmseg.brain.registration.demons import Stage


@dataclass(frozen=True)
class MorphometryParameters:
    """
    Attributes
    ----------
    stages
        The registration's levels, at 8, 4 and 2 mm. A finer one does not improve the parcels.
    channel_weights
        For the template's channels. Gyri are told apart by their WM, which atrophy, masks and
        closed sulci change less than they change the cortex.
    antialiasing_mm
        The standard deviation of the blur before maps are sampled at 2 mm.
    missing_prior
        Where the atlas gives brain tissue this probability and the scan has no label, the scan is
        taken to be incomplete, and does not pull the warp.
    sharpening_mm, sharpening
        The width and amount of an unsharp mask on the WM fraction. It undoes the blur of 1 mm
        voxels and of interpolation between them (1/12 + 1/6 mm²), which hides thin WM.
    smoothing_mm
        The standard deviation by which thickness is averaged along the white surface. It tempers
        single columns that run into dura, and is too short to reach across a sulcus.
    halo_mm
        By how much the slabs of a fine scan overlap: more than a column and its smoothing reach.
    one_sided_share
        A region with this share of its cortex in one hemisphere is kept out of the other.
    """

    stages: tuple[Stage, ...] = (
        Stage(4, 15, fluid_sigma=1.5, diffusion_sigma=0.6, momentum=0.8),
        Stage(2, 30, fluid_sigma=1.5, diffusion_sigma=0.6, momentum=0.8),
        Stage(1, 20, fluid_sigma=2.0, diffusion_sigma=0.6, momentum=0.8),
    )
    channel_weights: tuple[float, ...] = (0.5, 1.3, 1.0, 0.7, 1.0)
    antialiasing_mm: float = 0.8
    missing_prior: float = 0.5
    sharpening_mm: float = 1.0
    sharpening: float = 0.25
    smoothing_mm: float = 1.5
    halo_mm: float = 8.0
    one_sided_share: float = 0.9


PARAMETERS = MorphometryParameters()
