"""Atomic and durable file replacement."""

import errno
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wormtrail.core.errors import WormtrailError

_MAX_SUFFIX_LENGTH = 32
# Some network and FUSE file systems have no fsync, especially for directories.
_UNSUPPORTED_SYNC_ERRORS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EBADF)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffixes of `path`, and rename it to `path` if the block succeeds.

    The content and the new name are on disk when the block ends, so a power failure leaves the old file or
    the complete new one. Creates the parent directory. Converts any `OSError` to `WormtrailError`.
    """
    suffixes = "".join(path.suffixes[-2:])[-_MAX_SUFFIX_LENGTH:]
    temporary_path = path.with_name(f".partial-{secrets.token_hex(4)}{suffixes}")
    try:
        new_directories = [parent for parent in path.parents if not parent.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        _sync_path(temporary_path, os.O_RDWR)  # Windows flushes only through a writable descriptor.
        temporary_path.replace(path)
        for entry in (path, *new_directories):
            # Windows cannot open a directory, and a directory may be writable but not readable.
            with suppress(PermissionError):
                _sync_path(entry.parent, os.O_RDONLY)
    except OSError as error:
        raise WormtrailError(t"Cannot write {path}: {error}.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        if sys.platform == "darwin":
            import fcntl

            # On macOS, fsync leaves the data in the drive's cache. Some file systems lack F_FULLFSYNC.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_SYNC_ERRORS:
            raise
    finally:
        os.close(descriptor)
