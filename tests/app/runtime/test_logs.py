"""The log file and the crash handler. No path, case name or exception text may be logged."""

import logging
import sys
from pathlib import Path

import pytest
from PySide6.QtWidgets import QWidget

from wormtrail.app.dialogs.crash import CrashDialog
from wormtrail.app.runtime import logs
from wormtrail.app.runtime.crash_handler import CrashHandler
from wormtrail.app.runtime.logs import configure_logging, get_log_path
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError

STUDY_PATH = Path("studies/Jane Doe/1.dcm")
CASE_NAME = "Roe^Richard"
LOGGER = logging.getLogger("wormtrail.test")


@pytest.fixture
def log_handler():
    logger = logging.getLogger("wormtrail")
    previous_level, handler = logger.level, configure_logging()
    yield handler
    logger.removeHandler(handler)
    logger.setLevel(previous_level)
    handler.close()


def read_log():
    return get_log_path().read_text(encoding="utf-8")


def raise_chained_error():
    try:
        STUDY_PATH.read_bytes()
    except OSError as cause:
        raise KeyError(CASE_NAME) from cause


def test_crash_is_logged_and_shown_once_without_identity(qtbot, log_handler):
    parent, messages = QWidget(), []
    qtbot.addWidget(parent)
    handler = CrashHandler(parent)
    dialog = CrashDialog(parent, handler)
    handler.error_reported.connect(messages.append)
    for _ in range(2):
        try:
            raise_chained_error()
        except KeyError:
            handler.handle_exception(*sys.exc_info())
    qtbot.waitUntil(lambda: bool(messages))
    log = read_log()
    assert dialog.isVisible()
    assert log.count("KeyError") == log.count("FileNotFoundError") == 1
    assert "raise_chained_error" in log and "raise_chained_error" in dialog.detailedText()
    for private_text in ("Doe", "Roe", str(Path(__file__).parent)):
        assert private_text not in log + dialog.detailedText()


def test_user_error_is_reported_and_not_treated_as_crash(qtbot, log_handler):
    handler, error = CrashHandler(), WormtrailError(t"Cannot read {STUDY_PATH}.")
    with qtbot.assertNotEmitted(handler.crashed, wait=20), qtbot.waitSignal(handler.error_reported) as signal:
        handler.handle_exception(WormtrailError, error, None)
    assert signal.args == [error.message]
    assert not get_log_path().exists()


def test_failed_task_is_logged_without_path_case_or_exception_text(qtbot, log_handler):
    def raise_error(_):
        cause = ValueError("Poe^Edgar")
        raise WormtrailError(t"Cannot read {STUDY_PATH} of {CASE_NAME:case}: {cause}")

    worker = Worker()
    with qtbot.waitSignal(worker.failed):
        worker.start(raise_error)
    cancel_all_tasks()
    assert "Cannot read (name hidden) of (name hidden): (details hidden)" in read_log()
    assert not any(name in read_log() for name in ("Doe", "Roe", "Poe"))


def test_logged_exception_has_type_and_frames_only(log_handler):
    try:
        raise_chained_error()
    except KeyError as error:
        LOGGER.exception("Cannot open %s: %s", STUDY_PATH, error)
    log = read_log()
    assert "KeyError" in log and "raise_chained_error" in log
    assert "Doe" not in log and "Roe" not in log


def test_third_party_records_are_not_logged(log_handler):
    logging.getLogger("pydicom").warning("Invalid value %s", CASE_NAME)
    LOGGER.error("Application record")
    assert "Application record" in read_log()
    assert "Roe" not in read_log()


def test_log_is_rotated_at_size_limit(log_handler):
    for _ in range(5):
        LOGGER.error("x" * (logs._MAX_LOG_BYTES // 2))
    paths = sorted(get_log_path().parent.glob("errors.log*"))
    assert [path.name for path in paths] == ["errors.log", "errors.log.1"]
    assert all(path.stat().st_size <= logs._MAX_LOG_BYTES for path in paths)


def test_unwritable_log_raises_nothing_and_prints_no_arguments(log_handler, capsys):
    get_log_path().mkdir(parents=True)
    LOGGER.error("Cannot open %s", STUDY_PATH)
    assert capsys.readouterr().err == ""
