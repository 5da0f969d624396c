"""The last pass over a volume: its maps, its totals and its overview."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fcmseg.base.image import Array, Image, Scene
from fcmseg.base.summary import Summary
from fcmseg.chunked.fitting import Fit
from fcmseg.chunked.tasks import reporting
from fcmseg.chunked.thumbnail import Piece, Thumbnail
from fcmseg.chunked.volume import Tile, has_points
from fcmseg.maps.ranking import Ranking
from fcmseg.results.catalog import MAPS, Map, Naming
from fcmseg.results.describe import describe
from fcmseg.results.makers import encode_overview
from fcmseg.results.outputs import write_outputs
from fcmseg.write.zarr import ZarrMap, create_map

_OVERVIEW = MAPS["overview"]


@dataclass(frozen=True)
class _Tally:
    """The totals of labels, of soft values and of what lies between; and a thumbnail's pieces."""

    totals: Array
    pieces: list[Piece]

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(self.totals + other.totals, self.pieces + other.pieces)


def finish(fit: Fit, maps: list[Map], folder: Path = Path()) -> tuple[Summary, bytes | None]:
    """Write any maps. Returns the summary's body and, if it is among `maps`, the overview."""
    if not (maps or fit.is_streamed):
        return describe(fit.found), None
    assign, image, c = fit.assign, fit.found.image, fit.found.model.c
    thumbnail = Thumbnail.of(image, fit.census) if _OVERVIEW in maps else None
    maps = [one for one in maps if one is not _OVERVIEW]
    targets = _create(fit, maps, folder)

    def visit(tile: Tile) -> _Tally:
        if not has_points(tile.scene):
            return _Tally(np.zeros(2 * c + 1), [])
        found = assign(tile.scene)

        def put(stem: Path, values: Array, _: Image) -> None:
            targets[stem.name].put(tile.region, values)

        write_outputs(found, {}, maps, Path(), Naming(), put)
        ranking = found.ranking
        totals = np.hstack([ranking.label_totals, ranking.soft_totals, ranking.between_total])
        return _Tally(totals, thumbnail.pieces_in(tile) if thumbnail else [])

    with reporting("writing", 0.3, 0.95):
        tally = fit.volume.fold(visit, _Tally.__add__)
    none, totals = np.empty(0, bool), tally.totals
    added_up = Ranking(none, none, none, totals[:c], totals[c:-1], float(totals[-1]))
    summary = describe(fit.found, added_up if fit.is_streamed else None)
    if thumbnail is None:
        return summary, None
    return summary, encode_overview(assign(thumbnail.joined(tally.pieces, image)), summary)


def _create(fit: Fit, maps: list[Map], folder: Path) -> dict[str, ZarrMap]:
    """Empty maps with a chunk for each tile. Those of one element tell their names and types."""
    image, targets = fit.found.image, {}

    def create(stem: Path, values: Array, _: Image) -> None:
        targets[stem.name] = create_map(
            stem, image, values.dtype, image.shape, fit.volume.cutter.tile
        )

    element = np.full((1, image.channels), fit.census.extremes[0])
    write_outputs(
        fit.assign(Scene(replace(image, data=element))), {}, maps, folder, Naming(), create
    )
    return targets
