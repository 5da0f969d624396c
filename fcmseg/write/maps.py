"""A map in the format in which its input is answered."""

from pathlib import Path

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.spatial.masked import MaskedVolume
from fcmseg.write.png import write_png


def write_map(stem: Path, values: Array | MaskedVolume, image: Image) -> None:
    """Write `values` to `stem` plus the format's extension. PNG holds no floats: TIFF does."""
    if image.format == "nifti":
        from fcmseg.write.nifti import write_nifti

        write_nifti(Path(f"{stem}.nii.gz"), values, image)
        return
    values = np.asarray(values)
    if image.format == "zarr":
        from fcmseg.write.zarr import write_zarr

        write_zarr(stem, values, image)
    elif image.format == "npy":
        single = values.shape[len(image.shape) :] == (1,)
        np.save(Path(f"{stem}.npy"), values[..., 0] if single else values)
    elif image.format == "png" and values.dtype in (np.uint8, np.uint16):
        write_png(Path(f"{stem}.png"), values)
        if image.georeference:
            from fcmseg.write.side_files import write_side_files

            write_side_files(Path(f"{stem}.png"), image)
    else:
        from fcmseg.write.tiff import write_tiff

        write_tiff(Path(f"{stem}.tif"), values, image)
