"""Maps as NIfTI, placed like their scan."""

from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from fcmseg.base.geometry import NiftiGeometry
from fcmseg.base.image import Array, Image
from fcmseg.base.parallel import blocks
from fcmseg.spatial.masked import MaskedVolume
from fcmseg.write.deflate import deflate_parts

_BLOCK = 1 << 18
_LONGEST_NIFTI1_AXIS = 32767


def write_nifti(path: str | PathLike[str], values: Array | MaskedVolume, image: Image) -> None:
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
    dtype = np.dtype(np.uint8) if values.dtype == bool else values.dtype
    if values.shape[len(image.shape) :] in ((), (1,)):
        shape = image.shape[: _geometry(image).ndim]
    else:
        shape = (*(*image.shape, 1, 1)[:3], values.shape[-1])
    _write(path, _fresh_header(shape, dtype, image), _slabs(values))


def write_displacement(path: str | PathLike[str], slabs: Iterable[Array], image: Image) -> None:
    """Write a displacement field as ITK and ANTs store one: five axes, with the intent "vector".

    Parameters
    ----------
    path
        The file to write.
    slabs
        Contiguous float32 parts of the field in LPS mm: by component, and then with x fastest.
    image
        The grid that it lies on.
    """
    header = _fresh_header((*image.shape, 1, 3), np.dtype(np.float32), image)
    header.set_intent("vector")
    _write(path, header, (slab.data.cast("B") for slab in slabs))


def itk_affine(image: Image) -> Array:
    """The matrix from an index to RAS mm by which ITK places this image's maps.

    It may differ from nibabel's. ITK takes a qform before an sform that is sheared or not in
    scanner coordinates, takes the voxel size from `pixdim`, and lays a file with neither along LPS.
    """
    header = _fresh_header(image.shape, np.dtype(np.uint8), image)
    affine, sizes = header.get_sform(), header["pixdim"][1:4]
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0).clip(1e-30)
    is_rigid = np.allclose(axes.T @ axes, np.eye(3), atol=1e-4)
    if header["qform_code"] and not (header["sform_code"] == 1 and is_rigid):
        affine = header.get_qform()
    elif header["sform_code"]:
        affine[:3, :3] = axes * sizes
    else:
        affine = np.diag([*sizes * (-1, -1, 1), 1])
    affine[:3] *= {"meter": 1e3, "micron": 1e-3}.get(header.get_xyzt_units()[0], 1)
    return affine


def placement(affine: Array, space: str) -> dict[str, Any]:
    """The header fields that place a grid in mm, in a space such as "aligned" or "mni"."""
    header: Any = nibabel.Nifti2Header()
    header.set_qform(affine, space)
    header.set_sform(affine, space)
    header.set_xyzt_units("mm")
    names = ("qform", "quatern", "qoffset", "sform", "srow", "pixdim", "xyzt")
    return {name: header[name] for name in header if name.startswith(names)}


def _write(path: str | PathLike[str], header: Any, voxels: Iterable[bytes | memoryview]) -> None:
    parts = chain([header.binaryblock + bytes(4)], voxels)  # The four zeros say: no extensions.
    with Path(path).open("wb") as file:
        file.writelines(parts if Path(path).suffix == ".nii" else deflate_parts(parts, "gzip"))


def _geometry(image: Image) -> NiftiGeometry:
    return image.geometry if isinstance(image.geometry, NiftiGeometry) else NiftiGeometry()


def _slabs(values: Array | MaskedVolume) -> Iterator[bytes | memoryview]:
    if isinstance(values, MaskedVolume) and values.layout.inside.flags.f_contiguous:
        yield from (part.data.cast("B") for part in values.in_fortran_order())
        return
    voxels = np.asarray(values).T  # The file's order: first axis fastest.
    for volume in voxels if voxels.ndim > 3 else [voxels]:
        for slab in blocks(len(volume), max(1, _BLOCK // volume[0].size)):
            yield volume[slab].tobytes()


def _fresh_header(shape: tuple[int, ...], dtype: np.dtype[Any], image: Image) -> Any:
    wide = _geometry(image).is_nifti2 or max(shape) > _LONGEST_NIFTI1_AXIS
    header: Any = nibabel.Nifti2Header() if wide else nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_data_offset(header.single_vox_offset)
    affine = image.affine
    if affine is None:
        affine = np.diag([*(*(image.spacing or ()), 1, 1, 1)[:3], 1])
    for name, value in (_geometry(image).fields or placement(affine, "aligned")).items():
        header[name] = value
    return header
