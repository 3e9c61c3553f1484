import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis.extra.numpy import array_shapes, arrays

from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.project.project import Project


@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays(np.bool_, array_shapes(min_dims=2, max_dims=2, max_side=24)).filter(np.any))
def test_mask_round_trips_through_a_saved_outline(project, lung_id, places, mask):
    project.close()
    with Project.open(project.path) as writing_project:
        writing_project.outlines.draw(lung_id, places[0], trace(mask))
    with Project.open(project.path) as reopened:
        assert np.array_equal(rasterise(reopened.outlines.get(lung_id, places[0]).contours, mask.shape), mask)
