"""Maps as NIfTI, placed like their scan."""

from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from fcmseg.base.image import Array, Image
from fcmseg.base.parallel import blocks

_BLOCK = 1 << 18
_LONGEST_NIFTI1_AXIS = 32767


def write_nifti(path: str | PathLike[str], values: Array, image: Image) -> None:
    """Write a map under a fresh header, which takes nothing from the scan's but its placement.

    Parameters
    ----------
    path
        The file to write; gzipped unless it ends in ".nii". Equal maps give equal bytes.
    values
        Shaped like the image, with or without a last axis of channels. Bool is stored as uint8.
    image
        The scan that the map belongs to.
    """
    if values.dtype == bool:
        values = values.view(np.uint8)
    if values.shape[len(image.shape) :] in ((), (1,)):
        shape = image.shape[: image.geometry.get("axes")]
    else:
        shape = (*(*image.shape, 1, 1)[:3], values.shape[-1])
    header = _fresh_header(shape, values.dtype, image)
    voxels = values.T  # The file's order: first axis fastest.
    with (
        Path(path).open("wb") as file,
        nullcontext(file)
        if Path(path).suffix == ".nii"
        else igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream,
    ):
        stream.write(header.binaryblock[:1])
        stream.flush()  # For equal bytes, as in deflate_quickly.
        stream.write(header.binaryblock[1:] + bytes(4))  # The four zeros say: no extensions.
        for volume in voxels if voxels.ndim > 3 else [voxels]:
            for slab in blocks(len(volume), max(1, _BLOCK // volume[0].size)):
                stream.write(volume[slab].tobytes())


def _fresh_header(shape: tuple[int, ...], dtype: np.dtype[Any], image: Image) -> Any:
    wide = image.geometry.get("nifti2") or max(shape) > _LONGEST_NIFTI1_AXIS
    header: Any = nibabel.Nifti2Header() if wide else nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_data_offset(header.single_vox_offset)
    if fields := image.geometry.get("fields"):
        for name, value in fields.items():
            header[name] = value
        return header
    affine = image.affine
    if affine is None:
        affine = np.diag([*(*(image.spacing or ()), 1, 1, 1)[:3], 1])
    header.set_qform(affine, "aligned")
    header.set_sform(affine, "aligned")
    header.set_xyzt_units("mm")
    return header
