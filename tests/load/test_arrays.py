import numpy as np
import pytest

from fcmseg.base.errors import InputError
from fcmseg.load import load_image


@pytest.mark.parametrize(
    ("shape", "dtype", "channel_axis", "kind", "loaded"),
    [
        ((5, 6), "i2", None, "picture", (5, 6, 1)),
        ((5, 6, 3), "u1", None, "picture", (5, 6, 3)),
        ((5, 6, 3), ">u2", None, "picture", (5, 6, 3)),
        ((5, 6, 4), "f2", None, "picture", (5, 6, 3)),
        ((5, 6, 3), "i2", None, "array", (5, 6, 3, 1)),
        ((5, 6, 3), "?", None, "array", (5, 6, 3, 1)),
        ((3, 5, 6), "u1", 0, "picture", (5, 6, 3)),
        ((3, 5, 6), "f4", 0, "array", (5, 6, 3)),
        ((9,), "f8", None, "array", (9, 1)),
    ],
)
def test_what_an_array_is_taken_for(shape, dtype, channel_axis, kind, loaded):
    image = load_image(np.ones(shape, dtype), channel_axis=channel_axis)
    assert (image.kind, image.data.shape) == (kind, loaded)
    assert image.data.dtype.isnative and image.data.dtype not in (bool, np.float16)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3), (2, 3, 5)])
def test_nan_and_inf_are_left_out_and_the_input_is_untouched(shape):
    values = np.random.default_rng(0).random(shape)
    values[0, 0], values[1, 1] = np.nan, np.inf
    before = values.copy()
    image = load_image(values)
    assert image.valid.reshape(2, 3, -1).all(axis=-1).tolist() == [[0, 1, 1], [1, 0, 1]]
    assert np.array_equal(values, before, equal_nan=True)


def test_an_infrared_band_is_not_taken_for_opacity():
    bands = np.random.default_rng(0).integers(0, 4000, (5, 6, 4), np.uint16)
    for values in (bands, bands / 10000):
        assert np.array_equal(load_image(values).data, values)
    bands[..., 3] = 30000
    assert load_image(bands).channels == 3


def test_the_ends_of_float32_are_gaps():
    assert load_image(np.float32([[-3.4028235e38, 1, 2]])).valid.tolist() == [[0, 1, 1]]


def test_a_masked_array_keeps_its_mask():
    image = load_image(np.ma.masked_equal([[1, -99], [3, 4]], -99))
    assert image.valid.tolist() == [[True, False], [True, True]] and image.value_range == (1, 4)


@pytest.mark.parametrize(
    ("values", "shown"),
    [([0.1, 0.9], (0, 1)), ([-2.0, 7.0], (-2, 7)), ([0.0, 0.01], (0, 0.01)), ([0.5, 0.5], (0, 1))],
)
def test_the_range_over_which_floats_are_shown(values, shown):
    assert load_image([values]).value_range == shown


def test_npy_is_mapped_and_never_a_picture(tmp_path):
    values = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    np.save(path := tmp_path / "a.npy", values)
    image = load_image(path, spacing=(2, 1, 1))
    assert (image.kind, image.format, image.shape) == ("array", "npy", (2, 4, 3))
    assert (image.spacing, image.unit) == ((2, 1, 1), "mm") and not image.data.flags.writeable
    assert np.array_equal(load_image(path, channel_axis=-1).data, values)


def test_npy_that_is_pickled_or_cut_short(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickled"):
        load_image(path)
    np.save(path, np.zeros(1000))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cut short"):
        load_image(path)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.ones((2, 2), complex), {}, "complex128"),
        (np.ones((0, 3)), {}, "no elements"),
        ([[1, 2], [3]], {}, "differ in length"),
        (None, {}, "NoneType"),
        (np.ones((2, 2)), {"channel_axis": 2}, "channel_axis"),
        (np.ones((2, 2)), {"spacing": (1, 1, 1)}, "spacing"),
        (np.ones((2, 2)), {"spacing": (1, 0)}, "spacing"),
    ],
)
def test_refusals_name_the_cause(source, options, message):
    with pytest.raises(InputError, match=message):
        load_image(source, **options)
