"""The tokens of file and directory names, and which of them are generic."""

import re

from wormtrail.core.io.files import normalize_name

_MASK_TOKEN_PATTERN = re.compile(
    r"masks?|gt|seg|segmentations?|labels?(tr|ts)?|annotations?|truth|groundtruth|manual|roi(s|set)?"
)
_IMAGE_TOKEN_PATTERN = re.compile(r"images?|img|volume|vol")
_TOKEN_PATTERN = re.compile(r"[^-_. ]+")


def is_mask_name(name: str) -> bool:
    """Return whether `name` contains a token such as "mask", "seg" or "label"."""
    return any(map(_MASK_TOKEN_PATTERN.fullmatch, _split_name(name)))


def extract_specific_tokens(name: str) -> tuple[str, ...]:
    """Return the case-folded tokens of `name`, without generic ones such as "mask" and "image"."""
    return tuple(
        token
        for token in _split_name(name)
        if not (_MASK_TOKEN_PATTERN.fullmatch(token) or _IMAGE_TOKEN_PATTERN.fullmatch(token))
    )


def _split_name(name: str) -> list[str]:
    return _TOKEN_PATTERN.findall(normalize_name(name))
