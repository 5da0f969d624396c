import importlib.util
import json
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import fcmseg
from fcmseg.base.errors import InputError, OptionError

AFFINE = np.diag([2.0, 2, 2, 1])
SIGNALS = {  # CSF, GM, WM
    "t1": (40, 95, 130),
    "t2": (250, 125, 90),
    "pd": (220, 195, 160),
    "flair": (30, 130, 100),
}
REAL_BRAIN = Path(__file__).parents[2] / "data" / "brain.nii.gz"


@cache
def phantom(ventricles=1.0):
    """A folded brain on 2 mm voxels, with true fractions from a 1 mm grid."""
    x, y, z = np.meshgrid(
        *(np.arange(n, dtype=np.float32) - n / 2 for n in (160, 192, 152)),
        indexing="ij",
        sparse=True,
    )
    depth = 65 * (1 - np.sqrt((x / 65) ** 2 + ((y - 1) / 80) ** 2 + (z / 60) ** 2))
    folds = np.abs(np.sin(x / 7 + 1) + np.sin(y / 8) + np.sin(z / 7 + 2))
    pial = np.minimum(depth - 3, np.maximum(6 * folds - 1, depth - 16))
    hollow = ((np.abs(x - 1) - 10) / 6) ** 2 + (y / 25) ** 2 + (z / 9) ** 2 < ventricles**2
    tissue = np.where(hollow, 0, np.digitize(pial, [0, 6]))
    fractions = np.stack(
        [(tissue == k).reshape(80, 2, 96, 2, 76, 2).mean(axis=(1, 3, 5)) for k in range(3)], axis=-1
    )
    depth = depth[::2, ::2, ::2]
    labels = (fractions.argmax(axis=-1) + 1) * (depth > 0)
    return SimpleNamespace(fractions=fractions, depth=depth, inside=depth > 0, labels=labels)


def gain(percent):
    x, y, z = np.meshgrid(
        *(np.linspace(-1, 1, n) for n in (80, 96, 76)), indexing="ij", sparse=True
    )
    return np.exp(percent / 100 * (0.4 * x - 0.2 * z - 0.4 * (y - 0.3) ** 2))


def scan(contrast="t1", noise=2, bias=20, brain=None, head=False):
    brain, signals = brain or phantom(), SIGNALS.get(contrast, contrast)
    around = np.select([brain.depth > -6, brain.depth > -12], [12, 170], 0)
    clean = np.where(brain.inside, brain.fractions @ signals, around) * gain(bias)
    sigma = noise / 100 * max(signals)
    real, imaginary = np.random.default_rng(0).normal(0, sigma, (2, *clean.shape))
    values = np.rint(np.hypot(clean + real, imaginary)).clip(1).astype(np.int16)
    return values if head else values * brain.inside


def nifti(values, affine=AFFINE):
    return nibabel.Nifti1Image(values.astype(np.uint8) if values.dtype == bool else values, affine)


def segment(values, affine=AFFINE, **options):
    return fcmseg.segment(nifti(values, affine), **options)


def agreement(result, truth=None):
    truth = phantom().labels if truth is None else truth
    return np.mean((result.labels == truth)[result.labels > 0])


def fraction_error(result):
    return np.sqrt(np.mean(np.square(result.soft - phantom().fractions)[phantom().inside]))


@pytest.fixture(scope="module")
def usual():
    return segment(scan())


@pytest.fixture
def without_extractor(monkeypatch):
    monkeypatch.setitem(sys.modules, "deepbet", None)


def test_soft_maps_are_tissue_fractions(usual):
    brain = phantom()
    soft, truth = usual.soft[brain.inside], brain.fractions[brain.inside]
    assert fraction_error(usual) < 0.06
    assert soft.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(usual.labels > 0, brain.inside)
    classes = usual.summary["classes"]
    assert [one["name"] for one in classes] == ["CSF", "GM", "WM"]
    assert [one["volume_ml"] for one in classes] == pytest.approx(truth.sum(0) * 0.008, rel=0.04)


