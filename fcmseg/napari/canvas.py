"""An image that is being painted on: its features are computed once, for any number of strokes."""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.image import Array, Scene
from fcmseg.base.settings.options import Options
from fcmseg.load.annotations.strokes import load_strokes
from fcmseg.results.result import Segmentation
from fcmseg.results.result_maps import ResultMaps
from fcmseg.segmentation.origin import origin_of
from fcmseg.segmentation.resolving import resolve
from fcmseg.segmentation.sources import Sources
from fcmseg.strokes.image import MemorySource
from fcmseg.strokes.preparation import PreparedImage, prepare
from fcmseg.strokes.recipe import assign_whole, check_inputs, follow_strokes, memory_source
from fcmseg.write.staging import Inputs

_SHARE_HELD = 1.0  # Of the memory budget, for the pixels' features: about 10 million pixels.


@dataclass(frozen=True, eq=False)
class Canvas:
    sources: Sources
    options: Options
    scene: Scene
    source: MemorySource
    image: PreparedImage

    @classmethod
    def of(cls, sources: Sources, options: Options) -> "Canvas":
        scene, resolved = sources.load(options), resolve(options, None, None, ["strokes"])
        source = memory_source(scene, resolved)[0]
        return cls(sources, options, scene, source, prepare(source, resolved, None, _SHARE_HELD))

    def segment(self, marks: Array, classify: str | None = None) -> Segmentation:
        """What `fcmseg.segment` gives with these strokes."""
        scene = replace(self.scene, strokes=load_strokes(marks, self.scene.image))
        options = replace(self.options, classify=classify)
        resolved = resolve(options, None, None, ["strokes"])
        check_inputs(True, resolved, None)
        assignment = assign_whole(
            follow_strokes(self.image, scene.strokes, resolved, None), self.source
        )
        origin = origin_of(replace(self.sources, strokes=marks), options, scene)
        return Segmentation(ResultMaps(assignment), origin, Inputs([]))


def painted_numbers(result: Segmentation) -> Array:
    """The labels, with each class under the number that it was painted with."""
    numbers = np.array([0, *map(int, result.model.class_names)])
    assignment = result.result_maps.assignment
    return assignment.layout.paint(
        numbers.astype(np.min_scalar_type(numbers.max()))[assignment.ranking.first]
    )
