"""The default way, with the atlas. No hard case may be refused."""

import pickle
from pathlib import Path

import nibabel
import numpy as np
import pytest
from nibabel.eulerangles import euler2mat
from PIL import Image
from scipy import ndimage

import fcmseg
from fcmseg.base.errors import InputError, OptionError

pytestmark = pytest.mark.slow


def turned(values, order, *degrees):
    turn, middle = euler2mat(*np.radians(degrees)), np.array(values.shape) / 2
    return ndimage.affine_transform(values, turn, middle - turn @ middle, order=order)


def test_a_real_head_gives_the_tissues_of_its_stripped_brain(colin, stripped):
    assert colin.dice(stripped) > 0.93
    assert np.mean(colin.inside[stripped.labels > 1]) > 0.985
    assert colin.fractions[colin.inside].sum(axis=1) == pytest.approx(1, abs=1e-4)
    quality = colin.result.summary["quality"]
    assert quality["contrast"] == "t1" and quality["atlas_fit"] > 0.3
    assert 1750 < quality["intracranial_volume_ml"] < 2000
    assert "intracranial_volume_ml" not in stripped.summary["quality"]
    assert np.array_equal(stripped.labels > 0, colin.brain > 0)


def test_the_deep_nuclei_are_gray_matter(colin):
    for center in [(-16, -20, 8), (16, -20, 8), (-19, -2, -1), (20, -2, -1)]:
        assert np.mean(colin.labels[colin.ball(center, 3)] == 2) > 0.8


@pytest.mark.parametrize("contrast", ["t1", "t2", "pd", "flair", "infant"])
def test_any_contrast_is_named_without_a_flag(colin, contrast):
    result = colin.segment(colin.scan(contrast))
    assert result.summary["quality"]["contrast"] == contrast.replace("infant", "flair")
    assert colin.dice(result) > 0.82
    assert colin.overlap(result.labels > 0, colin.inside) > 0.96


@pytest.mark.parametrize("contrast", ["t1", "t2", "flair"])
@pytest.mark.parametrize("case", ["ventricles", "tumor", "tight", "slab", "top", "child", "tilted"])
def test_hard_cases_get_the_right_names(colin, contrast, case):
    fractions, truth, affine = colin.fractions.copy(), colin.labels.copy(), colin.affine
    if case == "ventricles":
        wide = ndimage.binary_dilation(np.isin(colin.result.structures, (4, 43)), iterations=5)
        fractions[wide], truth[wide] = (1, 0, 0), 1
    values = colin.scan(contrast, fractions=fractions)
    if case == "tumor":
        values[colin.ball((30, 10, 25), 25)] = 1.4 * values[colin.labels == 2].mean()
    elif case == "tight":
        values, truth = values * (colin.depth > 5), truth * (colin.depth > 5)
    elif case in ("slab", "top"):
        cut = np.s_[35:55] if case == "slab" else np.s_[52:]
        values, truth = values[..., cut], truth[..., cut]
    elif case == "child":
        affine = np.diag([1.2, 1.2, 1.2, 1])
    elif case == "tilted":
        values, truth = (turned(np.pad(v, 8), 0, 15, 10, 25) for v in (values, truth))
    assert colin.dice(colin.segment(values, affine), truth) > 0.7


def test_the_noise_around_an_mp2rage_is_no_tissue(colin):
    noise = np.random.default_rng(1).uniform(0, 1400, colin.head.shape)
    result = colin.segment(np.where((colin.head < 15) & ~colin.inside, noise, colin.scan()))
    assert colin.dice(result) > 0.9 and colin.overlap(result.labels > 0, colin.inside) > 0.96


@pytest.mark.parametrize("contrast", ["t1", "t2", "flair"])
def test_ventricles_that_outgrow_the_warp_stay_fluid(colin, contrast):
    gap = 2 * ndimage.distance_transform_edt(~np.isin(colin.result.structures, (4, 43)))
    fractions, wide = colin.fractions.copy(), (gap < 17) & colin.inside
    fractions[wide] = 1, 0, 0
    result = colin.segment(colin.scan(contrast, fractions=fractions))
    assert np.mean(result.labels[wide] == 1) > 0.9
    assert colin.dice(result, np.where(wide, 1, colin.labels)) > 0.7


