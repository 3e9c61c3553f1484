import getpass
from datetime import UTC, datetime

import numpy as np
import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.project.project import Project

SHAPE = create_ellipse((40, 30), (20, 12), 0.4)
ORIGIN = OutlineOrigin(OutlineSource.SEGMENTED, Method.AUTO, "abc", (40.5, 30.25), ((1.0, 2.0),))


def create_proposal(shift=0.0, status=ReviewStatus.PROPOSED):
    return Outline((SHAPE + shift,), status, ORIGIN, np.float64(0.75), (0.5,) * len(SHAPE))


def test_outline_metadata_is_persisted(project, lung_id, places):
    before = datetime.now(UTC)
    project.outlines.propose(lung_id, places[0], create_proposal())
    project.outlines.author = "user b"
    project.outlines.propose(lung_id, places[1], create_proposal())
    project.outlines.edit(lung_id, places[1], [SHAPE + 1])
    project.close()
    with Project.open(project.path) as reopened:
        proposed, edited = (reopened.outlines.get(lung_id, place) for place in places[:2])
    assert np.array_equal(proposed.contours[0], SHAPE)
    assert (proposed.origin, proposed.confidence, proposed.edited) == (ORIGIN, 0.75, False)
    assert (proposed.author, edited.author) == (getpass.getuser(), "user b")
    assert before <= proposed.modified_at <= edited.modified_at <= datetime.now(UTC)
    assert (edited.status, edited.origin, edited.edited) == (ReviewStatus.PROPOSED, ORIGIN, True)
    assert edited.vertex_confidence == ()


@pytest.mark.parametrize(
    ("action", "replaced"),
    [(None, True), ("reject", True), ("accept", False), ("edit", False), ("draw", False)],
)
def test_proposal_does_not_replace_a_user_owned_outline(project, lung_id, places, action, replaced):
    project.outlines.propose(lung_id, places[0], create_proposal())
    if action:
        getattr(project.outlines, action)(
            lung_id, places[0], *([[SHAPE]] if action in ("edit", "draw") else [])
        )
    assert project.outlines.propose(lung_id, places[0], create_proposal(3)) == replaced
    assert np.array_equal(project.outlines.get(lung_id, places[0]).contours[0], SHAPE + 3 * replaced)


def test_propose_rejects_an_accepted_outline(project, lung_id, places):
    with pytest.raises(WormtrailError, match="status=accepted: only the user"):
        project.outlines.propose(lung_id, places[0], create_proposal(status=ReviewStatus.ACCEPTED))


@pytest.mark.parametrize("contour", [SHAPE[:2], SHAPE * np.nan, SHAPE[:, :1]])
def test_invalid_contour_is_rejected_without_changes(project, lung_id, places, snapshot_project, contour):
    before = snapshot_project(project)
    with pytest.raises(WormtrailError, match="An outline"):
        project.outlines.draw(lung_id, places[0], [contour])
    assert snapshot_project(project) == before


def test_stored_contour_is_a_copy_of_the_input_array(project, lung_id, places):
    contour = SHAPE.copy()
    project.outlines.draw(lung_id, places[0], [contour])
    contour += 5
    assert np.array_equal(project.outlines.get(lung_id, places[0]).contours[0], SHAPE)


def test_statuses_are_counted_by_structure_and_case(project, lung_id, places):
    project.outlines.propose(lung_id, places[0], create_proposal(status=ReviewStatus.NEEDS_REVIEW))
    project.outlines.draw(lung_id, places[2], [SHAPE])
    assert project.outlines.statuses() == {
        (lung_id, places[0].case): {ReviewStatus.NEEDS_REVIEW: 1},
        (lung_id, places[2].case): {ReviewStatus.ACCEPTED: 1},
    }


def test_duplicate_structure_names_and_nesting_cycles_are_rejected(project, lung_id):
    structures = project.structures
    with pytest.raises(WormtrailError, match='already a structure named "Lung"'):
        structures.add("  lung ")
    nodule_id = structures.add("Nodule")
    assert structures[nodule_id].color != structures[lung_id].color
    structures.update(nodule_id, parent_id=lung_id)
    with pytest.raises(WormtrailError, match="inside itself"):
        structures.update(lung_id, parent_id=nodule_id)
    structures.remove(lung_id)
    assert structures[nodule_id].parent_id is None
