"""The ways in for a Zarr or Dask image: `segment`'s, and the command's."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import dask.array as da
import numpy as np

from fcmseg.base.errors import import_extra
from fcmseg.base.image import Scene
from fcmseg.base.lazy import cached
from fcmseg.base.options import Options
from fcmseg.base.summary import Summary
from fcmseg.chunked.fitting import Fit, fit_volume, needs_whole
from fcmseg.chunked.opening import open_volume
from fcmseg.chunked.saving import finish, save_volume
from fcmseg.chunked.tasks import hashing_on_workers
from fcmseg.results.folder import ResultFolder
from fcmseg.results.result import Segmentation, save_result
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.segmentation.resolving import resolve, run_recipe
from fcmseg.segmentation.sources import Sources, load_model
from fcmseg.write.staging import Inputs


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedSegmentation(Segmentation):
    """A segmented Zarr or Dask image. Its maps are Dask arrays, and are saved as Zarr."""

    fit: Fit = field(kw_only=True)

    @cached
    def labels(self) -> da.Array:  # type: ignore[override]
        """Classes 1 to c, and 0 outside the mask."""
        return self._lazy("labels", np.min_scalar_type(self.model.c))

    @cached
    def between(self) -> da.Array:  # type: ignore[override]
        """Where the two largest soft values differ by less than the margin."""
        return self._lazy("between", bool)

    @cached
    def soft(self) -> da.Array:  # type: ignore[override]
        """float32 soft values with the classes last, and 0 outside the mask."""
        return self._lazy("soft", np.float32, self.model.c)

    def _lazy(self, name: str, dtype: Any, *trailing: int) -> da.Array:
        assign = self.fit.assign
        return self.fit.volume.lazy_map(
            lambda scene: getattr(Segmentation(assign(scene), {}, Inputs()), name), dtype, *trailing
        )

    def _describe(self) -> Summary:
        return finish(self.fit, [])[0]

    def _write(self, place: ResultFolder, chosen: tuple[str, ...]) -> Summary:
        return save_volume(self.fit, place, chosen)

    def _limits(self) -> AbstractContextManager[Any]:
        stack = ExitStack()
        stack.enter_context(super()._limits())
        stack.enter_context(hashing_on_workers())
        return stack

    def _repr_png_(self) -> bytes:
        with self._limits():
            return finish(self.fit, ["overview"])[1] or b""


def segment_chunked(
    sources: Sources,
    options: Options,
    model: ImageModel | None,
    threads: int | None,
    max_memory: int | None,
) -> ChunkedSegmentation | None:
    """None where the options need the whole image, and it fits in memory."""
    if (fit := _fitted(sources, options, model)) is None:
        return None
    # What is no file is known by the fingerprint that the first pass took of all the values.
    digest: Any = np.frombuffer(fit.census.digest.encode(), np.uint8)
    scene = Scene(replace(fit.found.image, data=digest), digest, digest)
    with hashing_on_workers():
        origin = sources.origin(options, scene)
    inputs = Inputs(sources.paths())
    return ChunkedSegmentation(fit.found, origin, inputs, threads, max_memory, fit=fit)


def save_chunked(
    sources: Sources, options: Options, place: ResultFolder, chosen: tuple[str, ...]
) -> Summary:
    """Segment a Zarr store into a folder, and return the summary."""
    # Tiles already run side by side. Zarr's own threads would come on top of --threads.
    import_extra("zarr", "dask", "reading Zarr").config.set({"async.concurrency": 1})
    model = None if sources.model is None else load_model(sources.model)
    if fit := _fitted(sources, options, model):
        return save_volume(fit, place, chosen)
    return save_result(run_recipe(sources.load(options), options, model), place, chosen)


def _fitted(sources: Sources, options: Options, model: ImageModel | None) -> Fit | None:
    # A model brings its bands, which the volume needs, and its preset, whatever the kind.
    volume = open_volume(sources, resolve(options, "array", model) if model else options)
    options = resolve(options, volume.image.kind, model)
    if needs_whole(volume, options, bool(sources.priors)):
        return None
    return fit_volume(volume, options, model)