@pytest.mark.parametrize("signals", [(580, 185, 158), (8, 73, 63), (22, 191, 238)])
@pytest.mark.parametrize("millimeters", [14, 20])
def test_huge_ventricles_in_a_stripped_scan_of_poor_contrast_keep_their_white_wall(
    colin, signals, millimeters
):
    gap = 2 * ndimage.distance_transform_edt(~np.isin(colin.result.structures, (4, 43)))
    fractions, wide, brain = colin.fractions.copy(), gap < millimeters, colin.depth > 2
    fractions[wide] = 1, 0, 0
    result = colin.segment(colin.scan(signals, noise=5, fractions=fractions) * brain)
    assert colin.dice(result, np.where(wide, 1, colin.labels) * brain) > 0.72
    assert np.mean(result.labels[brain] > 0) > 0.99


def test_the_dark_middle_that_a_coil_leaves_is_no_ventricle(colin):
    middle = ndimage.gaussian_filter(colin.ball((0, -20, 15), 45).astype(float), 12)
    result = colin.segment(colin.scan((40, 386, 349), noise=4) * (1 - 0.7 * middle))
    assert colin.dice(result) > 0.7
    volumes = [np.isin(one.structures, (4, 43)).sum() for one in (result, colin.result)]
    assert volumes[0] < 1.5 * volumes[1]


def test_the_cortex_at_the_edge_of_a_tightly_stripped_t2_is_no_fluid(colin):
    brain = ndimage.binary_fill_holes(ndimage.binary_closing(colin.labels > 1, iterations=2))
    result = colin.segment(colin.scan("t2") * brain)
    cortex = (colin.labels == 2) > ndimage.binary_erosion(brain)
    assert np.mean(result.labels[cortex] == 2) > 0.75


def test_the_wide_fluid_around_a_clear_stripped_t2_stays_and_takes_no_cortex(colin):
    values = np.where(colin.inside, colin.scan("t2", noise=1), 0)
    rim = (colin.gap > 0) & (colin.gap <= 2)
    values[rim] = (np.random.default_rng(0).normal(2000, 30, rim.shape) * colin.gain)[rim]
    result = colin.segment(values)
    assert np.mean(result.labels[rim] == 1) > 0.95
    assert np.mean(result.labels[colin.fractions[..., 1] > 0.9] == 2) > 0.97


def test_a_bright_scalp_does_not_draw_the_outline_into_the_skull(colin):
    # As on a spin-echo T1: little contrast in the brain, and fat that outshines all else.
    layers = [colin.inside, colin.gap < 6, colin.gap < 15]
    clean = np.select(layers, [colin.fractions @ (160, 380, 430), 110, 900], 20)
    noise = np.random.default_rng(0).normal(0, 12, clean.shape)
    result = colin.segment(np.abs(ndimage.gaussian_filter(clean, 0.6) + noise))
    assert colin.overlap(result.labels > 0, colin.inside) > 0.96


@pytest.mark.parametrize("contrast", ["pd", "flair"])
def test_a_face_that_was_zeroed_amid_noisy_air_does_not_mislead(colin, contrast):
    values = np.pad(colin.scan(contrast), 16, "edge")
    values[:, 90:, :45] *= np.pad(colin.gap < 5, 16)[:, 90:, :45]
    assert colin.dice(colin.segment(values), np.pad(colin.labels, 16)) > 0.82


def test_a_cut_head_has_no_intracranial_volume(colin):
    summary = colin.segment(colin.head[..., :65]).summary
    assert "intracranial_volume_ml" not in summary["quality"]
    assert "does not cover" in summary["notes"][0]


def test_flips_and_permutations_carry_over_exactly_whatever_the_header_says(colin):
    result = colin.segment(colin.head[::-1, :, ::-1].transpose(2, 0, 1))
    assert np.array_equal(result.soft, colin.fractions[::-1, :, ::-1].transpose(2, 0, 1, 3))
    assert "left and right" in result.summary["notes"][0] and not colin.result.summary["notes"]


