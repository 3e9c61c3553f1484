"""A project whose file is deleted while it is open, or is on a file system without locks."""

import errno
import sys

import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.database import ProjectNotEditableError
from wormtrail.core.project.project import Project

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no flock and keeps open files")


@pytest.mark.parametrize("new_name", ["a.wormtrail", "b.wormtrail"])
def test_deleted_file_is_reported_and_save_as_restores_it(tmp_path, new_name):
    project = Project.create(tmp_path / "a.wormtrail")
    project.structures.add("liver")
    project.path.unlink()
    for operation in (project.close, project.save):
        with pytest.raises(WormtrailError, match=r"deleted or moved\. Use Save as"):
            operation()
    project.save_as(tmp_path / new_name)
    assert not project.save_error
    with pytest.raises(ProjectNotEditableError, match="another Wormtrail window"):
        Project.open(tmp_path / new_name)
    project.structures.add("spleen")
    project.close()
    with Project.open(tmp_path / new_name) as reopened:
        assert [structure.name for structure in reopened.structures.list_all()] == ["liver", "spleen"]


def test_file_system_without_locks_is_named_as_cause(tmp_path, monkeypatch):
    def fail_to_lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", fail_to_lock)
    with pytest.raises(ProjectNotEditableError, match="does not support file locks"):
        Project.create(tmp_path / "a.wormtrail")
