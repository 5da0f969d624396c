"""A folded cortex of known thickness."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from fcmseg.brain.morphometry.cortex import Cortex, find_gray_layer
from fcmseg.spatial.masked import Packing

_SIDE_MM, _EDGE_MM, _DEPTH_MM, _BLADE_MM, _SAMPLES = 48, 6, 12, 3, 3


def folded_cortex(
    thickness: float, gap: float, spacing: Sequence[float] = (1, 1, 1)
) -> tuple[np.ndarray, np.ndarray]:
    """Concentric gyri with round crowns and fundi, oblique to the grid.

    Parameters
    ----------
    thickness, gap
        The cortex's thickness and the width of the CSF in a sulcus, in mm.
    spacing
        The voxel size in mm.

    Returns
    -------
    fractions
        Of CSF, GM and WM, shaped `(3, x, y, z)`.
    scored
        The voxels that are far enough from the faces for their columns to be whole.
    """
    shape = [int(_SIDE_MM / size) for size in spacing]
    axes = [
        (np.arange(count * _SAMPLES, dtype=np.float32) + 0.5) / _SAMPLES * size - _SIDE_MM / 2
        for count, size in zip(shape, spacing, strict=True)
    ]
    turn = Rotation.from_rotvec([0.3, 0.5, 0.2]).as_matrix().astype(np.float32)
    x, y, z = np.tensordot(turn, np.meshgrid(*axes, indexing="ij"), 1)
    half_blade, half_sulcus, top = _BLADE_MM / 2, thickness + gap / 2, _DEPTH_MM / 2
    half = half_blade + half_sulcus
    across = np.abs((np.hypot(x + 10, y) + half) % (2 * half) - half)  # From a gyrus's middle.
    crown = np.hypot(across, np.maximum(z - top, 0)) - half_blade
    depth = np.where(z > -top, crown, half_sulcus - np.hypot(half - across, z + top))

    # A sample is a ramp as wide as itself. Where banks touch, it would leave CSF between them.
    white, tissue = (
        np.clip((level - depth) * _SAMPLES / np.mean(spacing) + 0.5, 0, 1)
        for level in (0, thickness)
    )
    if not gap:
        tissue[z < top] = 1
    cells = [size for count in shape for size in (count, _SAMPLES)]
    white, tissue = (one.reshape(cells).mean(axis=(1, 3, 5)) for one in (white, tissue))
    scored = np.zeros(shape, bool)
    scored[tuple(slice(edge := round(_EDGE_MM / size), -edge) for size in spacing)] = True
    return np.float32([1 - tissue, tissue - white, white]), scored


def measured(fractions: np.ndarray, spacing: Sequence[float] = (1, 1, 1)) -> Cortex:
    """The cortex of `(3, x, y, z)` fractions that fill their grid."""
    packing = Packing(np.ones(fractions.shape[1:], bool))
    return find_gray_layer(fractions.reshape(3, -1), packing, spacing)
