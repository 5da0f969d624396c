"""Small made-up inputs of each usual kind, on which `fcmseg compile` runs the jobs."""

from pathlib import Path

import nibabel
import numpy as np
import tifffile
from PIL import Image as Pillow

from fcmseg.base.image import Array
from fcmseg.brain.atlas.classes import TISSUE_GROUPS, load_atlas

_SIDE = 320
_T1_SIGNALS = {"CSF": 30, "GM": 80, "WM": 125, "soft tissue": 75, "fat": 170, "marrow": 110}


def write_samples(folder: Path) -> None:
    """Write the files that the jobs of `fcmseg compile` name."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:_SIDE, :_SIDE]
    disks = np.hypot(y % 32 - 16, x % 32 - 16) < 9
    colors = np.where(disks[..., None], (90, 60, 150), (225, 170, 200)) - x[..., None] / 10
    photo = (colors + rng.normal(0, 5, colors.shape)).clip(0, 255).astype(np.uint8)
    picture = Pillow.fromarray(photo)
    picture.save(folder / "photo.png")
    picture.save(folder / "photo.jpg")
    picture.resize((4 * _SIDE, 4 * _SIDE)).save(folder / "large.png", compress_level=1)
    picture.save(folder / "animation.gif", append_images=[picture.rotate(5), picture.rotate(9)])
    Pillow.fromarray(np.dstack([photo, x.astype(np.uint8)])).save(folder / "transparent.png")
    Pillow.fromarray(((y % 64 == 16) * (1 + disks)).astype(np.uint8)).save(folder / "strokes.png")

    field = rng.normal(300 + 2000 * disks, 30, (24, _SIDE, _SIDE))
    tifffile.imwrite(folder / "field.tif", field[0].astype(np.uint16))
    tifffile.imwrite(folder / "stack.tif", field[:, :96, :96].astype(np.uint16))
    np.save(folder / "bands.npy", field[:6].astype(np.float32))

    rows = rng.normal(size=(20_000, 64)) + 9 * np.eye(64)[rng.integers(0, 16, 20_000)]
    np.save(folder / "wide.npy", rows.astype(np.float32))
    np.savetxt(folder / "wide.csv", rows[:300], "%.3f", ",")
    np.savetxt(folder / "table.csv", rows[:300, :4], "%.3f", ",", header="a,b,c,d", comments="")

    head, affine = _average_head()
    for name, dtype in ("head", np.int16), ("float", np.float32):
        noisy = np.abs(rng.normal(head, 3)).astype(dtype)
        nibabel.save(nibabel.Nifti1Image(noisy, affine), folder / f"{name}.nii")


def _average_head() -> tuple[Array, Array]:
    """A T1 scan of the atlas's most probable classes, and its affine."""
    level = load_atlas(0).fine
    shares = level.priors([*TISSUE_GROUPS, ["soft tissue"], ["fat"], ["marrow"]])
    half = (shares @ list(_T1_SIGNALS.values()))[level.codes]
    return np.concatenate([half[:0:-1], half]), np.diag([*level.spacing, 1])
