"""Log formatting that redacts everything that can identify a patient."""

import copy
import logging
import traceback
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from string.templatelib import Template
from typing import override

from wormtrail.core.messages import REDACTED_NAME, Message, MessageError

_MAX_CAUSE_DEPTH = 5


def format_traceback(error: BaseException) -> str:
    """Return the types and stack frames of `error` and of its causes, one per line.

    Exception text and source file paths are omitted, because either can contain a name.
    """
    return "\n".join(_iter_traceback_lines(error, _MAX_CAUSE_DEPTH))


class AnonymousFormatter(logging.Formatter):
    """Redacts a record's arguments, and formats its exception with `format_traceback`.

    A `Message`, a template string or a `WormtrailError` is formatted with its fields hidden, a path becomes a
    placeholder, and any other exception is reduced to its type. A plain `str` is written unchanged, so pass a
    case name as a field of a `Message`.
    """

    @override
    def format(self, record: logging.LogRecord) -> str:
        # Handlers share the record, and another formatter may have cached the full traceback in `exc_text`.
        redacted = copy.copy(record)
        redacted.msg = _redact_value(record.msg)
        if isinstance(record.args, Mapping):
            redacted.args = {name: _redact_value(value) for name, value in record.args.items()}
        elif record.args:
            redacted.args = tuple(_redact_value(value) for value in record.args)
        error = record.exc_info[1] if record.exc_info else None
        redacted.exc_text = None if error is None else format_traceback(error)
        redacted.exc_info = None
        redacted.stack_info = None
        return super().format(redacted)


def _redact_value(value: object) -> object:
    match value:
        case Message() | Template():
            return Message(value).format(redact=True)
        case MessageError():
            return value.message.format(redact=True)
        case BaseException():
            return _get_type_name(value)
        case PurePath():
            return REDACTED_NAME
        case list() | tuple() | set() | frozenset():
            return [_redact_value(item) for item in value]
        case _:
            return value


def _get_type_name(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}"


def _iter_traceback_lines(error: BaseException, remaining_depth: int) -> Iterator[str]:
    yield _get_type_name(error)
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        yield f"  {frame.f_globals.get('__name__')}:{line_number} in {frame.f_code.co_qualname}"
    cause = error.__cause__ or error.__context__
    if cause is not None and remaining_depth > 0:
        yield "caused by"
        yield from _iter_traceback_lines(cause, remaining_depth - 1)
