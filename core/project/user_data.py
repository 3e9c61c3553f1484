"""Per-user data outside any project: unnamed projects and the list of recent projects."""

import os
import secrets
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
import platformdirs

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.database import (
    PROJECT_SUFFIX,
    ProjectNotEditableError,
    acquire_lock,
    has_records,
    release_lock,
)
from wormtrail.core.project.records import USER_DATA_RECORD_TYPES

_MAX_RECENT_COUNT = 10


def get_user_data_directory() -> Path:
    """Return the directory in `WORMTRAIL_HOME`, or else the platform's user data directory."""
    return Path(os.environ.get("WORMTRAIL_HOME") or platformdirs.user_data_dir("Wormtrail", False)).resolve()


def generate_unnamed_path() -> Path:
    return (
        get_user_data_directory()
        / "unnamed"
        / f"{datetime.now():%Y-%m-%d %H%M%S} {secrets.token_hex(3)}{PROJECT_SUFFIX}"
    )


def is_unnamed(path: Path) -> bool:
    return path.parent == get_user_data_directory() / "unnamed"


def find_recoverable_projects() -> list[Path]:
    """Return the unlocked unnamed projects with user data, newest first, and delete the empty ones."""
    recoverable = []
    for path in (get_user_data_directory() / "unnamed").glob(f"[!.]*{PROJECT_SUFFIX}"):
        with suppress(ProjectNotEditableError, OSError):
            lock = acquire_lock(path)
            try:
                if has_records(path, USER_DATA_RECORD_TYPES):
                    recoverable.append((path.stat().st_mtime, path))
                else:
                    path.unlink()
            finally:
                release_lock(lock)
    return [path for _, path in sorted(recoverable, reverse=True)]


def load_recent_projects() -> list[Path]:
    """Return the paths of the recent projects, newest first. Some may be inaccessible."""
    try:
        return [
            Path(name)
            for name in msgspec.json.decode(_get_recent_projects_path().read_bytes(), type=list[str])
        ]
    except OSError, msgspec.DecodeError:
        return []


def add_recent_project(path: Path) -> None:
    if not is_unnamed(path):
        _write_recent_projects([path, *(other for other in load_recent_projects() if other != path)])


def clear_recent_projects() -> None:
    _write_recent_projects([])


def _get_recent_projects_path() -> Path:
    return get_user_data_directory() / "recent.json"


def _write_recent_projects(paths: list[Path]) -> None:
    # A failure to write this optional list must not prevent opening or saving a project.
    with (
        suppress(WormtrailError, UnicodeError),
        replace_atomically(_get_recent_projects_path()) as temporary_path,
    ):
        temporary_path.write_bytes(msgspec.json.encode([str(path) for path in paths[:_MAX_RECENT_COUNT]]))
