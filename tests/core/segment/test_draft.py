from dataclasses import replace

import numpy as np
import pytest
from volume_geometries import GEOMETRIES, compute_voxel_centers

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.label_editing.brush import rasterize_stroke
from wormtrail.core.imaging.label_editing.planes import select_plane_voxels
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume
from wormtrail.core.phantoms.abdomen import generate_abdominal_ct
from wormtrail.core.phantoms.structure_names import LESION, LIVER
from wormtrail.core.segment.interactive.draft import DraftInput, compute_draft


@pytest.fixture(scope="module")
def abdomen():
    return generate_abdominal_ct(0)


def outline_three_planes(geometry, truth, point):
    planes = [ImagePlane(tuple(point), *map(tuple, np.delete(np.eye(3), axis, axis=0))) for axis in range(3)]
    is_cut = np.any(
        [select_plane_voxels(geometry, LabelVolume(truth).box, plane) for plane in planes], axis=0
    )
    return DraftInput(LabelVolume.from_mask(truth & is_cut), outlined_planes=planes)


def compute_draft_dice(volume, marks, truth):
    draft = compute_draft(volume, marks).to_dense(truth.shape)
    return 2 * (draft & truth).sum() / (draft.sum() + truth.sum())


@pytest.mark.parametrize("name", GEOMETRIES)
def test_outlines_alone_give_an_ellipsoid_on_a_constant_image(name):
    geometry = GEOMETRIES[name]
    centers = compute_voxel_centers(geometry)
    center = centers[11, 23, 18]
    truth = np.linalg.norm((centers - center) / (12, 8, 10), axis=-1) < 1
    volume = Volume(np.zeros(geometry.shape, np.int16), geometry)
    assert compute_draft_dice(volume, outline_three_planes(geometry, truth, center), truth) > 0.92


def test_intensities_improve_the_draft_of_a_lobed_organ(abdomen):
    volume, truth = abdomen.volume, abdomen.ground_truth[LIVER]
    marks = outline_three_planes(volume.geometry, truth, np.array([-60.0, -35.0, 25.0]))
    constant_volume = Volume(np.zeros_like(volume.values), volume.geometry)
    assert compute_draft_dice(volume, marks, truth) > 0.96 > compute_draft_dice(constant_volume, marks, truth)


def test_two_strokes_give_the_lesion(abdomen):
    geometry, center = abdomen.volume.geometry, np.array([-86.0, -19.0, 10.5])
    strokes = [
        LabelVolume(*rasterize_stroke(geometry, center - step, center + step, 3)).to_dense(geometry.shape)
        for step in 11 * np.eye(3)[::2]
    ]
    marks = DraftInput(LabelVolume.from_mask(np.any(strokes, axis=0)))
    assert compute_draft_dice(abdomen.volume, marks, abdomen.ground_truth[LESION]) > 0.85


def test_single_voxel_is_preserved_and_no_voxel_is_an_error(abdomen):
    assert compute_draft(abdomen.volume, DraftInput(LabelVolume(np.ones((1, 1, 1), bool)))).mask[0, 0, 0]
    with pytest.raises(WormtrailError, match="needs an outline"):
        compute_draft(abdomen.volume, DraftInput(LabelVolume.from_mask(np.zeros((2, 2, 2), bool))))


def test_stroke_beside_an_outline_changes_the_draft_only_locally():
    geometry = VolumeGeometry.from_affine((12, 50, 56), np.diag([1.5, 1.5, 10, 1]))
    centers = compute_voxel_centers(geometry)
    center = centers[6, 25, 27]
    truth = np.linalg.norm((centers - center) / (22, 18, 35), axis=-1) < 1
    volume = Volume(np.zeros(geometry.shape, np.int16), geometry)
    marks = outline_three_planes(geometry, truth, center)
    foreground = marks.foreground.to_dense(geometry.shape)
    foreground[7, 33:37, 36:42] = True
    before, after = (
        compute_draft(volume, draft_input).to_dense(geometry.shape)
        for draft_input in (marks, replace(marks, foreground=LabelVolume.from_mask(foreground)))
    )
    assert (after & ~before & ~foreground).any()
    is_far = np.linalg.norm(centers - centers[7, 35, 39], axis=-1) > 25
    assert np.count_nonzero((before != after) & is_far) < 0.01 * before.sum()
