"""Project snapshots, and working copies that another thread modifies."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.progress import Cancelled, ignore_progress
from wormtrail.core.project.project import Project

SHAPE = create_ellipse((40, 30), (20, 12))


def draw_all_outlines(project, lung_id, places):
    with project.step("Draw all"):
        for place in places:
            project.outlines.draw(lung_id, place, [SHAPE])


def create_canceling_callback(call_count):
    calls = []

    def report_progress(fraction, activity):
        calls.append(activity)
        if len(calls) == call_count:
            raise Cancelled

    return report_progress


def test_snapshot_is_unaffected_by_later_changes(project, lung_id, places, snapshot_project):
    project.outlines.draw(lung_id, places[0], [SHAPE])
    snapshot, before = project.create_snapshot(), snapshot_project(project)
    project.outlines.edit(lung_id, places[0], [SHAPE + 1])
    project.cases.remove(places[1].case)
    assert snapshot_project(snapshot) == before != snapshot_project(project)


def test_working_copy_is_saved_immediately_and_applied_on_exit(project, lung_id, places, snapshot_project):
    before, changes = snapshot_project(project), []
    project.add_listener(changes.append)
    with project.open_working_copy(ignore_progress) as working_copy, ThreadPoolExecutor() as pool:
        pool.submit(draw_all_outlines, working_copy, lung_id, places).result()
        assert (snapshot_project(project), changes) == (before, [])
        copy, _ = Project.open_copy(project.path)
        with copy:
            assert len(copy.outlines) == 3
        for change in (project.structures.add, project.undo):
            with pytest.raises(WormtrailError, match="Another change is being saved"):
                change()
    assert [change.places for change in changes] == [places]
    assert (len(project.examples.list_for_structure(lung_id)), project.undo_label) == (3, "Draw all")
    project.undo()
    assert snapshot_project(project) == before


@pytest.mark.parametrize(
    "call_count", [1, 9, 10, 18], ids=["first record", "last record", "first row", "last row"]
)
def test_canceled_working_copy_is_discarded(project, lung_id, places, snapshot_project, call_count):
    before = snapshot_project(project)
    with (
        pytest.raises(Cancelled),
        project.open_working_copy(create_canceling_callback(call_count)) as working_copy,
    ):
        draw_all_outlines(working_copy, lung_id, places)
    assert (snapshot_project(project), project.undo_label) == (before, "Add structure")
    project.close()
    with Project.open(project.path) as reopened:
        assert snapshot_project(reopened) == before


def test_canceling_save_as_or_open_leaves_files_unchanged(project, lung_id, places, tmp_path):
    with pytest.raises(Cancelled):
        project.save_as(tmp_path / "other.wormtrail", create_canceling_callback(2))
    assert not list(tmp_path.glob("*other*"))
    draw_all_outlines(project, lung_id, places)
    project.close()
    with pytest.raises(Cancelled):
        Project.open(project.path, create_canceling_callback(2))
    with Project.open(project.path) as reopened:
        assert len(reopened.outlines) == 3