def test_threads_do_not_matter(colin):
    assert np.array_equal(colin.segment(colin.head, threads=1).soft, colin.fractions)


@pytest.mark.parametrize(
    "change",
    [
        lambda values: values * 1e-12,
        lambda values: np.where(values > 0, values, np.nan),
        lambda values: (values - values.mean()) / values.std(),
    ],
    ids=["tiny", "NaN background", "z-scored"],
)
def test_the_same_signal_gets_the_same_labels(colin, stripped, change):
    assert np.array_equal(colin.segment(change(colin.brain)).labels, stripped.labels)


@pytest.mark.parametrize("fault", ["wrapped", "hot voxel", "vessels", "stripes", "field", "scored"])
def test_faults_of_the_signal_change_few_labels(colin, stripped, fault):
    values, brain = colin.brain.copy(), colin.brain > 0
    if fault == "wrapped":
        values = (values * 32768 / np.quantile(values[brain], 0.98)).astype(int).astype(np.int16)
    elif fault == "hot voxel":
        values[45, 50, 50] = 1e7
    elif fault == "vessels":
        values[(np.random.default_rng(1).random(values.shape) < 0.001) & brain] = 1200
    elif fault == "stripes":
        values[..., ::2] *= 1.12
    elif fault == "field":
        values *= 1 + 0.25 * np.sin(np.linspace(-2, 2, values.shape[1]))[:, None]
    else:
        values = (values - values[brain].mean()) / values[brain].std() * brain
    assert np.mean((colin.segment(values).labels == stripped.labels)[brain]) > 0.95


@pytest.mark.parametrize("store", [np.float32, np.abs, lambda v: np.rint(v.clip(0))])
def test_the_ripples_of_a_resampled_brain_are_background(colin, stripped, store):
    result = colin.segment(store(ndimage.shift(np.pad(colin.brain, 5), 0.3, order=3)))
    assert np.sum(result.labels > 0) == pytest.approx(np.sum(stripped.labels > 0), rel=0.1)


def test_a_mask_that_fits_the_head_stands(colin):
    values = colin.scan("t2")
    masked = colin.segment(values, mask=colin.nifti(colin.inside))
    assert np.array_equal(masked.labels > 0, colin.inside)
    assert not masked.summary["notes"]
    assert colin.dice(masked, colin.segment(values * colin.inside).labels) > 0.97


@pytest.mark.parametrize("contrast", ["t1", "t2"])
@pytest.mark.parametrize("millimeters", [6, 14])
def test_bone_and_scalp_under_a_loose_mask_get_no_label(colin, contrast, millimeters):
    result = colin.segment(colin.scan(contrast), mask=colin.nifti(colin.gap <= millimeters))
    assert np.mean(result.labels[(colin.gap > 3) & (colin.gap <= millimeters)] > 0) < 0.1
    assert colin.dice(result) > 0.85
    assert "bone or scalp" in result.summary["notes"][0]


def test_the_noisy_bone_of_an_mp2rage_under_a_slightly_loose_mask_is_no_tissue(colin):
    noise = np.random.default_rng(1).uniform(0, 2000, colin.head.shape)
    values = np.where(colin.inside, colin.scan((12, 95, 180)), noise)
    result = colin.segment(values, mask=colin.nifti(colin.gap <= 4))
    assert np.mean(result.labels[(colin.gap > 0) & (colin.gap <= 4)] > 1) < 0.1


def test_a_mask_around_a_small_part_is_fitted_with_the_whole_head(colin):
    part = colin.ball((25, -60, -30), 25)
    result = colin.segment(colin.head, mask=colin.nifti(part))
    assert np.array_equal(result.labels > 0, colin.inside & part)
    assert colin.dice(result, colin.labels * part) > 0.85


def test_what_is_excluded_takes_no_part(colin):
    hole = colin.ball((30, 10, 25), 14)
    result = colin.segment(np.where(hole, 900, colin.head), exclude=colin.nifti(hole))
    assert not result.labels[hole].any()
    assert colin.dice(result, colin.labels * ~hole) > 0.97


