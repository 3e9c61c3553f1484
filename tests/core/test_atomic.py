"""Durability of replaced files."""

import errno
import os
import sys
from pathlib import Path

import pytest

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import write_files
from wormtrail.core.project.project import Project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems sync by other calls")


@pytest.fixture
def disk_events(monkeypatch):
    """A list that records ("sync", inode), ("rename", inode) and ("delete", inode) in order."""
    events, replace, unlink = [], Path.replace, Path.unlink

    def record_rename(path, target):
        events.append(("rename", path.stat().st_ino))
        return replace(path, target)

    def record_deletion(path, missing_ok=False):
        if path.exists():
            events.append(("delete", path.stat().st_ino))
        unlink(path, missing_ok)

    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(("sync", os.fstat(descriptor).st_ino)))
    monkeypatch.setattr(Path, "replace", record_rename)
    monkeypatch.setattr(Path, "unlink", record_deletion)
    return events


def test_export_syncs_content_before_rename_and_new_directories_after(tmp_path, disk_events):
    (path,) = write_files(tmp_path / "new", {"a.png": b"content"}, overwrite=False)
    steps = [("sync", path), ("rename", path), ("sync", path.parent), ("sync", tmp_path)]
    assert disk_events == [(action, target.stat().st_ino) for action, target in steps]


def test_save_as_syncs_new_file_before_deleting_unnamed_project(tmp_path, disk_events):
    path = tmp_path / "a.wormtrail"
    with Project.create() as project:
        project.structures.add("Lesion")
        unnamed_inode = project.path.stat().st_ino
        disk_events.clear()
        project.save_as(path)
    earlier_events = disk_events[: disk_events.index(("delete", unnamed_inode))]
    steps = [("sync", path), ("rename", path), ("sync", tmp_path)]
    assert earlier_events[:3] == [(action, target.stat().st_ino) for action, target in steps]


def fail_sync(monkeypatch, error_number):
    def raise_error(_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", raise_error)


def test_failed_sync_keeps_old_file(tmp_path, monkeypatch):
    path = tmp_path / "a.txt"
    path.write_text("old")
    fail_sync(monkeypatch, errno.EIO)
    with pytest.raises(WormtrailError, match="Cannot write"), replace_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_file_system_without_sync_is_writable(tmp_path, monkeypatch):
    fail_sync(monkeypatch, errno.EINVAL)
    (path,) = write_files(tmp_path, {f"a.{'b' * 245}.png": b"content"}, overwrite=False)
    assert path.read_bytes() == b"content"
