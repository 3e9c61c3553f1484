"""Descriptions of DICOM status codes, which STOW-RS responses also use."""

from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, StatusDictType

from wormtrail.core.messages import Message


def describe_status(
    code: int, descriptions: StatusDictType = STORAGE_SERVICE_CLASS_STATUS, comment: str = ""
) -> Message:
    """Return a sentence with `code`, its meaning in `descriptions`, and the server's `comment`."""
    _, meaning = descriptions.get(code, ("", ""))
    meaning_text = f" ({meaning})" if meaning else ""
    comment_text = t": {comment.rstrip('.'):detail}" if comment else t""
    return Message(t"The server returned status 0x{code:04X}{meaning_text}{comment_text}.")
