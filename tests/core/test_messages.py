import pickle
from pathlib import Path, PureWindowsPath

import pytest

from wormtrail.core.errors import WormtrailError, check_range
from wormtrail.core.io.files import UnreadableFile, translate_read_errors
from wormtrail.core.io.scan import open_series
from wormtrail.core.messages import REDACTED_DETAIL, REDACTED_NAME, FieldType, Message


def format_redacted(message):
    return message.format(redact=True)


@pytest.mark.parametrize(
    "path", [Path("/mnt/Doe.Jane/J. Doe"), PureWindowsPath(r"C:\Doe, J. R\1.dcm"), Path("Doe is missing: 1")]
)
def test_a_path_object_is_a_field_without_a_format_specification(path):
    message = Message(t"Cannot save {path}: the disk is full.")
    assert str(message) == f"Cannot save {path}: the disk is full."
    assert format_redacted(message) == f"Cannot save {REDACTED_NAME}: the disk is full."


@pytest.mark.parametrize(
    ("template", "field_type", "placeholder"),
    [
        (t"{'Doe':path} failed.", FieldType.PATH, REDACTED_NAME),
        (t"{'Doe':case} failed.", FieldType.CASE, REDACTED_NAME),
        (t"{'Doe':detail} failed.", FieldType.DETAIL, REDACTED_DETAIL),
        (t"{ValueError('Doe')} failed.", FieldType.DETAIL, REDACTED_DETAIL),
    ],
)
def test_a_field_is_formatted_or_redacted(template, field_type, placeholder):
    message = Message(template)
    assert str(message) == "Doe failed."
    assert format_redacted(message) == f"{placeholder} failed."
    assert {queried_type: message.get_field(queried_type) for queried_type in FieldType} == {
        **dict.fromkeys(FieldType),
        field_type: "Doe",
    }


def test_other_values_are_formatted_as_in_an_f_string():
    assert format_redacted(Message(t"{12345:,} {0.256:.0%} {'a'!r:>4} {(2, 3)}")) == "12,345 26%  'a' (2, 3)"


def test_an_os_error_contributes_its_cause_but_not_its_file_name():
    error = PermissionError(13, "Permission denied", "/data/Doe")
    assert str(Message(t"{error}.")) == format_redacted(Message(t"{error}.")) == "Permission denied."


@pytest.mark.parametrize("wrap", [lambda template: template, Message, WormtrailError])
def test_a_nested_message_keeps_its_fields(wrap):
    inner = wrap(t"{'Doe':case} is empty")
    assert format_redacted(Message(t"Failed: {inner}.")) == f"Failed: {REDACTED_NAME} is empty."


def test_only_a_message_without_text_is_false():
    assert not any([Message(), Message(""), Message(t""), Message(t"{''}")])
    assert all([Message("a"), Message(t"{0}")])


def test_an_error_exposes_its_path_and_case_after_pickling():
    error = pickle.loads(pickle.dumps(WormtrailError(t"{'Doe':case} is not in {Path('a.csv')}.")))
    assert (str(error), error.path, error.case) == ("Doe is not in a.csv.", Path("a.csv"), "Doe")


def test_an_error_without_fields_has_no_path_or_case():
    with pytest.raises(WormtrailError, match=r"^weight must be between 0 and 1, not 1\.5\.$") as exc_info:
        check_range("weight", 1.5, 0, 1)
    assert (exc_info.value.path, exc_info.value.case) == (None, None)


def test_a_parser_exception_is_redacted_with_the_file_name():
    with pytest.raises(WormtrailError) as exc_info, translate_read_errors(t"{'Doe.png':path}"):
        raise ValueError("bad chunk in Doe.png")
    assert str(exc_info.value) == "Doe.png: The file is damaged or truncated (bad chunk in Doe.png)."
    assert (
        format_redacted(exc_info.value.message)
        == f"{REDACTED_NAME}: The file is damaged or truncated ({REDACTED_DETAIL})."
    )


def test_an_unreadable_file_keeps_the_fields_of_its_reason():
    unreadable = UnreadableFile(Path("Doe.png"), t"It repeats {'Roe.png':path}.")
    assert str(unreadable) == "Doe.png: It repeats Roe.png."
    assert format_redacted(unreadable.message) == f"{REDACTED_NAME}: It repeats {REDACTED_NAME}."


@pytest.mark.parametrize("name", ["", "missing.png"])
def test_a_path_given_as_a_string_is_a_field_of_the_error(tmp_path, name):
    with pytest.raises(WormtrailError) as exc_info:
        open_series(str(tmp_path / name))
    assert exc_info.value.path == tmp_path / name
    assert tmp_path.name not in format_redacted(exc_info.value.message)


def test_join_keeps_the_fields_of_each_source():
    path, case_name = Path("Doe.png"), "Roe"
    message = Message.join("; ", [t"Cannot read {path}", "no field", Message(t"{case_name:case} is empty")])
    assert str(message) == "Cannot read Doe.png; no field; Roe is empty"
    assert message.format(redact=True) == f"Cannot read {REDACTED_NAME}; no field; {REDACTED_NAME} is empty"


@pytest.mark.parametrize(("sources", "expected_text"), [([], ""), (["Only."], "Only.")])
def test_join_adds_no_separator_to_fewer_than_two_sources(sources, expected_text):
    assert str(Message.join(" ", sources)) == expected_text
