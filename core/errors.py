"""The exceptions that are shown to the user."""

from pathlib import Path

from wormtrail.core.messages import FieldType, MessageError


class WormtrailError(MessageError):
    """An error that the user can correct. Pass a template string, so that paths and case names are fields."""

    @property
    def path(self) -> Path | None:
        """The first path that the message names."""
        text = self.message.get_field(FieldType.PATH)
        return None if text is None else Path(text)

    @property
    def case(self) -> str | None:
        """The first case that the message names."""
        return self.message.get_field(FieldType.CASE)


def check_range(name: str, value: float | None, minimum: float, maximum: float) -> None:
    """Raise unless `minimum <= value <= maximum`. None, which selects a learned value, passes."""
    if value is not None and not minimum <= value <= maximum:
        raise WormtrailError(t"{name} must be between {minimum:g} and {maximum:g}, not {value:g}.")
