import logging
from pathlib import Path

import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.logs import AnonymousFormatter, format_traceback
from wormtrail.core.messages import Message

PATIENT_NAME = "DOE_JANE"
PATH = Path("studies", PATIENT_NAME, "chest.dcm")


def create_record(message, *arguments, error=None):
    exc_info = None if error is None else (type(error), error, error.__traceback__)
    return logging.LogRecord("wormtrail", logging.ERROR, __file__, 1, message, arguments, exc_info)


@pytest.fixture
def chained_error():
    def look_up_patient():
        return {}[PATIENT_NAME]

    with pytest.raises(ValueError, match=PATIENT_NAME) as caught:
        try:
            look_up_patient()
        except KeyError as error:
            raise ValueError(str(PATH)) from error
    return caught.value


def test_traceback_has_types_and_frames_but_no_text(chained_error):
    text = format_traceback(chained_error)
    assert text.startswith("builtins.ValueError\n")
    assert "caused by\nbuiltins.KeyError\n" in text
    assert text.endswith("look_up_patient")
    assert PATIENT_NAME not in text
    assert __file__ not in text


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (PATH, "(name hidden)"),
        ([PATH], "['(name hidden)']"),
        (Message(t"{PATIENT_NAME:case} is empty"), "(name hidden) is empty"),
        (t"Cannot read {PATH}", "Cannot read (name hidden)"),
        (WormtrailError(t"Cannot read {PATH}"), "Cannot read (name hidden)"),
        (KeyError(PATIENT_NAME), "builtins.KeyError"),
        (12, "12"),
    ],
)
def test_formatter_redacts_arguments_and_message_objects(argument, expected):
    formatter = AnonymousFormatter()
    assert formatter.format(create_record("%s", argument)) == expected
    assert formatter.format(create_record("%(value)s", {"value": argument})) == expected
    assert formatter.format(create_record(argument)) == expected


def test_formatter_ignores_traceback_cached_by_another_formatter(chained_error):
    record = create_record("Failed", error=chained_error)
    assert PATIENT_NAME in logging.Formatter().format(record)
    assert AnonymousFormatter().format(record) == f"Failed\n{format_traceback(chained_error)}"
