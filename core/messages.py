"""User-facing text whose identifying values are separate fields, so that redaction never parses a string."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath
from string.templatelib import Interpolation, Template, convert
from typing import Self, override

REDACTED_NAME = "(name hidden)"
REDACTED_DETAIL = "(details hidden)"


class FieldType(Enum):
    """The types of value that can identify a patient."""

    PATH = "path"
    CASE = "case"
    DETAIL = "detail"
    """Arbitrary text that may quote a name: a foreign exception's message, or an excerpt of a file."""


@dataclass(frozen=True)
class Fragment:
    """A run of text. `field_type` is None if `text` cannot identify a patient."""

    text: str
    field_type: FieldType | None = None


@dataclass(frozen=True, init=False)
class Message:
    """Text built from a template string, such as `Message(t"Cannot read {path}: {error}.")`.

    An interpolation becomes a field if it is a `PurePath`, if it is a foreign exception, or if its format
    specification is a `FieldType` value, as in `{name:case}`. A nested `Message` or `MessageError` keeps its
    fields. A plain `str` has no fields, so it must not contain a path or a case name.
    """

    fragments: tuple[Fragment, ...]

    def __init__(self, source: MessageSource = "") -> None:
        object.__setattr__(self, "fragments", _split_fragments(source))

    @classmethod
    def join(cls, separator: str, sources: Iterable[MessageSource]) -> Self:
        """Concatenate `sources` with `separator` between them, keeping their fields."""
        items = [item for source in sources for item in (separator, Interpolation(Message(source)))]
        return cls(Template(*items[1:]))

    def format(self, *, redact: bool) -> str:
        """Return the text, with a placeholder for each field if `redact` is true."""
        return "".join(_get_placeholder(fragment) if redact else fragment.text for fragment in self.fragments)

    def get_field(self, field_type: FieldType) -> str | None:
        """Return the first field of `field_type`, or None if there is none."""
        return next((fragment.text for fragment in self.fragments if fragment.field_type is field_type), None)

    def __bool__(self) -> bool:
        return any(fragment.text for fragment in self.fragments)

    @override
    def __str__(self) -> str:
        return self.format(redact=False)


type MessageSource = str | Template | Message


class MessageError(Exception):
    """An exception that carries a `Message`. `str(error)` is the unredacted text."""

    def __init__(self, message: MessageSource) -> None:
        self.message = Message(message)
        super().__init__(self.message)


def _get_placeholder(fragment: Fragment) -> str:
    if fragment.field_type is None:
        return fragment.text
    return REDACTED_DETAIL if fragment.field_type is FieldType.DETAIL else REDACTED_NAME


def _split_fragments(source: MessageSource) -> tuple[Fragment, ...]:
    if isinstance(source, Message):
        return source.fragments
    if isinstance(source, str):
        return (Fragment(source),) if source else ()
    return tuple(
        fragment
        for item in source
        for fragment in (_split_fragments(item) if isinstance(item, str) else _format_interpolation(item))
    )


def _format_interpolation(interpolation: Interpolation[object]) -> tuple[Fragment, ...]:
    value, format_spec = interpolation.value, interpolation.format_spec
    if isinstance(value, MessageError):
        return value.message.fragments
    if isinstance(value, Message | Template):
        return _split_fragments(value)
    if isinstance(value, OSError) and value.strerror:
        return (Fragment(value.strerror),)  # `str(value)` would repeat the file name.
    converted = convert(value, interpolation.conversion)
    if format_spec in FieldType:
        return (Fragment(str(converted), FieldType(format_spec)),)
    if isinstance(value, PurePath):
        return (Fragment(str(converted), FieldType.PATH),)
    if isinstance(value, BaseException):
        return (Fragment(str(converted), FieldType.DETAIL),)
    return (Fragment(format(converted, format_spec)),)
