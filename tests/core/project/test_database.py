"""Durability of the project file under crashes, full disks, locks, corruption and version changes."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from resource_limits import drop_privileges, limit_file_size, posix_only

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.project import database, user_data
from wormtrail.core.project.database import ProjectNotEditableError
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place

SHAPE = create_ellipse((40, 30), (20, 12), vertex_count=2000)


@pytest.fixture
def outlined_project(project, lung_id, places):
    for place in places:
        project.outlines.draw(lung_id, place, [SHAPE])
    return project


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@posix_only
def test_completed_edits_survive_sigkill(project, lung_id, places, volume_key):
    project.close()
    command = [sys.executable, Path(__file__).with_name("edit_until_killed.py"), project.path]
    rng, completed_count, interrupted_write_count = random.Random(0), 0, 0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as editor:
        for _ in range(50):
            print(file=editor.stdin, flush=True)
            child_pid = int(editor.stdout.readline())
            completed_count = int(editor.stdout.readline())
            time.sleep(rng.uniform(0, 0.02))
            os.kill(child_pid, signal.SIGKILL)
            completed_count = max([completed_count, *map(int, iter(editor.stdout.readline, "ended\n"))])
            interrupted_write_count += Path(f"{project.path}-journal").exists()
            with Project.open(project.path) as reopened:
                saved_count = reopened.get_attribute("", "edits", int)
                assert saved_count in (completed_count, completed_count + 1)
                for edit_number in range(max(saved_count - 2, 1), saved_count + 1):
                    outline = reopened.outlines.get(lung_id, places[edit_number % 3])
                    assert outline.contours[0].mean(axis=0) == pytest.approx((edit_number, 30))
                assert len(
                    [example.load() for example in reopened.examples.list_for_structure(lung_id)]
                ) == min(saved_count, 3)
                labels = reopened.volumes.get_labels(volume_key)
                assert labels.offset == (saved_count % 8, 5, 7)
                assert np.array_equal(
                    labels.mask, np.random.default_rng(saved_count).random((4, 20, 30)) < 0.5
                )
    assert interrupted_write_count
    assert run_sql(project.path, "PRAGMA integrity_check") == [("ok",)]


@posix_only
@pytest.mark.parametrize("recovery", ["next edit", "save", "save as"])
def test_edit_stays_in_memory_while_the_disk_is_full(
    project, lung_id, places, snapshot_project, tmp_path, recovery
):
    project.outlines.draw(lung_id, places[0], [SHAPE])
    with limit_file_size(project.path.stat().st_size):
        project.outlines.draw(lung_id, places[1], [SHAPE])
        assert "the disk is full" in str(project.save_error)
        for operation in (project.close, lambda: project.save_as(tmp_path / "other.wormtrail")):
            with pytest.raises(WormtrailError, match="the disk is full"):
                operation()
    assert not list(tmp_path.glob("*.wormtrail"))
    match recovery:
        case "next edit":
            project.structures.add()
        case "save":
            project.save()
        case "save as":
            project.save_as(tmp_path / "other.wormtrail")
    assert not project.save_error
    expected = snapshot_project(project)
    project.close()
    with Project.open(project.path) as reopened:
        assert len(reopened.outlines) == 2
        assert snapshot_project(reopened) == expected


@posix_only
@pytest.mark.parametrize("read_only_target", ["directory", "file"])
def test_read_only_project_raises_and_opens_as_a_copy(outlined_project, monkeypatch, read_only_target):
    outlined_project.close()
    with drop_privileges():
        temporary_directory = tempfile.TemporaryDirectory()
        path = Path(temporary_directory.name) / "archive" / "old.wormtrail"
        path.parent.mkdir()
    original = outlined_project.path.read_bytes()
    monkeypatch.setenv("WORMTRAIL_HOME", temporary_directory.name)
    with drop_privileges(), temporary_directory:
        path.write_bytes(original)
        (path.parent if read_only_target == "directory" else path).chmod(0o555)
        with pytest.raises(ProjectNotEditableError, match=r"Cannot write in the directory|read-only"):
            Project.open(path)
        copy, is_complete = Project.open_copy(path)
        with copy:
            assert (is_complete, copy.is_unnamed, len(copy.outlines)) == (True, True, 3)
            if read_only_target == "directory":
                with pytest.raises(WormtrailError, match="Cannot write in the directory"):
                    copy.save_as(path.with_name("new.wormtrail"))
        assert path.read_bytes() == original


def test_project_is_locked_until_closed(outlined_project, snapshot_project):
    for operation in (Project.open, Project.create().save_as):
        with pytest.raises(ProjectNotEditableError, match="open in another Wormtrail window"):
            operation(outlined_project.path)
    script = (
        f"from wormtrail.core.project.project import Project; Project.open({str(outlined_project.path)!r})"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "open in another Wormtrail window" in process.stderr
    expected = snapshot_project(outlined_project)
    copy, _ = Project.open_copy(outlined_project.path)
    with copy:
        assert snapshot_project(copy) == expected
    outlined_project.close()
    with Project.open(outlined_project.path) as second:
        assert snapshot_project(second) == expected
    assert sorted(path.name for path in outlined_project.path.parent.iterdir()) == [
        "films",
        "lungs.wormtrail",
    ]


def test_external_modification_is_not_overwritten(outlined_project):
    run_sql(outlined_project.path, "DELETE FROM records WHERE kind = 'example'")
    outlined_project.structures.add("Heart")
    assert "another program has changed it" in str(outlined_project.save_error)
    assert run_sql(outlined_project.path, "SELECT count(*) FROM records WHERE kind = 'structure'") == [(1,)]


@pytest.mark.parametrize("damage", ["one bit", "a page", "truncated"])
def test_corrupt_file_is_unmodified_and_intact_records_are_salvaged(
    outlined_project, lung_id, places, damage
):
    outlined_project.close()
    data = bytearray(outlined_project.path.read_bytes())
    offset = data.rindex(SHAPE[1000:1002].tobytes())
    if damage == "one bit":
        data[offset] ^= 1
    else:
        page_offset = offset - offset % 4096
        data[page_offset:] = b"" if damage == "truncated" else bytes(4096) + data[page_offset + 4096 :]
    outlined_project.path.write_bytes(data)
    with pytest.raises(ProjectNotEditableError, match="is damaged"):
        Project.open(outlined_project.path)
    copy, is_complete = Project.open_copy(outlined_project.path)
    with copy:
        assert not is_complete
        assert [bool(copy.outlines.get(lung_id, place)) for place in places] == [True, True, False]
        assert len([example.load() for example in copy.examples.list_for_structure(lung_id)]) == 2
    assert outlined_project.path.read_bytes() == data


@pytest.mark.parametrize("content", [b"", b"case,x,y\n", bytes(9000)])
def test_non_project_file_is_rejected(tmp_path, content):
    path = tmp_path / "other.wormtrail"
    path.write_bytes(content)
    with pytest.raises(WormtrailError, match="not a Wormtrail project"):
        Project.open(path)
    with pytest.raises(WormtrailError, match="already exists"):
        Project.create(path)
    assert path.read_bytes() == content


def test_newer_format_version_is_rejected_without_modification(outlined_project):
    outlined_project.close()
    run_sql(outlined_project.path, "PRAGMA user_version = 99")
    before = outlined_project.path.read_bytes()
    for operation in (Project.open, Project.open_copy):
        with pytest.raises(WormtrailError, match="newer Wormtrail"):
            operation(outlined_project.path)
    assert outlined_project.path.read_bytes() == before


@pytest.mark.parametrize("succeeds", [True, False])
def test_migration_is_atomic_and_creates_a_backup(outlined_project, monkeypatch, succeeds):
    outlined_project.close()
    before, version = outlined_project.path.read_bytes(), database.get_format_version()

    def apply_migration(connection):
        connection.execute("DELETE FROM records WHERE kind = 'example'")
        connection.execute("SELECT 1" if succeeds else "SELECT nothing_here")

    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, apply_migration))
    if succeeds:
        Project.open(outlined_project.path).close()
    else:
        with pytest.raises(WormtrailError):
            Project.open(outlined_project.path)
    assert Path(f"{outlined_project.path}.version-{version}.backup").read_bytes() == before
    assert run_sql(outlined_project.path, "PRAGMA user_version") == [(version + succeeds,)]
    assert len(run_sql(outlined_project.path, "SELECT 1 FROM records WHERE kind = 'example'")) == 3 * (
        not succeeds
    )


def test_the_file_uses_no_write_ahead_log(outlined_project):
    assert run_sql(outlined_project.path, "PRAGMA journal_mode") == [("delete",)]


def test_unnamed_project_is_recoverable_until_saved_as(tmp_path, write_random_images):
    Project.create().close()
    unnamed = Project.create()
    [case_id] = unnamed.cases.add(write_random_images(tmp_path / "films", 1))
    unnamed.outlines.draw(unnamed.structures.add(), Place(case_id), [SHAPE])
    assert user_data.find_recoverable_projects() == []
    unnamed.close()
    assert user_data.find_recoverable_projects() == [unnamed.path]
    assert user_data.load_recent_projects() == []
    with Project.open(unnamed.path) as recovered:
        recovered.outlines.delete(recovered.structures.list_all()[0].id, Place(case_id))
        recovered.save_as(tmp_path / "größe #1 100%.wormtrail")
        recovered.undo()
        assert recovered.examples.list_for_structure(recovered.structures.list_all()[0].id)[
            0
        ].load().image.shape == (60, 80)
    assert not list(unnamed.path.parent.iterdir())
    assert user_data.load_recent_projects() == [recovered.path]


def test_removed_case_is_erased_from_the_file(outlined_project, places):
    outlined_project.cases.remove(places[1].case)
    outlined_project.close()
    assert b"film0" in outlined_project.path.read_bytes()
    assert b"film1" not in outlined_project.path.read_bytes()
    assert run_sql(outlined_project.path, "SELECT count(*) FROM blobs") == [(2,)]
