"""A picture of the mask's outline on the scan, for visual quality control."""

import numpy as np

from fcmseg.base.image import Array, Image, Mask
from fcmseg.render.views import choose_views
from fcmseg.spatial.morphology import dilate

RIM_MM = 5  # Enough to show the skull's inner table, and too little to show a face.
_SLICES, _SIDE = (0.2, 0.35, 0.55, 0.7, 0.85), 240
_OUTLINE = (255, 60, 60)


def draw_outline(image: Image, scan: Array, inside: Mask, rim_mm: float) -> Array:
    """The mask's outline on the head, in five slices along each axis."""
    from PIL import Image as Pillow

    low, high = np.quantile(scan[::3, ::3, ::3][inside[::3, ::3, ::3]], [0, 0.99]).tolist()
    panels: list[list[Array]] = []
    for depth in _SLICES:
        views = choose_views(image, inside, 2 * _SIDE, depth)
        scale = _SIDE / max(max(view.extent) for view in views)
        panels.append([])
        for view in views:
            size = [max(round(side * scale), 1) for side in view.extent]
            mask = view.of(inside)
            shown = dilate(
                mask, np.rint(rim_mm / np.divide(view.extent[::-1], mask.shape)).astype(int)
            )
            gray = np.where(shown, (view.of(scan) - low) / (high - low or 1), 0)
            gray, mask = (
                np.asarray(
                    Pillow.fromarray(plane.astype(np.float32)).resize(
                        size, Pillow.Resampling.BILINEAR
                    )
                )
                for plane in (gray.clip(0, 1) * 255, mask)
            )
            panel = np.zeros((_SIDE, _SIDE, 3), np.uint8)
            part = panel[(_SIDE - size[1]) // 2 :, (_SIDE - size[0]) // 2 :][: size[1], : size[0]]
            part[:] = gray[..., None]
            part[dilate(mask > 0.5) > (mask > 0.5)] = _OUTLINE
            panels[-1].append(panel)
    return np.hstack([np.vstack(column) for column in panels])
