import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.io.scan import scan
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.segmentation import UncertainRegion, VolumeSegmentation
from wormtrail.core.model.volume import Volume
from wormtrail.core.project import label_blocks
from wormtrail.core.project.cases import StudyChangedError
from wormtrail.core.project.database import ProjectNotEditableError
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.project.stacks import ImageRange, OutlineStack
from wormtrail.core.project.worklist import ReviewStage, accept_case, compute_review_state

SHAPE = (12, 60, 80)
Z, Y, X = np.indices(SHAPE)
RADIUS = np.hypot(X - 35 - Z, (Y - 28) * 1.3)
MASK = (Z >= 2) & (Z < 9) & (RADIUS < 12 + Z) & (RADIUS > 4)
"""A sheared, widening tube, so that every slice has a hole and differs from the others."""
PROPOSAL = VolumeSegmentation(
    LabelVolume.from_mask(MASK),
    ReviewStatus.PROPOSED,
    OutlineOrigin(OutlineSource.SEGMENTED),
    0.8,
    uncertain_regions=(UncertainRegion((30, 20, 4), 5, 120),),
)
CUBE = np.ones((2, 4, 5), np.bool_)
ELLIPSE = create_ellipse((40.3, 30.2), (20, 12))


def get_dense_mask(project, key):
    return project.volumes.get_labels(key).to_dense(SHAPE)


def get_statuses(project, key):
    return {outline.status for outline in project.outlines.get_for_series(*key[:2]).values()}


