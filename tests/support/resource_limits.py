"""Simulation of a full disk and of an unprivileged user in the current process."""

import os
import sys
from contextlib import contextmanager

import pytest

NOBODY_UID = 65534
posix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="requires POSIX resource limits, users and signals"
)


@contextmanager
def limit_file_size(max_bytes):
    import resource

    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@contextmanager
def drop_privileges():
    """Switch the effective user from root, which ignores file permissions, to nobody."""
    original_uid = os.geteuid()
    os.seteuid(original_uid or NOBODY_UID)
    try:
        yield
    finally:
        os.seteuid(original_uid)
