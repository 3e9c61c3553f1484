"""Compatibility of an image's modality with the modalities of a prior's examples."""

from collections.abc import Iterable, Sequence

# Other (OT) and secondary capture (SC) images can show any modality, so their family is unknown.
_MODALITY_FAMILIES = {"CR": "DX", "OT": "", "SC": ""}


def is_modality_mismatch(modality: str, example_modalities: Iterable[str]) -> bool:
    """Return True only if `modality` is known to differ from every one of `example_modalities`."""
    image_family, *example_families = (
        _MODALITY_FAMILIES.get(code, code) for code in (modality, *example_modalities)
    )
    return bool(image_family and example_families) and all(
        family not in ("", image_family) for family in example_families
    )


def describe_modality_mismatch(modality: str, example_modalities: Sequence[str]) -> str:
    """Return the reason to review a result if `is_modality_mismatch`, and otherwise an empty string."""
    if not is_modality_mismatch(modality, example_modalities):
        return ""
    return f"The examples are {' and '.join(example_modalities)}, but this is {modality}."
