import numpy as np
import pytest

from fcmseg.objects.detection.contrast import Field
from fcmseg.objects.detection.parameters import CLASS
from fcmseg.objects.detection.scale import estimate_scale, estimate_steps


@pytest.mark.parametrize("given", [1, 5])
def test_the_step_along_z_makes_objects_round(balls, photographed, given):
    mask = balls((24, 60, 60), (15, 15, 15, 10), (40, 40, 40, 12), spacing=(2.5, 1, 1))
    steps = estimate_steps(Field.of(photographed(mask), None), np.array([given, 1.0, 1.0]))
    assert steps == pytest.approx([2.5, 1, 1], rel=0.1)


@pytest.mark.parametrize("gap", [30, 17], ids=["apart", "in chains"])
def test_a_class_has_the_radius_of_its_disks(balls, gap):
    disks = [(y, x, 9) for y in range(20, 140, 30) for x in range(20, 140, gap)]
    field = Field.of(balls((150, 160), *disks), None)
    assert estimate_scale(field, np.ones(2), CLASS).radius == pytest.approx(9, rel=0.12)
