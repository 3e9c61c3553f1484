"""The worm's edge map and distance transform, for display as an overlay."""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, Mask, Point
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.image import Image
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.initialization import initialize_with_cost
from wormtrail.core.segment.regions.search import RegionSearch
from wormtrail.core.segment.run import SegmentationRequest
from wormtrail.core.segment.settings import BoundaryCost
from wormtrail.core.segment.worm.graph import WeightedGraph, compute_distance_transform
from wormtrail.core.segment.worm.guided import GuidedTracer
from wormtrail.core.segment.worm.region_guided import RegionGraph
from wormtrail.core.segment.worm.settings import WormSettings
from wormtrail.core.segment.worm.unguided import build_image_graph


@dataclass(frozen=True, eq=False)
class EdgeMap:
    edges: Mask
    distance_map: Float32Array
    """The distance to the nearest edge, in cells of the worm's grid."""
    grid_to_pixels: FloatArray
    """(2, 3): the affine map from the grid's (x, y, 1) to image pixels."""


def compute_edge_map(
    image: Image,
    prior: Prior | None = None,
    click: Point | None = None,
    boundary_cost: BoundaryCost = BoundaryCost.LEARNED,
) -> EdgeMap:
    """Return the graph that the worm uses for `click`, or that of the whole `image` if `click` is None."""
    view = CanonicalView(image)
    interior_point = None if click is None else view.from_pixels(click)
    graph: WeightedGraph
    if prior is not None and interior_point is not None:
        request = SegmentationRequest(view, prior, interior_point, boundary_cost=boundary_cost)
        initialization, predictor = initialize_with_cost(request, prior)
        graph = GuidedTracer(view, prior, predictor, WormSettings()).build_graph(initialization)[0]
    elif interior_point is not None and (candidates := RegionSearch(view).find_around_click(interior_point)):
        graph = RegionGraph.from_region(view, candidates[0].polygon).graph
    else:
        graph = build_image_graph(view)
    origin, unit_x, unit_y = view.to_pixels(graph.patch.to_canonical(np.array([(0.0, 0), (1, 0), (0, 1)])))
    to_pixels = np.column_stack((unit_x - origin, unit_y - origin, origin))
    return EdgeMap(graph.edges, compute_distance_transform(graph.edges, np.inf), to_pixels)