def test_quality_figures(usual):
    quality, inside = usual.summary["quality"], phantom().inside
    assert quality["total_volume_ml"] == pytest.approx(inside.sum() * 0.008)
    assert quality["noise_percent"] == pytest.approx(260 / np.median(scan()[inside]), rel=0.3)
    true_range = gain(20)[inside].max() / gain(20)[inside].min()
    assert quality["bias_max"] / quality["bias_min"] == pytest.approx(true_range, rel=0.04)
    assert quality["gm_wm_contrast"] == pytest.approx(35 / 112.5, rel=0.08)


def test_noise_and_bias_are_both_undone():
    values = scan(noise=8, bias=40)
    both = agreement(segment(values))
    assert both > 0.88
    assert both > agreement(segment(values, smooth=False, contrast="t1")) + 0.02
    assert both > agreement(segment(values, bias=False, contrast="t1")) + 0.02


@pytest.mark.parametrize("contrast", SIGNALS)
def test_contrasts_are_named_without_a_flag(contrast):
    result = segment(scan(contrast))
    assert result.summary["quality"]["contrast"] == contrast
    assert result.centers.ravel() / result.centers[1] == pytest.approx(
        np.divide(SIGNALS[contrast], SIGNALS[contrast][1]), rel=0.08
    )
    assert agreement(result) > 0.85


@pytest.mark.parametrize("contrast", SIGNALS)
@pytest.mark.parametrize("case", ["ventricles", "tight", "slab", "slice", "top", "child", "offset"])
def test_hard_cases_get_right_names_or_a_refusal(contrast, case):
    brain = phantom(2.8) if case == "ventricles" else phantom()
    values = scan(contrast, brain=brain) * (brain.depth > (7 if case == "tight" else 0))
    values = values + 400 * (values > 0) * np.int16(case == "offset")
    cut = {"slab": np.s_[30:45], "slice": np.s_[40:41], "top": np.s_[63:64]}.get(case, np.s_[:])
    affine = np.diag([1.4, 1.4, 1.4, 1]) if case == "child" else AFFINE
    try:
        result = segment(values[..., cut].astype(np.int16), affine)
    except InputError as error:
        assert "--contrast" in str(error)
    else:
        assert agreement(result, brain.labels[..., cut]) > 0.75


@pytest.mark.parametrize(
    "signals",
    [(185, 200, 165), (200, 200, 165), (25, 110, 104), (250, 120, 165)],
    ids=["PD with dark fluid", "PD with gray fluid", "flat FLAIR", "newborn T2"],
)
def test_unusual_contrasts_are_refused(signals):
    with pytest.raises(InputError, match="--contrast"):
        segment(scan(signals, noise=3))


def test_a_loose_mask_keeps_the_names():
    result = segment(scan(head=True), mask=nifti(phantom().depth > -4))
    assert np.mean((result.labels == phantom().labels)[phantom().inside]) > 0.88


@pytest.mark.parametrize("contrast", ["t2", "pd"])
@pytest.mark.parametrize(("millimeters", "given"), [(1, False), (5, False), (5, True)])
def test_bone_under_a_loose_mask_is_no_tissue_where_fluid_is_bright(contrast, millimeters, given):
    brain = phantom()
    values = scan(contrast, head=True) * (brain.depth > -millimeters)
    values[28:31, 40:43, 48:51] = 12  # A nucleus rich in iron.
    result = segment(values, contrast=contrast if given else None)
    assert result.summary["quality"]["contrast"] == contrast
    assert np.array_equal(result.labels > 0, brain.inside)
    assert agreement(result) > 0.85
    assert "bone" in result.summary["notes"][0]


@pytest.mark.parametrize("contrast", ["t1", "flair"])
def test_dark_fluid_is_not_taken_for_bone(contrast):
    loose = phantom().depth > -3
    assert np.array_equal(segment(scan(contrast, head=True) * loose).labels > 0, loose)


