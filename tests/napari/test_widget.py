from pathlib import Path

import nibabel
import numpy as np
import pytest
from magicgui.signature import magic_signature
from napari.layers import Image, Labels, Layer
from npe2 import PluginManifest

import fcmseg
from fcmseg.napari.widget import segment_layer


def layers_of(image, **options):
    """The layers as napari builds them from the widget's result, by name."""
    made = [Layer.create(*parts) for parts in segment_layer(image, **options)]
    return {layer.name.removeprefix(f"{image.name} "): layer for layer in made}


def test_the_manifest_is_installed_and_valid():
    manifest = PluginManifest.from_distribution("fcmseg")
    manifest.validate_imports()
    widget, _ = manifest.contributions.widgets
    command, _ = manifest.contributions.commands
    assert (widget.command, widget.autogenerate) == (command.id, True)
    assert command.python_name == f"{segment_layer.__module__}:segment_layer"
    assert magic_signature(segment_layer).parameters["method"].options["choices"][0] == "auto"


def test_a_picture_gets_label_soft_and_between_layers(sample_photo):
    photo = sample_photo[::8, ::8]
    layers, expected = layers_of(Image(photo, name="photo"), c=2), fcmseg.segment(photo, c=2)
    kinds = {name: type(layer) for name, layer in layers.items()}
    assert kinds == {"soft 1": Image, "soft 2": Image, "labels": Labels, "between": Labels}
    assert np.array_equal(layers["labels"].data, expected.labels)
    assert np.array_equal(layers["between"].data, expected.between)
    assert np.array_equal(layers["soft 2"].data, expected.soft[..., 1])
    assert layers["labels"].get_color(1)[3] == 1
    assert layers["between"].colormap.map(np.uint8([0, 1]))[:, 3].tolist() == [0, 1]


def test_a_volume_three_wide_keeps_its_place_and_mask():
    volume = np.repeat(np.uint8([10, 200]), 4)[:, None, None] * np.ones((8, 6, 3), np.uint8)
    placement = {"scale": (2, 1, 0.5), "translate": (5, 0, -1), "rotate": 30}
    image = Image([volume, volume[::2, ::2, ::2]], rgb=False, name="cells", **placement)
    painted = np.zeros(volume.shape, np.uint8)
    painted[1:7] = np.arange(1, 7)[:, None, None] ** 3
    layers = layers_of(image, mask=Labels(painted, **placement), c=2)
    assert layers["labels"].data[:, 0, 0].tolist() == [0, 1, 1, 1, 2, 2, 2, 0]
    for layer in layers.values():
        assert layer.data.shape == volume.shape
        assert layer.data_to_world((1, 2, 3)) == pytest.approx(image.data_to_world((1, 2, 3)))
    assert layers["labels"].metadata["image"]["spacing"] == pytest.approx([2, 1, 0.5])
    with pytest.raises(fcmseg.InputError, match="not placed like"):
        segment_layer(image, Labels(painted))


def test_notes_become_warnings():
    with pytest.warns(fcmseg.FcmsegWarning, match="flat: it holds only 1 distinct"):
        assert list(layers_of(Image(np.ones((4, 4)), name="flat"))) == [
            "soft 1",
            "labels",
            "between",
        ]


def test_a_stack_of_color_pictures(sample_photo):
    stack = np.stack([sample_photo[:20, :30], sample_photo[-20:, -30:]])
    assert layers_of(Image(stack, rgb=True))["labels"].data.shape == (2, 20, 30)


@pytest.mark.slow
def test_a_brain_gets_named_tissues():
    scan = nibabel.load(Path(__file__).parents[2] / "data" / "brain.nii.gz")
    layers = layers_of(Image(scan.get_fdata(), scale=scan.header.get_zooms()), preset="brain")
    assert list(layers)[:3] == ["soft CSF", "soft GM", "soft WM"]
    assert (layers["labels"].data == fcmseg.segment(scan).labels).mean() > 0.999
