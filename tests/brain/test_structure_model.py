"""A phantom with a known truth: the atlas's structures, bent by a warp of 3 mm along each axis."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from fcmseg.brain.anatomy.freesurfer import NUMBERS
from fcmseg.brain.anatomy.structures import label_structures
from fcmseg.brain.atlas.classes import GRAY, INTRACRANIAL, WHITE
from fcmseg.brain.atlas.structures import box_grid, load_structure_atlas, sample_atlas
from fcmseg.spatial.masked import Packing

SPACING = 1.5
LEAST_DICE = dict.fromkeys(("lateral ventricle", "thalamus", "caudate", "putamen"), 0.955)
LEAST_DICE |= {"hippocampus": 0.93, "pallidum": 0.85}  # Their borders show least.
# CSF, cortex and white matter, and then the structures that differ from their tissue.
SIGNALS = {
    "t1": ((0.3, 0.9, 1.4), {"putamen": 1.1, "thalamus": 1.15, "pallidum": 1.25}),
    "t2": ((2.1, 1.0, 0.7), {"putamen": 0.9, "thalamus": 0.85, "pallidum": 0.5}),
    "blank": ((1.0, 1.0, 1.0), {}),
}


def phantom(*contrasts):
    """What the tissue model would hand over, and the true numbers."""
    to_atlas, shape = box_grid(SPACING)
    straight = (np.indices(shape) * SPACING + to_atlas[:3, 3, None, None, None]).astype(np.float32)
    bent = straight + 3 * np.sin(np.roll(straight, 1, axis=0) / 18 + 1)
    priors = load_structure_atlas().priors
    classes = sample_atlas(priors, bent).argmax(axis=0)
    truth = np.array([(NUMBERS[name] * 2)[:2] for name in INTRACRANIAL])[classes, (bent[0] > 0) * 1]

    tissue = np.array([(name in GRAY) + 2 * (name in WHITE) for name in INTRACRANIAL])
    channels, rng = [], np.random.default_rng(0)
    for means, own in map(SIGNALS.get, contrasts):
        table = np.array(
            [own.get(name, means[t]) for name, t in zip(INTRACRANIAL, tissue, strict=True)]
        )
        channels.append(ndimage.gaussian_filter(table[classes], 0.4) + rng.normal(0, 0.03, shape))

    def atlas_prior(groups, part):
        pooled = np.array([np.isin(INTRACRANIAL, group) for group in groups], np.float32)
        return sample_atlas(np.tensordot(pooled, priors, 1), straight[:, *part])

    tissues = SimpleNamespace(
        channels=np.array(channels, np.float32).reshape(len(channels), -1),
        means=np.array([SIGNALS[contrast][0] for contrast in contrasts]).T,
        deviations=np.full((3, len(contrasts)), 0.04),
        noise=np.full(len(contrasts), 0.03),
        fractions=SimpleNamespace(labels=(tissue + 1).astype(np.uint8)[classes].ravel),
        packing=Packing(np.ones(shape, bool)),
        lesion_rows=np.empty(0, int),
        lesion_shares=np.empty(0),
        spacing=(SPACING,) * 3,
        to_atlas=to_atlas,
        is_mirrored=False,
        atlas_coordinates=lambda part: straight[:, *part].copy(),
        atlas_prior=atlas_prior,
    )
    return tissues, truth.ravel()


@pytest.mark.slow
@pytest.mark.parametrize("contrasts", [("t1",), ("t2",), ("blank", "t2")])
def test_a_bent_phantom_is_recovered_in_any_contrast_and_from_any_channel(contrasts):
    tissues, truth = phantom(*contrasts)
    structures = label_structures(tissues)
    for name, least in LEAST_DICE.items():
        for ours, true in ((structures == number, truth == number) for number in NUMBERS[name]):
            assert 2 * np.sum(ours & true) / (ours.sum() + true.sum()) > least, name
