"""An image made ready for strokes: all that does not depend on them is computed once."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from fcmseg.base.lazy import Once
from fcmseg.base.parallel import in_background, memory_budget, thread_count
from fcmseg.base.settings.options import Options
from fcmseg.features.filter_bank import FilterBank
from fcmseg.features.rows import feature_rows
from fcmseg.features.space import FeatureSpace
from fcmseg.regions.cells import Binning, Cells, Totals
from fcmseg.regions.features import SuperpixelFeatures, superpixel_features
from fcmseg.regions.superpixels import SuperpixelParameters, binned, find_superpixels
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.values import choose_space, require_elements
from fcmseg.strokes.image import BinnedImage, MemorySource, PixelFeatures, Source, Window
from fcmseg.strokes.sampling import Sample, sample_image

_SUPERPIXELS = SuperpixelParameters(
    cells=600_000, volume_cells=600_000, cells_each=32, voxels_each=12, evenness=0.002
)
_SUPERPIXELS_0_2 = replace(_SUPERPIXELS, volume_cells=1 << 21, longest_side=4)
_MOST_0_2_IN_CHUNKS = 1 << 24  # Elements. Beyond, cells of that size would not fit in memory.
_COLOR_SAMPLE = 4096
_FEW_CELLS = 1 << 18  # A second thread loses more on these, to page faults, than it gains.
_SIDE_BY_SIDE = 400 << 20  # Bytes that the superpixels and the filters may take together.


@dataclass(frozen=True, eq=False)
class PreparedImage(BinnedImage):
    """With its superpixels and, if it has `pixels`, a sample of those."""

    find_regions: Once[SuperpixelFeatures]
    sample: Sample | None

    @property
    def regions(self) -> SuperpixelFeatures:
        return self.find_regions()


def prepare(
    source: Source, options: Options, stored: ImageModel | None, share_held: float = 1 / 4
) -> PreparedImage:
    """Bin the image, find its superpixels, and sample its pixels' features.

    Parameters
    ----------
    source
        The image. Features other than color need a `MemorySource`.
    options
        Resolved options.
    stored
        A model that sets the feature space and the bank. None: they are made for this image.
    share_held
        The pixels' features are computed at once if they fit in this share of the memory budget.
    """
    image, size = source.image, math.prod(source.image.shape)
    memory = source if isinstance(source, MemorySource) else None
    is_0_2 = stored is not None and stored.classifier is None
    keeps_0_2 = is_0_2 and (memory or size <= _MOST_0_2_IN_CHUNKS)
    parameters = _SUPERPIXELS_0_2 if keeps_0_2 else _SUPERPIXELS
    cells = binned(image, lambda one: source.fold(partial(_totals, one), operator.add), parameters)
    require_elements(len(cells.means) > 0)
    color_rows = partial(feature_rows, cells.means, None, clusters=1)
    space = choose_space(source.ranged(), color_rows, options, stored)

    def with_regions() -> SuperpixelFeatures:
        superpixels = find_superpixels(cells, space, parameters)
        if not memory:
            return SuperpixelFeatures(superpixels, space, superpixels.colors)
        values, inside = (memory.whole.data, memory.unsmoothed), memory.whole.inside
        return superpixel_features(superpixels, image, values, inside, space, options)

    # Superpixels take one thread, so the filters and the training of pixels run beside them.
    regions = Once(with_regions)
    is_worth_a_thread = thread_count() > 1 and len(cells.means) > _FEW_CELLS
    if is_worth_a_thread and memory_budget() >= _SIDE_BY_SIDE:
        in_background(regions)
    if is_0_2:
        return PreparedImage(source, cells, None, regions, None)
    bank = stored.classifier.bank if stored and stored.classifier else _bank(source, cells, space)
    pixels = PixelFeatures(space, bank, bank.steps_in(image), bool(cells.counts.sum() < size))
    if memory and 4 * bank.count * size <= share_held * memory_budget():
        pixels = pixels.holding(memory.whole)
    sample = sample_image(BinnedImage(source, cells, pixels), options.seed)
    return PreparedImage(source, cells, pixels, regions, sample)


def _bank(source: Source, cells: Cells, space: FeatureSpace) -> FilterBank:
    colors = space.encode(cells.means[:: len(cells.means) // _COLOR_SAMPLE | 1], many=True)
    return FilterBank.of(source.image, colors, space.name == "lab" and space.mean is None)


def _totals(binning: Binning, window: Window, corner: Sequence[int]) -> Totals:
    return binning.totals(*window, corner)