@pytest.mark.parametrize("contrast", [None, "t1"])
@pytest.mark.parametrize("kind", ["noise", "blobs", "shuffled", "slice", "mouse"])
def test_what_is_no_human_brain_is_refused_whatever_the_flags(colin, kind, contrast):
    rng, values = np.random.default_rng(2), colin.brain
    blobs = ndimage.gaussian_filter(rng.normal(size=values.shape), 3 * (kind == "blobs"))
    if kind in ("noise", "blobs"):
        values = (100 + 20 * blobs / blobs.std()) * colin.inside
    elif kind != "mouse":
        values = values[..., 40:41] if kind == "slice" else rng.permutation(values, axis=1)
    affine = np.diag([0.15, 0.15, 0.15, 1]) if kind == "mouse" else None
    with pytest.raises(InputError, match=r"no_atlas=True.*preset="):
        colin.segment(values, affine, contrast=contrast)


@pytest.mark.parametrize(
    ("radii", "signals"),
    [
        ((0.5, 0.8, 1), (120, 80, 30)),
        ((0.35, 0.7, 0.9, 1), (30, 120, 80, 30)),
        ((0.2, 0.72, 0.92, 1, 1.08, 1.18), (30, 120, 80, 30, 10, 150)),
    ],
)
def test_nested_shells_are_no_brain(colin, radii, signals):
    x, y, z = np.ogrid[-45:46, -54:55, -45:46]
    radius = np.sqrt((x / 34) ** 2 + (y / 42) ** 2 + (z / 31) ** 2)
    values = np.select([radius < one for one in radii], signals)
    with pytest.raises(InputError, match="no human brain"):
        colin.segment(values + np.random.default_rng(0).normal(0, 3, values.shape) * (values > 0))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_head_that_wraps_around_its_volume_is_refused(colin):
    with pytest.raises(InputError, match="no human brain"):
        colin.segment(np.roll(colin.head, (45, 54), (0, 1)))


@pytest.mark.parametrize("tissue", range(3), ids=["csf", "gm", "wm"])
def test_a_map_of_one_tissue_is_no_scan(colin, tissue):
    with pytest.raises(InputError, match="map of one tissue"):
        colin.segment(colin.fractions[..., tissue])


def test_a_map_of_white_matter_in_percent_is_no_scan(colin):
    with pytest.raises(InputError, match="next to no signal"):
        colin.segment(100 * colin.fractions[..., 2])


@pytest.mark.parametrize("contrast", ["t1", "t2", "flair"])
@pytest.mark.parametrize("top", [0.9, 1], ids=["clipped", "whole"])
def test_a_scan_from_0_to_1_with_zeroed_air_and_bone_is_no_map(colin, contrast, top):
    values = colin.scan(contrast)
    values = np.where(colin.inside | (colin.gap > 6) & (colin.head > 30), values, 0)
    values = (values / np.quantile(values[values > 0], top)).clip(0, 1)
    assert colin.dice(colin.segment(values)) > 0.75


def test_smooth_noise_that_fills_its_volume_is_refused(colin):
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=colin.head.shape), 3)
    with pytest.raises(InputError, match="no human brain"):
        colin.segment(100 + 20 * blobs / blobs.std())


@pytest.mark.parametrize(
    ("value", "mask", "message"), [(0, False, "zero"), (5, True, "one value 5")]
)
def test_an_empty_scan_is_refused(colin, value, mask, message):
    with pytest.raises(InputError, match=message):
        colin.segment(
            colin.inside * np.int16(value), mask=colin.nifti(colin.inside) if mask else None
        )


def test_a_wrong_contrast_changes_no_name(colin, stripped):
    result = colin.segment(colin.brain, contrast="t2")
    assert np.array_equal(result.labels, stripped.labels)
    assert "does not look like t2" in result.summary["notes"][0]


