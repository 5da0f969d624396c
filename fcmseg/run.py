"""The one pipeline, from sources to a result's maps, and the only switch between memory and chunks.

It imports no kernel until the input is read: the command loads numba meanwhile.
"""

from collections.abc import Collection
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fcmseg.base.image import Scene
from fcmseg.base.progress import reached
from fcmseg.base.settings.options import Options
from fcmseg.segmentation import memory
from fcmseg.segmentation.borrowed import secured
from fcmseg.segmentation.resolving import preset_of, resolve, with_settings
from fcmseg.segmentation.sources import Sources, is_path, load_model

if TYPE_CHECKING:
    from fcmseg.chunked.volume import Volume
    from fcmseg.results.result_maps import ResultMaps
    from fcmseg.segmentation.assignment import Assignment
    from fcmseg.segmentation.image_model import ImageModel


def find(
    sources: Sources, options: Options, *, to_keep: bool = False, maps: Collection[str] = ()
) -> tuple["ResultMaps", Scene]:
    """Segment the sources. The scene holds what tells those apart that are not files.

    Maps `to_keep` stay true when the sources change later. The `maps` that will be
    saved count toward the memory that is needed.
    """
    stored = None if sources.model is None else load_model(sources.model)
    # A model brings the bands to read, and its preset whatever the kind of image.
    options = resolve(options, None, stored) if stored else options
    if opened := in_chunks(sources, options, stored, maps):
        from fcmseg.chunked.result_maps import find_in_chunks

        volume, resolved = opened
        return find_in_chunks(volume, resolved, with_settings(stored, resolved))

    reached("reading", 0.0)
    memory.require_memory_to_read(sources, options, maps)
    scene = sources.load(options)
    scene, check = secured(scene, sources.image) if to_keep else (scene, None)
    reached("clustering", 0.15)
    options = resolve(options, scene.image.kind, stored, sources.given())
    extent = memory.extent_of_scene(scene)
    extent = extent._replace(classes=stored.c) if stored else extent
    if check and not is_path(sources.image):  # The caller's own array is outside the budget.
        extent = extent._replace(borrowed=scene.image.data.nbytes)
    with memory.planned(extent, options, maps) as needed:
        assignment = assign(scene, options, stored)
        if options.objects and not assignment.objects:
            from fcmseg.objects.classes import with_objects

            reached("splitting", 0.4)
            assignment = with_objects(assignment, scene, options, is_fitted=stored is None)

    from fcmseg.results.result_maps import ResultMaps

    return ResultMaps(assignment, check=check, needed=needed), scene


def in_chunks(
    sources: Sources,
    options: Options,
    stored: "ImageModel | None" = None,
    maps: Collection[str] = (),
) -> "tuple[Volume, Options] | None":
    """The opened volume and the resolved options, unless the sources are to be read whole."""
    if not sources.is_chunked:
        return None
    from fcmseg.chunked.opening import needs_whole, open_volume

    volume = open_volume(sources, options)
    resolved = resolve(options, volume.image.kind, stored, sources.given())
    return None if needs_whole(volume, resolved, maps) else (volume, resolved)


def assign(scene: Scene, options: Options, stored: "ImageModel | None" = None) -> "Assignment":
    """Run the recipe of resolved options, which fits a model unless one is given."""
    return resolve_name(preset_of(options).recipe)(scene, options, with_settings(stored, options))