def count_blobs(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM blobs").fetchone()[0]


def test_proposal_survives_reopening_and_save_as(project, volume_key, tmp_path):
    assert project.volumes.propose(volume_key, PROPOSAL)
    project.volumes.paint(volume_key, MASK, (0, 0, 0), erase=True)
    assert project.volumes.get(volume_key) is None
    project.save_as(tmp_path / "copy.wormtrail")
    project.undo()
    project.close()
    with Project.open(project.path) as reopened:
        stored = reopened.volumes.get(volume_key)
    assert np.array_equal(stored.labels.to_dense(SHAPE), MASK)
    assert (stored.confidence, stored.uncertain_regions) == (0.8, PROPOSAL.uncertain_regions)
    assert stored.modified_at is not None


def test_derived_outlines_are_exact_and_traced_on_demand(project, volume_key):
    label_blocks.trace_block.cache_clear()
    project.volumes.propose(volume_key, PROPOSAL)
    outlines = project.outlines.get_for_series(*volume_key[:2])
    assert sorted(outlines) == [(index, 0) for index in range(2, 9)]
    assert project.outlines.count_case_statuses(volume_key.case_id) == {ReviewStatus.PROPOSED: 7}
    assert project.outlines.statuses() == {volume_key[:2]: {ReviewStatus.PROPOSED: 7}}
    assert len(project.outlines) == project.outlines.count_for_structure(volume_key.structure_id) == 7
    assert compute_review_state(project, volume_key.case_id, []).confidence == 0.8
    assert label_blocks.trace_block.cache_info().misses == 0
    for (index, _), outline in outlines.items():
        assert outline.is_voxel_based
        assert outline is project.outlines.get(*volume_key.get_outline_key(index))
        assert np.array_equal(rasterise(outline.contours, SHAPE[1:]), MASK[index])


def test_stroke_is_one_step_and_stores_only_changed_blocks(project, volume_key):
    project.volumes.propose(volume_key, PROPOSAL)
    labels, changes = project.volumes.get_labels(volume_key), []
    assert project.volumes.get_labels(volume_key) is labels
    project.add_listener(changes.append)
    project.volumes.paint(volume_key, CUBE, (4, -1, 77))
    expected = MASK.copy()
    expected[4:6, :3, 77:] = True
    assert np.array_equal(get_dense_mask(project, volume_key), expected)
    assert np.array_equal(labels.to_dense(SHAPE), MASK)
    assert count_blobs(project.path) == 7 + 2
    assert project.volumes.is_protected(volume_key)
    assert not project.volumes.propose(volume_key, PROPOSAL)
    project.volumes.paint(volume_key, CUBE, (4, -1, 77))
    project.undo()
    assert [(change.volume_keys, [place.slice for place in change.places]) for change in changes] == [
        ([volume_key], [4, 5])
    ] * 2
    assert np.array_equal(get_dense_mask(project, volume_key), MASK)
    project.close()
    assert count_blobs(project.path) == 7


def test_painting_converts_contours_in_the_same_step(project, volume_key):
    key = volume_key.get_outline_key(3)
    project.outlines.draw(*key, [ELLIPSE])
    expected = np.zeros(SHAPE, np.bool_)
    expected[3] = rasterise([ELLIPSE], SHAPE[1:])
    assert project.volumes.get(volume_key) is None
    assert np.array_equal(get_dense_mask(project, volume_key), expected)
    project.volumes.paint(volume_key, CUBE, (2, 28, 38), erase=True)
    expected[3, 28:32, 38:43] = False
    assert np.array_equal(get_dense_mask(project, volume_key), expected)
    assert (len(project.outlines), project.volumes.get(volume_key).drawn_slices) == (1, (3,))
    project.undo()
    assert volume_key not in project.volumes
    assert np.array_equal(project.outlines.get(*key).contours, [ELLIPSE])


def test_contour_edits_change_voxels_without_accepting_the_volume(project, volume_key):
    project.volumes.propose(volume_key, PROPOSAL)
    project.outlines.edit(*volume_key.get_outline_key(3), [ELLIPSE])
    project.outlines.draw(*volume_key.get_outline_key(10), [ELLIPSE])
    project.outlines.delete(*volume_key.get_outline_key(8))
    expected = MASK.copy()
    expected[[3, 10]], expected[8] = rasterise([ELLIPSE], SHAPE[1:]), False
    stored = project.volumes.get(volume_key)
    assert np.array_equal(stored.labels.to_dense(SHAPE), expected)
    assert (stored.status, stored.edited, stored.drawn_slices) == (ReviewStatus.PROPOSED, True, (3, 8, 10))


def test_proposed_slice_returns_an_accepted_volume_to_review(project, volume_key):
    project.volumes.put(volume_key, replace(PROPOSAL, status=ReviewStatus.ACCEPTED))
    proposal = Outline((ELLIPSE,), ReviewStatus.PROPOSED, PROPOSAL.origin)
    assert project.outlines.propose(*volume_key.get_outline_key(10), proposal)
    assert get_statuses(project, volume_key) == {ReviewStatus.PROPOSED}
    assert not project.outlines.propose(*volume_key.get_outline_key(3), proposal)


def test_reviewing_one_slice_decides_the_whole_volume(project, volume_key):
    project.volumes.propose(volume_key, PROPOSAL)
    project.outlines.reject(*volume_key.get_outline_key(4))
    assert get_statuses(project, volume_key) == {ReviewStatus.REJECTED}
    assert project.volumes.get_labels(volume_key).voxel_count == 0
    assert project.volumes.get(volume_key).labels.voxel_count == MASK.sum()
    assert len(project.undo().places) == 7
    accept_case(project, volume_key.case_id)
    assert get_statuses(project, volume_key) == {ReviewStatus.ACCEPTED}
    assert compute_review_state(project, volume_key.case_id, []).stage is ReviewStage.DONE


def test_drawing_replaces_a_rejected_volume_by_contours(project, volume_key):
    project.volumes.propose(volume_key, PROPOSAL)
    project.volumes.reject(volume_key)
    project.outlines.draw(*volume_key.get_outline_key(4), [ELLIPSE])
    assert (volume_key in project.volumes, len(project.outlines)) == (False, 1)


def test_voxel_based_outlines_become_a_label_volume_only_on_a_volume(project, volume_key, lung_id, places):
    outlines = {
        index: Outline(
            trace(MASK[index]),
            ReviewStatus.ACCEPTED,
            OutlineOrigin(OutlineSource.IMPORTED),
            is_voxel_based=True,
        )
        for index in range(2, 9)
    }
    for index, outline in outlines.items():
        project.outlines.put(*volume_key.get_outline_key(index), outline)
    stored = project.volumes.get(volume_key)
    assert np.array_equal(stored.labels.to_dense(SHAPE), MASK)
    assert (stored.status, stored.origin, stored.edited) == (ReviewStatus.ACCEPTED, outlines[2].origin, False)
    project.outlines.edit_mask(lung_id, places[0], MASK[4])
    with pytest.raises(WormtrailError, match="one slice"):
        project.volumes.paint(VolumeKey(lung_id, places[0].case), CUBE, (0, 0, 0))
    project.close()
    with Project.open(project.path) as reopened:
        assert reopened.outlines.get(lung_id, places[0]).is_voxel_based
        assert np.array_equal(reopened.outlines.get_mask(lung_id, places[0]), MASK[4])
        reopened.outlines.edit(lung_id, places[0], [ELLIPSE])
        assert not reopened.outlines.get(lung_id, places[0]).is_voxel_based


def test_inner_volume_is_clipped_to_its_parent_including_holes(project, volume_key):
    project.volumes.edit(volume_key, PROPOSAL.labels)
    inner_key = volume_key._replace(structure_id=project.structures.add("Lesion"))
    box = np.zeros(SHAPE, np.bool_)
    box[3:6, 20:30, 40:70] = True
    filled = (Z >= 2) & (Z < 9) & (RADIUS < 12 + Z)
    project.volumes.paint(inner_key, box, (0, 0, 0))
    assert project.outlines.nest_structure(inner_key.structure_id, volume_key.structure_id) == 3
    assert np.array_equal(get_dense_mask(project, inner_key), box & filled)
    project.volumes.paint(inner_key, box, (1, 0, 0))
    assert np.array_equal(get_dense_mask(project, inner_key), (box | np.roll(box, 1, axis=0)) & filled)
    assert np.array_equal(get_dense_mask(project, volume_key), MASK)


@pytest.mark.parametrize("owner", ["case", "structure"])
def test_removing_the_owner_removes_the_volume(project, volume_key, owner):
    project.volumes.propose(volume_key, PROPOSAL)
    if owner == "case":
        project.cases.remove(volume_key.case_id)
    else:
        project.structures.remove(volume_key.structure_id)
    assert len(project.outlines) == 0
    project.close()
    assert count_blobs(project.path) == 0


def test_changed_pixels_return_the_volume_to_review(project, volume_key, tmp_path, write_random_volume):
    project.volumes.propose(volume_key, PROPOSAL)
    project.volumes.accept(volume_key, as_example=True)
    write_random_volume(tmp_path / "work" / "volume", seed=1)
    project.cases.accept_changed_images(volume_key.case_id)
    assert get_statuses(project, volume_key) == {ReviewStatus.NEEDS_REVIEW}
    assert project.volumes.is_protected(volume_key)
    assert project.examples.list_for_structure(volume_key.structure_id) == []


@pytest.mark.parametrize("slice_index", [3, 7, 10])
def test_a_change_to_any_labeled_slice_is_detected(project, volume_key, monkeypatch, slice_index):
    project.volumes.propose(volume_key, PROPOSAL)
    project.volumes.paint(volume_key, CUBE, (10, 0, 0))
    series, load_image = project.cases.get_stored_series(volume_key.case_id), project.cases._load_case_image
    monkeypatch.setattr(
        project.cases, "_load_case_image", lambda *args: replace(load_image(*args), content_hash="changed")
    )
    series.image(0, 0)
    with pytest.raises(StudyChangedError):
        series.image(slice_index, 0)


def test_labeling_a_loaded_volume_decodes_no_slice(project, volume_key, monkeypatch):
    Volume.from_series(project.cases.get_stored_series(volume_key.case_id))
    monkeypatch.delattr(type(project.cases), "_load_case_image")
    assert project.volumes.propose(volume_key, PROPOSAL)


def test_relinking_compares_the_labeled_pixels(project, volume_key, tmp_path, write_random_volume):
    project.volumes.propose(volume_key, PROPOSAL)
    moved_directory = shutil.move(tmp_path / "work" / "volume", tmp_path / "moved")
    project.volumes.paint(volume_key, CUBE, (0, 0, 0))
    assert project.cases.relink(write_random_volume(tmp_path / "other", seed=1)) == []
    assert project.cases.relink(scan([moved_directory]).series) == [volume_key.case_id]


def test_salvage_loses_only_the_damaged_slice(project, volume_key):
    project.volumes.propose(volume_key, PROPOSAL)
    project.volumes.accept(volume_key, as_example=True)
    block_id = project.volumes.get_record(volume_key).block_ids[4]
    project.close()
    with closing(sqlite3.connect(project.path)) as connection, connection:
        connection.execute("UPDATE blobs SET content = x'00' WHERE id = ?", (block_id,))
    with pytest.raises(ProjectNotEditableError, match="label volume"):
        Project.open(project.path)
    copy, is_complete = Project.open_copy(project.path)
    copy.close()
    assert not is_complete
    with Project.open(copy.path) as reopened:
        assert np.array_equal(get_dense_mask(reopened, volume_key), MASK & (Z != 4))
        assert get_statuses(reopened, volume_key) == {ReviewStatus.NEEDS_REVIEW}


def test_every_slice_of_a_label_volume_is_a_propagation_anchor(project, volume_key):
    project.volumes.propose(volume_key, PROPOSAL)
    anchors = OutlineStack(project, *volume_key[:2]).get_anchors(ImageRange(range(12), range(1)), (4, 0))
    assert sorted(anchors) == [(index, 0) for index in range(2, 9)]