def test_priors_help_and_must_be_in_order(colin):
    values = colin.scan(noise=9)
    priors = [colin.nifti(prior) for prior in np.moveaxis(colin.fractions, -1, 0)]
    assert colin.dice(colin.segment(values, priors=priors)) > colin.dice(colin.segment(values))
    with pytest.raises(InputError, match="look like GM, WM, CSF"):
        colin.segment(values, priors=priors[1:] + priors[:1])
    with pytest.raises(OptionError, match="three maps"):
        colin.segment(values, priors=priors[:2])


def test_a_model_serves_scans_of_another_scale_but_not_of_another_contrast(colin):
    result = colin.segment(colin.head * 7, model=colin.result.model)
    assert np.array_equal(result.model.centers, colin.result.model.centers)
    assert result.centers == pytest.approx(7 * colin.result.centers, rel=0.01)
    assert colin.dice(result) > 0.99
    with pytest.raises(InputError, match="contrast differs"):
        colin.segment(colin.scan("flair"), model=colin.result.model)


def test_a_model_of_0_1_is_migrated_to_work_without_the_atlas_unless_told_otherwise(colin):
    stored = Path(__file__).parents[1] / "stored" / "format-1" / "brain.json"
    model = fcmseg.load_model(stored)
    assert (model.method, model.settings["no_atlas"]) == ("pve", True)
    with pytest.raises(InputError, match="skull"):
        colin.segment(colin.head, model=model)
    assert colin.dice(colin.segment(colin.head, model=model, no_atlas=False)) > 0.9


def test_other_counts_of_classes_are_numbered_within_the_skull(colin):
    result = colin.segment(colin.head, c=4)
    assert result.model.class_names == ("1", "2", "3", "4")
    assert np.array_equal(result.labels > 0, colin.inside)
    with pytest.raises(OptionError, match="no structures"):
        result.structures  # noqa: B018


@pytest.mark.parametrize("options", [{"m": 1}, {"method": "gmm"}])
def test_other_rules_keep_the_names(colin, options):
    result = colin.segment(colin.scan("t2"), **options)
    assert result.model.class_names == ("CSF", "GM", "WM")
    assert colin.dice(result) > 0.7


def test_classes_that_leave_the_tissues_are_not_named(colin):
    # Possibilistic centers do not repel each other, and real fluid has no peak to hold one.
    with pytest.raises(InputError, match="not the three tissues"):
        colin.segment(colin.brain, method="pcm")


def test_no_saved_file_shows_more_than_a_rim_of_the_head(colin, tmp_path):
    colin.result.save(tmp_path, maps="all")
    maps = {path.name[:-7]: nibabel.load(path).get_fdata() for path in tmp_path.glob("*.nii.gz")}
    maps = {name: values for name, values in maps.items() if "mni" not in name}
    assert len(maps) > 10 and not any(values[~colin.inside].any() for values in maps.values())
    assert np.allclose(maps["bias"] * maps["corrected"], colin.head * colin.inside, rtol=1e-4)
    check = np.asarray(Image.open(tmp_path / "check.png"))[:720]
    assert 0.005 < np.mean((check == (255, 60, 60)).all(axis=-1)) < 0.05

    faceless = np.where(colin.gap > 12, 0, colin.head)
    drawn = colin.result.result_maps.assignment.extras["check"]
    assert np.array_equal(drawn.func(drawn.args[0], faceless, *drawn.args[2:]), check)


def test_a_result_can_be_pickled(colin):
    copy = pickle.loads(pickle.dumps(colin.result.result_maps.assignment))
    assert np.array_equal(copy.extras["structures"](), colin.result.structures)


def test_a_fuzzy_model_gives_its_own_scan_the_same_memberships_at_any_scale(colin):
    own = colin.segment(colin.brain, method="fcm")
    result = colin.segment(colin.brain * 7, model=own.model)
    assert result.centers == pytest.approx(7 * own.centers, rel=0.002)
    assert np.abs(result.soft - own.soft)[colin.brain > 0].mean() < 0.003
    with pytest.raises(InputError, match="contrast differs"):
        colin.segment(colin.scan("t2"), model=own.model)
