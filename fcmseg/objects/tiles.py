"""Objects found tile by tile. Each belongs to the tile that holds its centroid."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from fcmseg.base.image import Array, Mask, Scene
from fcmseg.base.parallel import map_blocks
from fcmseg.maps.tiling import Region, Shape, regions, relative, shifted, tile_with_halo, widened
from fcmseg.objects.detection.detect import detect
from fcmseg.objects.detection.parameters import Detector
from fcmseg.objects.detection.runs import Runs
from fcmseg.objects.measures import Table, mean_columns, ring_labels, shape_columns
from fcmseg.objects.parts import Part, crossings_of, stitched
from fcmseg.objects.sampling import Grid, cropped
from fcmseg.objects.signals import TISSUE_STRIDE, Signal
from fcmseg.segmentation.memory import LARGEST_TILE, TILE_BYTES_PER_ELEMENT, confirm

# The levels that a byte tells apart. Codes count them from 1, and again within objects.
LEVELS = np.arange(-25, 102) / 50

_HALO = {2: 5, 3: 3}  # Typical radii: half a long object, and what its levels depend on.
_TILE_ELEMENTS = {2: 3 << 19, 3: LARGEST_TILE}  # With the halo.
_HALOS_A_SIDE = 7
_WIDEST_HALO, _LEAST_HALO = 384, 1.5  # Elements, unless that is under so many typical radii.
_CLASS_HALO = 256  # Pixels, at least, once an object of a class has reached past the usual halo.
_TISSUE_GAP = 2  # Typical radii. Gaps up to twice as wide count as tissue.


@dataclass(frozen=True, kw_only=True, eq=False)
class Finder:
    """All that finding and measuring the objects of any part of an image takes.

    Attributes
    ----------
    signal
        What shows the objects. None for those of a class, whose signal is given with the scene.
    expand
        The width of the ring that is measured around each object, in the unit of the spacing.
    white
        The values of black and white, if the densities of stains are measured.
    """

    grid: Grid
    detector: Detector
    signal: Signal | None = None
    split: bool = True
    expand: float | None = None
    white: tuple[float, float] | None = None

    @property
    def diameter(self) -> float:
        """The typical object's, along the finest axis and in the unit of the spacing."""
        finest = self.grid.spacing.argmin()
        return float(2 * self.detector.extents[finest] * self.grid.spacing[finest])

    @property
    def halo(self) -> Shape:
        """A multiple of the strides of the coarse grids, so that all tiles share those."""
        detector, spacing = self.detector, self.grid.spacing
        widest = np.maximum(_WIDEST_HALO, _LEAST_HALO * detector.extents)
        reach = np.minimum(_HALO[len(spacing)] * detector.extents, widest)
        reach += 2 * (self.expand or 0) / spacing
        strides = np.maximum(detector.binning * detector.strides, TISSUE_STRIDE)
        return self.grid.along((np.ceil(reach / strides) * strides).astype(int).tolist(), 0)

    @property
    def tile(self) -> Shape:
        grid, halo = self.grid, self.halo
        most = _TILE_ELEMENTS[len(grid.axes)]
        if len(grid.axes) == 2:  # Or a wide halo would be most of the work.
            most = min(max(most, (_HALOS_A_SIDE * max(halo)) ** 2), LARGEST_TILE)
        return self._tile(grid.shape, halo, most)

    @property
    def wide_halo(self) -> Shape:
        """That for the objects of a class, which may have any size."""
        least = _CLASS_HALO * (len(self.grid.axes) == 2)
        return tuple(reach and max(reach, least) for reach in self.halo)

    @property
    def tile_elements(self) -> int:
        """With the halo."""
        return int(np.minimum(np.add(self.tile, self.halo) + self.halo, self.grid.shape).prod())

    def _tile(self, shape: Shape, halo: Shape, most: int) -> Shape:
        grid = self.grid
        return grid.along(tile_with_halo(grid.of_axes(shape), grid.of_axes(halo), most), 1)

    def find(
        self,
        scene: Scene,
        core: Region,
        corner: Sequence[int],
        layers: Callable[[Region], list[Array]] | None = None,
    ) -> tuple[list[Part], Array]:
        """Find and measure the objects in a part of the image.

        Parameters
        ----------
        scene, core, corner
            What is at hand, the part of it that is wanted, and where it begins in the image.
        layers
            Gives the signal and the soft values of a class in a region of the scene.

        Returns
        -------
        parts
            Those of the core's tiles.
        codes
            For each element of the core, the code of its level, or 0 outside the mask.
        """
        shape = tuple(cut.stop - cut.start for cut in core)
        codes = np.zeros(shape, np.uint8)

        def of_tile(halo: Shape, region: Region) -> Part:
            tile = shifted(region, [cut.start for cut in core])
            window = widened(tile, halo, scene.image.shape)
            own = layers(window) if layers else None
            start = [at + cut.start for at, cut in zip(corner, window, strict=True)]
            out = self.grid.frame(codes[region])
            return self._part(cropped(scene, window), relative(tile, window), start, halo, own, out)

        is_cut = threading.Event()

        def until_cut(region: Region) -> list[Part]:
            parts = [] if is_cut.is_set() else [of_tile(self.halo, region)]
            if any(part.cut for part in parts):
                is_cut.set()
            return parts

        confirm(tile=self.tile_elements)
        each = TILE_BYTES_PER_ELEMENT * self.tile_elements
        by_tile = map_blocks(until_cut, regions(shape, self.tile), bytes_each=each)
        if not is_cut.is_set():
            return [part for parts in by_tile for part in parts], codes
        # A class has large objects: start again with the largest tiles, and join what they cut.
        del by_tile
        confirm(tile=LARGEST_TILE)
        halo, each = self.wide_halo, max(each, TILE_BYTES_PER_ELEMENT * LARGEST_TILE)
        tiles = regions(shape, self._tile(shape, halo, LARGEST_TILE))
        frames = defaultdict(list)
        for part in map_blocks(partial(of_tile, halo), tiles, bytes_each=each):
            frames[*np.delete([cut.start for cut in part.region], self.grid.axes)].append(part)
        return [part for parts in frames.values() for part in stitched(self.grid, parts)], codes

    def _part(
        self,
        scene: Scene,
        core: Region,
        corner: Sequence[int],
        halo: Shape,
        layers: list[Array] | None,
        codes: Array,
    ) -> Part:
        grid, detector, region = self.grid, self.detector, shifted(core, corner)
        data, core, start = grid.frame(scene.image.data), grid.of_axes(core), grid.of_axes(corner)
        inside = None if scene.inside is None else grid.frame(scene.inside)
        shape, area = data.shape[:-1], codes.size if inside is None else inside[core].sum()
        is_glass = inside is not None and not inside.any()
        if self.signal and not self.signal.is_emitted:
            reach = (_TISSUE_GAP * detector.extents).astype(int)
            tissue = self.signal.tissue(data, reach, reach)
            if inside is not None:
                tissue &= inside[(slice(None, None, TISSUE_STRIDE),) * inside.ndim]
            thinned = (slice(c.start // TISSUE_STRIDE, -(-c.stop // TISSUE_STRIDE)) for c in core)
            area, is_glass = tissue[*thinned].mean() * codes.size, not tissue.any()

        if is_glass:
            objects, level = Runs.none(len(shape)), np.zeros(shape, np.float32)
            codes[:] = np.searchsorted(LEVELS, 0) + 1
        else:
            signal = grid.frame(layers[0]) if layers else cast(Signal, self.signal).of(data)
            objects, level = detect(signal, inside, detector, self.split)
            if self.signal and self.signal.name == "hematoxylin":
                colors = _middle_values(objects, data)
                objects = objects.selected(self.signal.has_hematoxylin(colors, detector.contrast))
            if self.signal:
                codes[:] = _codes(level[core], objects.cropped(core))
        if inside is not None:
            codes *= inside[core]

        is_cut = self._are_cut(objects, core, grid.of_axes(halo))
        centroids, (low, high) = objects.centroids + 0.5, _bounds(core)
        whole = objects.selected(((centroids >= low) & (centroids < high)).all(axis=0) & ~is_cut)
        within = objects.selected(is_cut).cropped(core).moved(low[:, 0])
        is_cut[is_cut] = within.sizes > 0
        owned = whole + within.selected(within.sizes > 0)
        places = owned.places(shape)
        soft = grid.frame(layers[1]).ravel()[places] if layers else level.ravel()[places]
        table = shape_columns(owned, grid.spacing) | mean_columns(owned, data, self.white)
        table["mean_membership"] = owned.means(soft if layers else membership(soft))
        if self.expand:
            table |= self._ring_columns(objects, owned, data, inside, core, whole.count)
        keys, owners = crossings_of(objects.selected(is_cut).moved(start), region, grid)
        crossings = np.array([keys, whole.count + owners])
        return Part(region, owned.moved(start), table, float(area), int(is_cut.sum()), crossings)

    def _are_cut(self, objects: Runs, core: Region, halo: Shape) -> Mask:
        """Those that cross a border of the core, and reach past the halo on either side."""
        if not self.detector.parameters.is_class:
            return np.zeros(objects.count, bool)
        (first, last), borders = objects.boxes, _bounds(core)
        reach = np.maximum(borders - first, last + 1 - borders)
        return ((first < borders) & (last >= borders) & (reach >= np.c_[[*halo]])).any(axis=(0, 1))

    def _ring_columns(
        self, objects: Runs, owned: Runs, data: Array, inside: Mask | None, core: Region, whole: int
    ) -> Table:
        """Every object around has its ring too, so that no element is measured twice.

        Only the first `whole` of the `owned` objects have theirs beyond the core.
        """
        labels, spacing = objects.labels(data.shape[:-1]), self.grid.spacing
        rings = ring_labels(labels, inside, self.expand or 0, spacing)
        numbers = np.zeros(objects.count + 1, np.uint32)
        numbers[labels[*owned.starts[:, owned.first_runs]]] = np.arange(1, owned.count + 1)
        own = np.where(numbers <= whole, numbers, 0)[rings]
        own[core] = numbers[rings[core]]
        runs = Runs.of_labels(own, owned.count)
        has_ring = runs.sizes > 0
        table = {"ring_area" if len(spacing) == 2 else "ring_volume": runs.sizes * spacing.prod()}
        for name, means in mean_columns(runs.selected(has_ring), data, self.white).items():
            table[f"ring_{name}"] = np.full(owned.count, np.nan)
            table[f"ring_{name}"][has_ring] = means
        return table


def _bounds(region: Region) -> Array:
    """The starts and the stops, shaped (2, axes, 1)."""
    return np.array([(cut.start, cut.stop) for cut in region]).T[..., None]


def membership(level: Array) -> Array:
    """In the upper of two fuzzy classes with centers 0 and 1, at m = 2. It stays 1 beyond."""
    level = level.clip(0, 1)
    return level**2 / (level**2 + (1 - level) ** 2)


def _middle_values(objects: Runs, data: Array) -> Array:
    """Nearly each object's mean values, from the middle of each of its runs."""
    middles = data[*objects.starts[:-1], objects.starts[-1] + objects.lengths // 2]
    return np.transpose([objects.total(row * objects.lengths) / objects.sizes for row in middles.T])


def _codes(level: Array, objects: Runs) -> Array:
    scaled = level * np.float32(1 / (LEVELS[1] - LEVELS[0]))
    scaled += np.float32(1.5 - LEVELS[0] / (LEVELS[1] - LEVELS[0]))
    codes = scaled.clip(1, len(LEVELS), out=scaled).astype(np.uint8)
    codes.ravel()[objects.places(codes.shape)] += len(LEVELS)
    return codes