@pytest.mark.parametrize("store", [np.float32, np.rint, np.abs, lambda v: np.rint(v.clip(0))])
def test_the_ripples_of_a_resampled_brain_are_background(without_extractor, store):
    image = nibabel.load(REAL_BRAIN)
    values = np.pad(image.get_fdata(), 5)
    before, after = (
        segment(one, image.affine).summary["quality"]["total_volume_ml"]
        for one in (values, store(ndimage.shift(values, 0.3, order=3)))
    )
    assert after == pytest.approx(before, rel=0.1)


def test_dust_in_the_background_changes_nothing(usual):
    dust = np.random.default_rng(0).normal(0, 1e-6, phantom().inside.shape)
    result = segment(np.where(phantom().inside, scan(), dust))
    assert np.array_equal(result.labels, usual.labels)


def test_a_poor_t1_scan_is_not_refused():
    image = nibabel.load(REAL_BRAIN)
    values, rng = image.get_fdata(), np.random.default_rng(0)
    gray = np.median(values[values > 0])
    flat = np.minimum(values, gray + (values - gray) / 1.5)
    uneven = flat * rng.normal(1, 0.03, values.shape[2]) + rng.normal(0, gray / 30, values.shape)
    result = segment(np.ceil(uneven.clip(1) * 30 / gray) * (values > 0), image.affine)
    assert agreement(result, fcmseg.segment(image).labels) > 0.75


def test_fluid_that_drowns_in_noise_is_pointed_out(usual):
    assert (
        "hard to tell"
        in segment(scan((208, 195, 160), noise=6), contrast="pd").summary["notes"][-1]
    )
    assert not usual.summary["notes"]


def test_a_mask_wider_than_a_stripped_scan_adds_no_tissue():
    result = segment(scan("t2"), mask=nifti(phantom().depth > -6))
    assert np.array_equal(result.labels, segment(scan("t2")).labels)


def test_a_given_contrast_is_obeyed_and_doubted(usual):
    result = segment(scan(), contrast="t2")
    assert result.centers == pytest.approx(usual.centers[::-1])
    assert "does not look like t2" in result.summary["notes"][0]


@pytest.mark.parametrize("degrade", ["nothing", "thick slices", "few levels", "tight mask"])
def test_a_real_brain_is_segmented(degrade):
    image = nibabel.load(REAL_BRAIN)
    values, affine = image.get_fdata(), image.affine
    if degrade == "thick slices":
        thick = ndimage.uniform_filter1d(values, 3) / ndimage.uniform_filter1d(
            1e-9 + (values > 0), 3
        )
        values, affine = (thick * (values > 0))[..., ::3], affine @ np.diag([1, 1, 3, 1])
    elif degrade == "few levels":
        values = np.ceil(values * 24 / values.max())
    elif degrade == "tight mask":
        values = values * ndimage.binary_erosion(values > 0)
    result = segment(values, affine)
    csf, gm, wm = (one["share"] for one in result.summary["classes"])
    assert result.summary["quality"]["contrast"] == "t1"
    assert csf < 0.12 and 0.45 < gm < 0.7 and 0.28 < wm < 0.48


def test_a_field_changes_few_labels_of_a_real_brain():
    image = nibabel.load(REAL_BRAIN)
    values = image.get_fdata()
    field = 1 + 0.2 * np.sin(np.linspace(-2, 2, values.shape[1]))[:, None]
    before, after = (segment(one, image.affine) for one in (values, values * field))
    assert agreement(after, before.labels) > 0.97


def test_flips_and_permutations_carry_over_exactly(usual):
    turned = segment(scan()[::-1, :, ::-1].transpose(2, 0, 1))
    assert np.array_equal(turned.soft, usual.soft[::-1, :, ::-1].transpose(2, 0, 1, 3))


def test_threads_do_not_matter(usual):
    assert np.array_equal(segment(scan(), threads=1).soft, usual.soft)


@pytest.mark.parametrize(
    "change",
    [
        lambda values: values * 1e-12,
        lambda values: (values * 3.7e9).astype(np.float32),
        lambda values: np.where(values > 0, values, np.nan),
        lambda values: (values - values.mean()) / values.std(),
        lambda values: values[..., None],
    ],
    ids=["tiny", "huge", "NaN background", "z-scored", "4-D"],
)
def test_the_same_signal_gets_the_same_labels(usual, change):
    assert np.array_equal(segment(change(scan())).labels, usual.labels)


