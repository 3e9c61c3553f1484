"""The application's log file, which contains no patient identity."""

import logging
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import override

from wormtrail.core.logs import AnonymousFormatter
from wormtrail.core.project.user_data import get_user_data_directory

_MAX_LOG_BYTES = 2**20


def get_log_path() -> Path:
    return get_user_data_directory() / "errors.log"


def configure_logging() -> logging.Handler:
    """Write the records of Wormtrail's loggers to `get_log_path()`, and return the handler.

    The root logger is not used, because libraries such as pydicom log header values and paths as plain text.
    """
    handler = _LogFileHandler(
        get_log_path(), maxBytes=_MAX_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True
    )
    handler.setFormatter(AnonymousFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logger = logging.getLogger("wormtrail")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    return handler


class _LogFileHandler(RotatingFileHandler):
    """Creates its directory on the first record, and tolerates an unwritable file."""

    @override
    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(parents=True, exist_ok=True)
        return super()._open()

    @override
    def handleError(self, record: logging.LogRecord) -> None:
        """Drop `record`. The default implementation prints its unredacted arguments to stderr."""
