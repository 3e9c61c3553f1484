"""Translation and logging of exceptions that are raised while reading a file."""

import logging
from pathlib import Path

import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.files import collect_read_errors, translate_read_errors
from wormtrail.core.model.series import ImageReference
from wormtrail.core.progress import Cancelled

PATH = Path("Jane Doe.dcm")


@pytest.fixture(autouse=True)
def info_log_level(caplog):
    caplog.set_level(logging.INFO, "wormtrail.core.io.files")


def test_foreign_exception_is_logged_once_with_traceback_and_without_identity(caplog):
    error = TypeError("unexpected value Doe^Jane")
    unreadable_files = []
    with collect_read_errors(ImageReference(PATH), unreadable_files), translate_read_errors(t"{PATH}"):
        raise error
    assert "damaged or truncated (unexpected value Doe^Jane)" in str(unreadable_files[0].reason)
    (record,) = caplog.records
    assert (record.name, record.levelno) == ("wormtrail.core.io.files", logging.INFO)
    assert record.getMessage() == "File access raised TypeError."
    assert record.exc_info[1] is error
    assert record.exc_info[2] is not None


@pytest.mark.parametrize("error", [WormtrailError("The file is empty."), Cancelled()])
def test_expected_exception_is_not_logged(caplog, error):
    with pytest.raises(type(error)), translate_read_errors():
        raise error
    assert not caplog.records
