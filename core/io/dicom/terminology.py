"""Lookup of standard DICOM codes for structure names."""

import re
from dataclasses import dataclass
from functools import cache

from pydicom.sr.codedict import Collection
from pydicom.sr.coding import Code

_ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
_ABNORMALITY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_TISSUE = Code("85756007", "SCT", "Tissue")
_LATERALITY_CODES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
_CATEGORY_BY_CONTEXT_GROUP = {
    "CID7159": _ABNORMALITY,
    "CID7192": _ANATOMY,
    "CID7166": _TISSUE,
    "CID4": _ANATOMY,
}


@dataclass(frozen=True)
class SegmentTerminology:
    """The coded category, type and laterality of a segment."""

    category: Code
    type: Code
    laterality: Code | None = None


def find_terminology(name: str) -> SegmentTerminology:
    """Return the codes for `name`, such as Lung and Left for "left_lung", or Tissue if it is unknown."""
    tokens = _tokenize_name(name)
    if terminology := _load_terminology_index().get(tokens):
        return terminology
    lateralities = [_LATERALITY_CODES[token] for token in tokens if token in _LATERALITY_CODES]
    terminology = _load_terminology_index().get(
        tuple(token for token in tokens if token not in _LATERALITY_CODES)
    )
    return (
        SegmentTerminology(terminology.category, terminology.type, lateralities[0])
        if terminology and len(lateralities) == 1
        else SegmentTerminology(_TISSUE, _TISSUE)
    )


def is_standard_name(name: str) -> bool:
    """Return whether `name`, with any laterality, is in DICOM's lists of anatomy and lesions."""
    return find_terminology(name).type != _TISSUE


def _tokenize_name(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.casefold()))


@cache
def _load_terminology_index() -> dict[tuple[str, ...], SegmentTerminology]:
    return {
        _tokenize_name(concept.meaning): SegmentTerminology(category, concept)
        for group, category in reversed(_CATEGORY_BY_CONTEXT_GROUP.items())
        for concept in Collection(group).concepts.values()
        if len(concept.value) <= 16
    }
