from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage, sparse

from wormtrail.core.geometry.contour import compute_normals, create_ellipse, find_closest_points
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.image import Image
from wormtrail.core.segment import live_wire
from wormtrail.core.segment.live_wire import LiveWire

ANGLES = np.linspace(0, 2 * np.pi, 400, endpoint=False)
LOBED_CONTOUR = (100, 80) + (
    create_ellipse((0, 0), (70, 50), vertex_count=400) * (1 + 0.15 * np.sin(5 * ANGLES))[:, None]
)


def render_noisy_image(contour, shape, **header):
    sharp = rasterise([contour], shape) * 100.0
    return Image(ndimage.gaussian_filter(sharp, 1) + np.random.default_rng(0).normal(0, 10, shape), **header)


def create_live_wire(image):
    return LiveWire(image, np.zeros(2), np.array(image.shape[::-1], float))


@pytest.mark.parametrize(
    ("scale", "aspect", "tolerance"), [((1, 1), 1, 0.4), ((2, 1), 2, 0.6), ((6, 6), 1, 0.8)]
)
def test_path_follows_a_curved_boundary(scale, aspect, tolerance):
    true_contour = LOBED_CONTOUR * scale
    wire = create_live_wire(
        render_noisy_image(true_contour, (170 * scale[1], 210 * scale[0]), header_aspect_ratio=aspect)
    )
    for anchor, target in pairwise(true_contour[[0, 100, 200, 300, 0]]):
        path = wire.find_path(tuple(anchor), tuple(target))
        assert np.allclose(path[[0, -1]], [anchor, target])
        assert np.hypot(*(find_closest_points(true_contour, path)[0] - path).T).mean() < tolerance


def test_click_near_the_boundary_snaps_to_it():
    wire = create_live_wire(render_noisy_image(LOBED_CONTOUR, (170, 210)))
    snapped = np.array(
        [
            wire.snap_to_edge(tuple(point), 6)
            for point in (LOBED_CONTOUR + 3 * compute_normals(LOBED_CONTOUR))[::20]
        ]
    )
    assert np.hypot(*(find_closest_points(LOBED_CONTOUR, snapped)[0] - snapped).T).max() < 1


def test_resumed_search_matches_dijkstra():
    rng = np.random.default_rng(1)
    wire = create_live_wire(Image(rng.normal(size=(17, 23))))
    costs, width = wire._costs.astype(int), wire._width
    is_interior = wire._initial_distances > 0
    graph = sparse.lil_array((len(costs), len(costs)))
    for node in np.flatnonzero(is_interior):
        for direction, neighbor in enumerate(node + np.array([1, width + 1, width, width - 1])):
            if is_interior[neighbor]:
                graph[node, neighbor] = graph[neighbor, node] = (
                    costs[node, direction] + costs[neighbor, direction]
                )
    expected_distances = sparse.csgraph.dijkstra(graph, indices=wire._get_node_index((5, 9)))
    for target in map(tuple, rng.uniform(0, 16, (30, 2))):
        wire.find_path((5, 9), target)
        nodes = live_wire._backtrack_path(wire._get_node_index(target), wire._parents)
        assert (
            sum(graph[step] for step in pairwise(nodes)) == expected_distances[wire._get_node_index(target)]
        )


@pytest.mark.parametrize("shape", [(30, 40), (1, 1)])
def test_path_exists_for_a_blank_image_and_out_of_bounds_points(shape):
    path = create_live_wire(Image(np.zeros(shape))).find_path((-5, 3), (90, 3))
    assert np.allclose(path[[0, -1]], [(-5, 3), (90, 3)])
    assert np.abs(path[:, 1] - 3).max() < 0.5
