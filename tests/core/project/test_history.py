from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.segmentation import VolumeSegmentation
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, RecordType, VolumeKey

SHAPE = create_ellipse((40, 30), (20, 12))
PROPOSAL = Outline((SHAPE,), ReviewStatus.PROPOSED, OutlineOrigin(OutlineSource.SEGMENTED))
EDITS = {
    "draw": lambda project, structure_id, place, scale: project.outlines.draw(
        structure_id, place, [SHAPE * scale]
    ),
    "draw a ring": lambda project, structure_id, place, scale: project.outlines.draw(
        structure_id, place, [SHAPE, create_ellipse((40, 30), (scale, scale))]
    ),
    "propose": lambda project, structure_id, place, scale: project.outlines.propose(
        structure_id, place, PROPOSAL
    ),
    "edit": lambda project, structure_id, place, scale: project.outlines.edit(
        structure_id, place, [SHAPE * scale]
    ),
    "accept": lambda project, structure_id, place, scale: project.outlines.accept(structure_id, place),
    "reject": lambda project, structure_id, place, scale: project.outlines.reject(structure_id, place),
    "delete": lambda project, structure_id, place, scale: project.outlines.delete(structure_id, place),
    "exclude": lambda project, structure_id, place, scale: [
        project.examples.set_included(example.key, False)
        for example in project.examples.list_for_structure(structure_id)[:1]
    ],
    "mirror": lambda project, structure_id, place, scale: project.examples.add_mirrored(
        structure_id, project.structures.list_all()[-1].id
    ),
    "add structure": lambda project, structure_id, place, scale: project.structures.add(),
    "set alpha": lambda project, structure_id, place, scale: project.structures.set_setting(
        structure_id, "alpha", scale
    ),
    "nest": lambda project, structure_id, place, scale: project.structures.update(
        structure_id, parent_id=project.structures.list_all()[-1].id
    ),
    "remove structure": lambda project, structure_id, place, scale: project.structures.remove(structure_id),
    "calibrate": lambda project, structure_id, place, scale: project.cases.set_calibration(
        place.case, Spacing(scale, scale, LengthBasis.USER)
    ),
    "remove study": lambda project, structure_id, place, scale: project.cases.remove(place.case),
    "set attribute": lambda project, structure_id, place, scale: project.set_attribute(
        place.case, "excluded slices", [int(10 * scale)]
    ),
    "undo": lambda project, structure_id, place, scale: project.undo(),
}


def create_box(scale):
    return LabelVolume(np.ones((3, 20, 5 + int(20 * scale)), np.bool_), (int(scale), 15, 25))


VOLUME_EDITS = {
    "paint": lambda project, structure_id, place, scale: project.volumes.paint(
        VolumeKey(structure_id, place.case), create_box(scale).mask, (0, int(30 * scale), 20)
    ),
    "erase": lambda project, structure_id, place, scale: project.volumes.paint(
        VolumeKey(structure_id, place.case), create_box(scale).mask, (0, 10, 20), erase=True
    ),
    "edit voxels": lambda project, structure_id, place, scale: project.volumes.edit(
        VolumeKey(structure_id, place.case), create_box(scale)
    ),
    "propose voxels": lambda project, structure_id, place, scale: project.volumes.propose(
        VolumeKey(structure_id, place.case),
        VolumeSegmentation(create_box(scale), PROPOSAL.status, PROPOSAL.origin),
    ),
    "delete voxels": lambda project, structure_id, place, scale: project.volumes.delete(
        VolumeKey(structure_id, place.case)
    ),
    "keep inside": lambda project, structure_id, place, scale: project.outlines.nest_structure(
        structure_id, project.structures.list_all()[-1].id
    ),
}
FILE_COUNTER = count()


@settings(max_examples=20, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.sampled_from(list(EDITS)), st.integers(0, 1), st.integers(0, 1), st.floats(0.01, 2)),
        min_size=5,
        max_size=20,
    )
)
def test_random_edits_round_trip_through_undo_redo_and_reopening(
    tmp_path, write_random_images, snapshot_project, edits
):
    project = Project.create(tmp_path / f"{next(FILE_COUNTER)}.wormtrail")
    with project.step("Begin", undoable=False):
        case_ids = project.cases.add(write_random_images(tmp_path / "films"))
        project.structures.add()
        project.outlines.draw(project.structures.add(), Place(case_ids[0]), [SHAPE])
    assert_edits_round_trip(project, [Place(case_id) for case_id in case_ids], edits, snapshot_project)


@settings(max_examples=20, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(VOLUME_EDITS)) | st.sampled_from(list(EDITS)),
            st.integers(0, 1),
            st.integers(0, 1),
            st.floats(0.01, 2),
        ),
        min_size=5,
        max_size=20,
    )
)
def test_random_edits_of_label_volumes_round_trip(tmp_path, write_random_volume, snapshot_project, edits):
    project = Project.create(tmp_path / f"{next(FILE_COUNTER)}.wormtrail")
    with project.step("Begin", undoable=False):
        [case_id] = project.cases.add(write_random_volume(tmp_path / "volume", shape=(5, 60, 80)))
        project.volumes.edit(VolumeKey(project.structures.add(), case_id), create_box(1))
        project.outlines.draw(project.structures.add(), Place(case_id, 1), [SHAPE])
    assert_edits_round_trip(project, [Place(case_id, 1), Place(case_id, 2)], edits, snapshot_project)


def assert_edits_round_trip(project, places, edits, snapshot_project):
    states, changes = [snapshot_project(project)], []
    project.add_listener(changes.append)
    for name, structure_index, place_index, scale in edits:
        changes.clear()
        with suppress(WormtrailError, IndexError):
            (EDITS | VOLUME_EDITS)[name](
                project, project.structures.list_all()[structure_index].id, places[place_index], scale
            )
        if changes and name == "undo":
            states.pop()
        elif changes:
            states.append(snapshot_project(project))
        assert len(changes) <= 1
        assert snapshot_project(project) == states[-1]
    for state in states[-2::-1]:
        project.undo()
        assert snapshot_project(project) == state
    assert not project.undo_label
    for state in states[1:]:
        project.redo()
        assert snapshot_project(project) == state
    project.close()
    with Project.open(project.path) as reopened:
        assert snapshot_project(reopened) == states[-1]


def test_step_groups_changes_into_one_undo_entry(project, lung_id, places):
    changes = []
    project.add_listener(changes.append)
    with project.step("Propagate"):
        for place in places:
            project.outlines.propose(lung_id, place, PROPOSAL)
    assert [change.places for change in changes] == [places]
    assert project.undo_label == "Propagate"
    assert project.undo().affects_record_types(RecordType.OUTLINE)
    assert (len(project.outlines), project.redo_label) == (0, "Propagate")


def test_failed_step_is_rolled_back(project, lung_id, places, snapshot_project):
    before, label = snapshot_project(project), project.undo_label
    with pytest.raises(WormtrailError), project.step("Half"):
        project.outlines.draw(lung_id, places[0], [SHAPE])
        project.outlines.accept(lung_id, places[1])
    assert (snapshot_project(project), project.undo_label) == (before, label)


def test_non_undoable_step_preserves_history(project, lung_id, places):
    project.outlines.draw(lung_id, places[0], [SHAPE])
    project.undo()
    with project.step("Propose ahead", undoable=False):
        project.outlines.propose(lung_id, places[1], PROPOSAL)
    assert (project.undo_label, project.redo_label) == ("Add structure", "Draw")
    project.undo()
    assert len(project.outlines) == 0
    project.redo()
    assert project.outlines.get(lung_id, places[1]).status is ReviewStatus.PROPOSED
