import numpy as np
import pytest
from scipy.spatial import KDTree
from skimage.measure import marching_cubes
from volume_geometries import GEOMETRIES, compute_voxel_centers, create_ball_mask

from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.marching_cubes import ISO_LEVEL, extract_isosurface
from wormtrail.core.imaging.surface import Surface, extract_surface
from wormtrail.core.imaging.surface_rendering import Camera, ColoredSurface, render_surfaces
from wormtrail.core.model.label_volume import LabelVolume

UNIT_GEOMETRY = VolumeGeometry.from_affine((90, 90, 90), np.eye(4))


def extract_ball(geometry, center, radius_mm, max_triangle_count=None):
    labels = LabelVolume.from_mask(create_ball_mask(geometry, center, radius_mm))
    return extract_surface(labels.mask, labels.offset, geometry, max_triangle_count)


def is_watertight(surface):
    edges = np.concatenate([surface.triangles[:, pair] for pair in ([0, 1], [1, 2], [2, 0])])
    return sorted(map(tuple, edges.tolist())) == sorted(map(tuple, edges[:, ::-1].tolist()))


@pytest.mark.parametrize("name", GEOMETRIES)
def test_ball_surface_has_the_true_position_area_and_volume(name):
    geometry = GEOMETRIES[name]
    center = compute_voxel_centers(geometry)[12, 24, 17] + 0.3
    surface = extract_ball(geometry, center, 12)
    radial = surface.vertices - center
    assert np.abs(np.linalg.norm(radial, axis=1) - 12).max() < 0.6 * np.diff(geometry.slice_positions).max()
    assert surface.area_mm2 == pytest.approx(4 * np.pi * 12**2, rel=0.04)
    assert surface.volume_mm3 == pytest.approx(4 / 3 * np.pi * 12**3, rel=0.02)
    assert ((surface.vertex_normals * radial).sum(axis=1) > 0).all()
    assert is_watertight(surface)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 30), (1, 20, 30), (6, 9, 12)])
def test_thin_structure_keeps_its_volume(shape):
    surface = extract_surface(np.ones(shape, bool), (4, 5, 6), UNIT_GEOMETRY)
    assert surface.volume_mm3 == pytest.approx(np.prod(shape), rel=0.03)
    assert is_watertight(surface)


def test_decimation_limits_triangles_and_keeps_a_thin_island():
    center = np.array([40.0, 44.0, 47.0])
    mask = create_ball_mask(UNIT_GEOMETRY, center, 35)
    mask[86, 3, 10:80] = True
    surface = extract_surface(mask, (0, 0, 0), UNIT_GEOMETRY, 6000)
    distances = np.linalg.norm(surface.vertices - center, axis=1)
    assert 2000 < len(surface.triangles) < 7000
    assert np.abs(distances[distances < 45] - 35).max() < 1
    assert np.ptp(surface.vertices[distances >= 45, 0]) > 65


def test_empty_mask_gives_an_empty_surface():
    surface = extract_surface(np.zeros((0, 0, 0), bool), (0, 0, 0), UNIT_GEOMETRY)
    assert (len(surface.triangles), surface.area_mm2, surface.volume_mm3) == (0, 0, 0)


@pytest.fixture(scope="module")
def scene():
    """A large red ball, and a small green one that is anterior, superior and on the patient's left."""
    return [
        ColoredSurface.from_color(extract_ball(UNIT_GEOMETRY, (45, 45, 45), 20), (255, 0, 0)),
        ColoredSurface.from_color(extract_ball(UNIT_GEOMETRY, (55, 15, 53), 6), (0, 255, 0)),
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_renderer_shows_and_picks_the_nearest_surface(scene, step):
    frame = render_surfaces(scene[::step], Camera(np.full(3, 45.0), 40), (201, 161))
    red_index, green_index = (0, 1)[::step]
    index, point = frame.pick_surface(120, 64)
    assert index == green_index
    assert point == pytest.approx((55, 9, 53), abs=0.5)
    assert frame.pixels[64, 120] >> 8 & 255 > 180
    index, point = frame.pick_surface(100, 80)
    assert index == red_index
    assert point == pytest.approx((45, 25, 45), abs=0.5)
    assert frame.pixels[80, 100] >> 16 & 255 > (frame.pixels[108, 125] >> 16 & 255) + 80
    y, x = np.indices(frame.pixels.shape)
    radii = np.hypot(x - 100, y - 80)
    assert (frame.surface_indices[radii < 39] >= 0).all()
    assert (frame.surface_indices[radii > 42] == -1).all()
    assert frame.pick_surface(0, 0) is None
    assert frame.pick_surface(201, 80) is None


def test_rotation_moves_the_near_side_with_the_drag(scene):
    camera, size, near_point = Camera(np.full(3, 45.0), 40), (201, 161), np.array([45.0, 25, 45])
    assert camera.rotate_by(np.pi / 2, 0).to_screen(near_point, size) == pytest.approx((140.25, 80, 0))
    assert camera.rotate_by(0, np.pi / 2).to_screen(near_point, size) == pytest.approx((100, 120.25, 0))
    assert camera.pan_by((7, -3), size).to_screen(near_point, size)[:2] == pytest.approx((107, 77))
    assert not (render_surfaces(scene, camera.rotate_by(np.pi, 0), size).surface_indices == 1).any()


@pytest.mark.parametrize("is_fractional", [False, True])
def test_isosurface_of_noise_is_watertight_and_matches_scikit_image(is_fractional):
    rng = np.random.default_rng(0)
    mask = np.pad(rng.random((14, 17, 19)) < 0.5, 1)
    values = (mask * rng.uniform(0.6, 1, mask.shape)).astype(np.float32) if is_fractional else mask
    surface = Surface(*extract_isosurface(values))
    vertices, triangles, _, _ = marching_cubes(values, ISO_LEVEL)
    expected = Surface(vertices[:, ::-1].astype(np.float64), triangles.astype(np.int64))
    edges = {tuple(edge) for pair in ([0, 1], [1, 2], [2, 0]) for edge in surface.triangles[:, pair].tolist()}
    assert is_watertight(surface) and {start for start, _ in edges} == set(range(len(surface.vertices)))
    if is_fractional:  # Ambiguous faces are resolved by sign alone, so only the vertices on edges agree.
        on_edges = [mesh.vertices[(mesh.vertices % 1 == 0).sum(axis=1) == 2] for mesh in (surface, expected)]
        assert len(on_edges[0]) == len(on_edges[1])
        assert KDTree(on_edges[1]).query(on_edges[0])[0].max() < 1e-4
    else:
        assert len(surface.triangles) == len(triangles)
        assert (surface.area_mm2, surface.volume_mm3) == pytest.approx(
            (expected.area_mm2, expected.volume_mm3), rel=1e-3
        )
