"""Label a brain's structures with FreeSurfer's numbers.

Near the deep structures and the cerebellum, a voxel takes its most probable class, given the warped
atlas and each class's local intensity, as in FreeSurfer [1]_ and SAMSEG [2]_. The tissue labels
draw the cortex, since no atlas follows its folds.

References
----------
.. [1] Fischl B, Salat DH, Busa E, et al. (2002). Whole brain segmentation: automated labeling of
       neuroanatomical structures in the human brain. Neuron 33(3), 341-355.
.. [2] Puonti O, Iglesias JE, Van Leemput K (2016). Fast and sequence-adaptive whole-brain
       segmentation using parametric Bayesian modeling. NeuroImage 143, 235-249.
"""

import numpy as np

from fcmseg.base.blas import one_blas_thread
from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.anatomy.freesurfer import NUMBERS
from fcmseg.brain.anatomy.structure_model import (
    StructureModel,
    StructureParameters,
    fit_structure_model,
)
from fcmseg.brain.atlas.classes import FLUID, INTRACRANIAL, VENTRICLES
from fcmseg.brain.atlas.structures import load_structure_atlas, sample_atlas
from fcmseg.brain.registration.field import sample
from fcmseg.brain.tissue_maps import TissueMaps

PARAMETERS = StructureParameters()

_BLOCK = 1 << 16
# The class of each tissue label: outside, CSF, GM and WM.
_CEREBRUM, _CEREBELLUM = (
    np.array([INTRACRANIAL.index(name) for name in ("outer CSF", "outer CSF", *names)], np.uint8)
    for names in (
        ("cerebral cortex", "cerebral white matter"),
        ("cerebellar cortex", "cerebellar white matter"),
    )
)
_NUMBERS = np.array([NUMBERS[name][side] for name in INTRACRANIAL for side in (0, -1)], np.uint8)
_VENTRICLE, _IS_FLUID = INTRACRANIAL.index("lateral ventricle"), np.isin(INTRACRANIAL, FLUID)
_CSF_GROUPS = VENTRICLES[:1], ("outer CSF", *VENTRICLES[1:])


@one_blas_thread()
def label_structures(tissues: TissueMaps, parameters: StructureParameters = PARAMETERS) -> Array:
    """Give each labeled voxel of a brain the number of its structure.

    Parameters
    ----------
    tissues
        The scan, with its tissues and its coarse map to the atlas.
    parameters
        The model's constants.

    Returns
    -------
    structures
        FreeSurfer's numbers as uint8, for the rows of `tissues`.
    """
    packing, labels, atlas = tissues.packing, tissues.fractions.labels(), load_structure_atlas()
    slabs = blocks(len(packing.inside), max(_BLOCK // packing.inside[0].size, 1))
    classes, is_right = _CEREBRUM[labels], np.empty(labels.shape, bool)

    def start(slab: slice) -> None:
        """The head atlas finds the sides, and lateral ventricles of any size."""
        part, inside, rows = (
            (slab, slice(None), slice(None)),
            packing.inside[slab],
            packing.span(slab),
        )
        is_right[rows] = tissues.atlas_coordinates(part)[0][inside] > 0
        lateral, other = tissues.atlas_prior(_CSF_GROUPS, part)
        is_lateral = (lateral > other + parameters.min_tissue_prior)[inside]
        classes[rows][is_lateral & (labels[rows] == 1)] = _VENTRICLE

    map_blocks(start, slabs)
    model = fit_structure_model(tissues, classes == _VENTRICLE, atlas, parameters)
    to_grid = model.to_grid.astype(np.float32)
    last = np.array(model.coordinates.shape[1:])[:, None] - 1

    def refine(slab: slice) -> None:
        i, j, k = np.nonzero(packing.inside[slab])
        nodes = to_grid[:3, :3] @ np.array([i + slab.start, j, k], np.float32) + to_grid[:3, 3:]
        coordinates = sample(model.coordinates, nodes)
        # The grid's faces continue beyond it, which is right only for the spinal cord, below.
        on_grid = (nodes <= last).all(axis=0) & (nodes[:2] >= 0).all(axis=0)
        near = np.flatnonzero(on_grid & (sample_atlas(atlas.domain, coordinates)[0] > 0.5))
        rows, coordinates = packing.span(slab).start + near, coordinates[:, near]
        priors, values = sample_atlas(atlas.priors, coordinates), tissues.channels[:, rows]
        best = _posterior(priors, values, nodes[:, near], model, parameters).argmax(axis=0)
        best = _follow_tissues(best, labels[rows], priors, parameters.min_tissue_prior)
        # A cavity, or a ventricle that the warp falls short of, is no solid structure.
        is_csf = (labels[rows] == 1) & (_csf_share(values, tissues) > parameters.pure_csf)
        is_cavity = is_csf & ~_IS_FLUID[best]
        classes[rows] = np.where(is_cavity, classes[rows], best)
        is_right[rows] = coordinates[0] > 0

    map_blocks(refine, slabs)
    sides = (is_right != tissues.is_mirrored).view(np.uint8)
    return _NUMBERS[2 * classes + sides]


def _posterior(
    priors: Array,
    values: Array,
    nodes: Array,
    model: StructureModel,
    parameters: StructureParameters,
) -> Array:
    """Prior times Gaussian likelihood, `(classes, voxels)`. Channels are independent."""
    posterior = priors * sample(model.prior_weights, nodes / 2)
    for channel, local, deviation in zip(values, model.means, model.deviations, strict=True):
        errors = sample(local, nodes / 2) - channel
        squares = np.square(errors)
        between = (priors * squares).sum(axis=0) - np.square((priors * errors).sum(axis=0))
        variance = deviation**2 + parameters.partial_volume * np.maximum(between, 0) + 1e-12
        posterior *= np.exp(squares * (-0.5 / variance)) + parameters.outlier_likelihood
    return posterior


def _csf_share(values: Array, tissues: TissueMaps) -> Array:
    """Where intensities lie on the line from GM, at 0, to CSF, at 1. No prior has a say."""
    csf, gray = tissues.means[:2]
    direction = csf - gray
    return direction @ (values - gray[:, None]) / (direction @ direction + 1e-12)


def _follow_tissues(classes: Array, labels: Array, priors: Array, min_prior: float) -> Array:
    """Let the tissue labels choose among a cortex, its white matter and the CSF around it."""
    for by_label in (_CEREBRUM, _CEREBELLUM):
        own = by_label[labels]
        possible = priors[own, np.arange(len(own))] > min_prior
        classes = np.where(np.isin(classes, by_label) & possible, own, classes)
    return classes