def test_negative_voxels_of_a_brain_scored_on_its_own_are_kept():
    values, inside = scan(), phantom().inside
    result = segment((values - values[inside].mean()) / values[inside].std() * inside)
    assert np.array_equal(result.labels > 0, inside)
    assert agreement(result) > 0.92


@pytest.mark.parametrize(
    ("kind", "name"),
    [(nibabel.Nifti2Image, "a.nii"), (nibabel.Nifti1Pair, "a.img"), (nibabel.MGHImage, "a.mgz")],
)
def test_every_format_gets_the_same_labels(usual, tmp_path, kind, name):
    nibabel.save(kind(scan(), AFFINE), tmp_path / name)
    assert np.array_equal(fcmseg.segment(tmp_path / name).labels, usual.labels)


@pytest.mark.parametrize(("unit", "size"), [("meter", 0.002), ("micron", 2000)])
def test_other_units_give_the_same_milliliters(usual, unit, size):
    image = nifti(scan(), np.diag([size, size, size, 1]))
    image.header.set_xyzt_units(unit)
    volumes = [r.summary["classes"][1]["volume_ml"] for r in (fcmseg.segment(image), usual)]
    assert volumes[0] == pytest.approx(volumes[1])


@pytest.mark.parametrize("where", ["scattered", "lump"])
def test_bright_voxels_take_no_class(usual, where):
    values = scan()
    if where == "lump":
        values[20:26, 40:46, 35:40] = 1300
    else:
        values[(np.random.default_rng(1).random(values.shape) < 0.001) & (values > 0)] = 1300
    assert agreement(segment(values), usual.labels) > 0.99


@pytest.mark.parametrize(
    "cut", [np.s_[:], np.s_[25:55], np.s_[40:41]], ids=["all", "slab", "slice"]
)
@pytest.mark.parametrize("air", [0, 1])
@pytest.mark.parametrize("contrast", [None, "t1"])
def test_scalp_is_never_named(without_extractor, cut, air, contrast):
    values = scan(head=True) * ((phantom().depth > -12) | bool(air))
    with pytest.raises(InputError, match=r"skull.*--mask.*--preset plain.*--contrast"):
        segment(values[..., cut], contrast=contrast)


def test_a_mask_that_holds_scalp_is_refused():
    with pytest.raises(InputError, match="tighter --mask"):
        segment(scan(head=True), mask=nifti(phantom().depth > -12))


@pytest.mark.parametrize("grain", [0, 1, 3])
@pytest.mark.parametrize("masked", [False, True])
def test_what_is_no_brain_is_refused(without_extractor, grain, masked):
    blobs = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(80, 96, 76)), grain)
    values = (100 + 20 * blobs / blobs.std()) * (phantom().inside if masked else 1)
    with pytest.raises(InputError, match=r"--mask.*--preset plain"):
        segment(values, np.diag([1.5, 1.5, 1.5, 1]))


def test_a_head_under_its_mask_equals_the_stripped_scan(usual):
    assert np.array_equal(segment(scan(head=True), mask=nifti(phantom().inside)).soft, usual.soft)


@pytest.mark.skipif(not importlib.util.find_spec("deepbet"), reason="needs the brain extra")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_extra_extracts_the_brain():
    image = nibabel.load(REAL_BRAIN)
    brain = np.pad(image.get_fdata(), 10)
    gap = 2 * ndimage.distance_transform_edt(~ndimage.binary_fill_holes(brain > 0))
    head = np.select([gap == 0, gap < 9, gap < 15], [brain, 0.1 * brain.max(), brain.max()], 0)
    result = segment(head, image.affine)
    assert not result.labels[gap >= 9].any()
    assert np.mean(result.labels[brain > 0] > 0) > 0.95
    assert "deepbet" in result.summary["notes"][0]


