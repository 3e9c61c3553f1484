"""Selection of imported structures by name, and their grouping by series."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.conversion import trace_imported_mask
from wormtrail.core.io.annotations.pairing import AnnotationPair
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import Outlined, Series

BINARY_LABEL_NAME = "label 1"


def select_structures(
    pairs: Sequence[AnnotationPair], requested_names: Sequence[str]
) -> list[AnnotationPair]:
    """Return one pair per file for each structure in `requested_names`.

    If `requested_names` is empty, `pairs` must contain only one structure name. Raise `WormtrailError` if it
    has several, or if a requested name occurs in no file.
    """
    names = sorted({structure.name for pair in pairs for structure in pair.structures})
    # A structure name may come from a file or directory name, so it is a redactable field.
    formatted_names = ", ".join(f'"{name}"' if name else "a binary mask" for name in names)
    if not requested_names:
        # A file may declare structures that it does not outline.
        outlined_pairs = [
            replace(pair, structures=structures)
            for pair in pairs
            if (structures := tuple(structure for structure in pair.structures if structure.outlines))
        ]
        if len({structure.name for pair in outlined_pairs for structure in pair.structures}) > 1:
            raise WormtrailError(
                t"The outlines are of several structures: {formatted_names:case}. Choose with --structure."
            )
        return outlined_pairs
    all_structures = [structure for pair in pairs for structure in pair.structures]
    for query in requested_names if pairs else ():
        if missing_name := find_missing_name(all_structures, query):
            raise WormtrailError(
                t'Unknown structure "{missing_name}". Available structures: {formatted_names:case}.'
            )
    return [
        replace(pair, structures=(structure,))
        for pair in pairs
        for query in requested_names
        for structure in match_structures(pair.structures, query, pair.series.shape)
    ]


def find_missing_name(structures: Sequence[Outlined], query: str) -> str:
    """Return the name in `query`, or in its union, that none of `structures` has. Empty if all are found."""
    if _find_by_name(structures, query):
        return ""
    return next(
        (name.strip() or query for name in query.split("+") if not _find_by_name(structures, name)), ""
    )


def group_by_series(pairs: Iterable[AnnotationPair]) -> dict[Series, list[Outlined]]:
    """Merge the outlines of same-named structures per series. Two outlines of one image stay separate."""
    structures_by_series: dict[Series, list[Outlined]] = {}
    for pair in pairs:
        groups = structures_by_series.setdefault(pair.series, [])
        for structure in pair.structures:
            for index, group in enumerate(groups):
                if group.name == structure.name and group.outlines.keys().isdisjoint(structure.outlines):
                    groups[index] = replace(
                        group,
                        outlines={**group.outlines, **structure.outlines},
                        notes=tuple(dict.fromkeys((*group.notes, *structure.notes))),
                    )
                    break
            else:
                groups.append(structure)
    return structures_by_series


def match_structures(structures: Sequence[Outlined], query: str, shape: tuple[int, int]) -> list[Outlined]:
    """Return the structures named `query`, ignoring case. "3" means "label 3", and "2+3" means a union."""
    exact_matches = _find_by_name(structures, query)
    operands = [structure for name in query.split("+") for structure in _find_by_name(structures, name)]
    if exact_matches or not operands:
        return exact_matches
    outlines_by_operand = [operand.active_outlines for operand in operands]
    merged_outlines = {}
    for index in sorted({index for operand in outlines_by_operand for index in operand}):
        outlines = [operand[index] for operand in outlines_by_operand if index in operand]
        mask = np.any([rasterise(outline.contours, shape) for outline in outlines], axis=0)
        merged_outlines[index] = trace_imported_mask(
            mask, all(outline.status is ReviewStatus.ACCEPTED for outline in outlines)
        )
    notes = tuple(dict.fromkeys(note for operand in operands for note in operand.notes))
    return [Outlined(query, merged_outlines, notes=notes)]


def _find_by_name(structures: Sequence[Outlined], name: str) -> list[Outlined]:
    """Return the structures called `name`. A label value selects too, and a binary mask's is 1."""
    spellings = (name.strip().casefold(), f"label {name.strip().casefold()}")
    named_structures = (
        structure if structure.name else replace(structure, name=BINARY_LABEL_NAME)
        for structure in structures
    )
    return [
        structure
        for structure in named_structures
        if structure.name.casefold() in spellings or f"label {structure.label_value}" in spellings
    ]
