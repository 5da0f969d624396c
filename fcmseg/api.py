"""`segment`, the front door for images."""

from collections.abc import Sequence
from typing import Any

from fcmseg.base.options import Options, parse_bytes
from fcmseg.base.parallel import limits
from fcmseg.results.result import Segmentation
from fcmseg.segmentation.resolving import run_recipe
from fcmseg.segmentation.sources import Sources, is_dask, is_zarr, load_model
from fcmseg.write.staging import Inputs


def segment(
    source: Any,
    c: int | str | range | None = None,
    *,
    mask: Any = None,
    exclude: Any = None,
    channels: Sequence[Any] = (),
    priors: Sequence[Any] = (),
    model: Any = None,
    spacing: float | Sequence[float] | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
    **options: Any,
) -> Segmentation:
    """Segment a picture, a scan or an array.

    Parameters
    ----------
    source
        A path, an array, or a Pillow or nibabel image. A Zarr store or a Dask array is worked
        through chunk by chunk, and the result's maps are then Dask arrays.
    c
        The number of classes, a range to choose among, or "auto". By default the preset's.
    mask, exclude
        Segment only where `mask` is set and `exclude` is not.
    channels
        Further scans of the same subject, on the same grid.
    priors
        A prior probability map for each tissue, on the scan's grid.
    model
        Apply this instead of fitting: a segmentation's `model`, or the path of a summary.json.
    spacing
        An element's size along each axis, in place of the file's.
    threads, max_memory
        Limits such as 4 and "512M". The result does not depend on them.
    **options
        The command's other options, under the same names: `m`, `method`, `preset`, `space`,
        `features`, `bands`, `standardize`, `min_size`, `smooth`, `bias`, `contrast`, `margin`,
        `seed`, `channel_axis`.

    Examples
    --------
    >>> segment([[0, 10], [240, 250]], c=2, preset="plain").labels.tolist()
    [[1, 1], [2, 2]]
    """
    chosen = Options(c=c, **options)  # type: ignore[arg-type]
    sources = Sources(source, _several(channels), mask, exclude, _several(priors), model, spacing)
    memory = parse_bytes(max_memory)
    with limits(threads, memory):
        stored = None if model is None else load_model(model)
        if is_zarr(source) or is_dask(source):
            from fcmseg.chunked.results import segment_chunked

            if result := segment_chunked(sources, chosen, stored, threads, memory):
                return result
        scene = sources.load(chosen)
        found = run_recipe(scene, chosen, stored)
        origin = sources.origin(chosen, scene)
    return Segmentation(found, origin, Inputs(sources.paths()), threads, memory)


def _several(sources: Any) -> tuple[Any, ...]:
    return tuple(sources) if isinstance(sources, list | tuple) else (sources,)