@pytest.mark.parametrize(
    ("value", "mask", "message"), [(0, False, "zero"), (5, True, "one value 5")]
)
def test_an_empty_scan_is_refused(value, mask, message):
    inside = phantom().inside
    with pytest.raises(InputError, match=message):
        segment(inside * np.int16(value), mask=nifti(inside) if mask else None)


def test_a_lesion_is_left_out(usual):
    lesion = np.zeros_like(phantom().inside)
    lesion[18:28, 40:52, 32:44] = True
    result = segment(np.where(lesion, 400, scan()).astype(np.int16), exclude=nifti(lesion))
    assert np.array_equal(result.labels > 0, phantom().inside & ~lesion)
    assert agreement(result, usual.labels) > 0.99


def test_a_second_channel_helps():
    values, other = scan(noise=8), scan("t2", bias=-30)
    both = segment(values, channels=[nifti(other)])
    assert both.centers.shape == (3, 2)
    assert fraction_error(both) < 0.7 * fraction_error(segment(values))


def test_what_a_further_channel_does_not_cover_is_left_out():
    other, covered = scan("t2"), phantom().inside.copy()
    other[..., 58:] = covered[..., 58:] = 0
    other[40, 48, 38] = 0  # Merely dark.
    result = segment(scan(), channels=[nifti(other)])
    assert np.array_equal(result.labels > 0, covered)
    assert agreement(result) > 0.92
    assert "blank in channel 2" in result.summary["notes"][0]
    with pytest.raises(InputError, match="channel 2 is blank"):
        segment(scan(), channels=[nifti(0 * other)])


def test_priors_help_and_must_be_in_order():
    values = scan(noise=8)
    priors = [nifti(prior) for prior in np.moveaxis(phantom().fractions, -1, 0)]
    assert fraction_error(segment(values, priors=priors)) < 0.9 * fraction_error(segment(values))
    with pytest.raises(InputError, match="look like GM, WM, CSF"):
        segment(values, priors=priors[1:] + priors[:1])
    with pytest.raises(OptionError, match="three maps"):
        segment(values, priors=priors[:2])


def test_a_model_serves_scans_of_another_scale_but_not_of_another_contrast(usual):
    result = segment(scan(bias=-30) * 7, model=usual.model)
    assert np.array_equal(result.model.centers, usual.model.centers)
    assert result.centers == pytest.approx(7 * usual.centers, rel=0.1)
    assert agreement(result) > 0.92
    for contrast in ("t2", "flair"):
        with pytest.raises(InputError, match="contrast differs"):
            segment(scan(contrast), model=usual.model)


def test_other_counts_of_classes_are_numbered():
    result = segment(scan("t2"), c=4)
    assert result.model.class_names == ("1", "2", "3", "4")
    assert np.all(np.diff(result.centers.ravel()) > 0)


@pytest.mark.parametrize("options", [{"m": 1}, {"m": 1.5}, {"method": "gmm"}, {"method": "pcm"}])
def test_other_rules_keep_the_names(options):
    result = segment(scan("flair"), **options)
    assert result.model.class_names == ("CSF", "GM", "WM")
    assert agreement(result) > 0.75


def test_classes_that_leave_the_tissues_are_not_named():
    # Possibilistic centers do not repel each other, and real fluid has no peak to hold one.
    with pytest.raises(InputError, match="not the three tissues"):
        fcmseg.segment(REAL_BRAIN, method="pcm")


def test_saved_maps_show_the_brain_only(usual, tmp_path):
    usual.save(tmp_path, maps="bias,corrected,mask,soft")
    names = "bias", "corrected", "mask"
    bias, corrected, mask = (nibabel.load(tmp_path / f"{n}.nii.gz").get_fdata() for n in names)
    inside = phantom().inside
    assert np.array_equal(mask, inside) and np.array_equal(bias > 0, inside)
    assert np.allclose(bias * corrected, scan(), rtol=1e-5)
    assert np.std(np.log(bias[inside] / gain(20)[inside])) < 0.01
    assert "soft_gm.nii.gz" in json.loads((tmp_path / "summary.json").read_text())["files"]
    again = segment(scan(), model=tmp_path / "summary.json")
    assert np.array_equal(again.labels, usual.labels)
