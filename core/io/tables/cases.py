"""Case names for the series of a cohort, and the cases and clicks tables that refer to them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Point
from wormtrail.core.io.annotations.name_tokens import is_mask_name
from wormtrail.core.io.files import InputRoots, normalize_name, strip_extension
from wormtrail.core.io.tables.reader import TableRow, read_table
from wormtrail.core.messages import Message
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.physiology import PHYSIOLOGY_RANGES
from wormtrail.core.model.series import Series, SourceFormat

# File systems allow 255 bytes, and exports append an id, a slice, a phase and an extension.
_MAX_NAME_BYTES = 200
_MAX_NAMED_CASES = 20
_ATTRIBUTE_COLUMNS = ("patient", "spacing_mm", *PHYSIOLOGY_RANGES)
_WINDOWS_RESERVED_NAME_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class CohortCase:
    """A series with its case name and its patient identifier."""

    name: str
    """Unique in its cohort, and safe as a relative path."""
    series: Series
    patient: str
    relative_path: str
    """The file, or the directory of a DICOM series, relative to its input root."""


@dataclass(frozen=True)
class ClickRecord:
    """One row of a clicks table. `point` is (x, y) in pixels, and all indices are 0-based."""

    point: Point
    slice: int | None = None
    phase: int | None = None
    structure: str = ""


def sanitize_file_name(text: str) -> str:
    """Convert `text` to a single path component that is valid on every operating system."""
    text = text[:_MAX_NAME_BYTES]
    while len(text.encode(errors="replace")) > _MAX_NAME_BYTES:
        text = text[:-1]
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$', "_", text) or "_"
    return f"_{name}" if _WINDOWS_RESERVED_NAME_PATTERN.match(name) else name


def get_case_name(series: Series) -> str:
    """Return the case name of `series` outside a cohort.

    A DICOM file name may identify the patient, so a DICOM series is named by its id.
    """
    return (
        series.id
        if series.source_format is SourceFormat.DICOM
        else sanitize_file_name(strip_extension(series.first_image_info.reference.full_path.name))
    )


def create_cohort_cases(series: Sequence[Series], roots: Iterable[str | Path]) -> list[CohortCase]:
    """Create a uniquely named case for each of `series`, which were scanned from `roots`.

    Duplicate names are disambiguated by extension, then by directory, then by series id.
    """
    input_roots = InputRoots(roots)
    cases = [_create_case(single_series, input_roots) for single_series in series]
    for disambiguate_name in (_append_extension, _prepend_directory):
        counts = Counter(case.name.casefold() for case in cases)
        renamed_cases = [
            replace(case, name=disambiguate_name(case)) if counts[case.name.casefold()] > 1 else case
            for case in cases
        ]
        new_counts = Counter(case.name.casefold() for case in renamed_cases)
        cases = [
            new_case if new_counts[new_case.name.casefold()] == 1 else old_case
            for old_case, new_case in zip(cases, renamed_cases, strict=True)
        ]
    counts = Counter(case.name.casefold() for case in cases)
    return [
        replace(case, name=f"{case.name}_{case.series.id}") if counts[case.name.casefold()] > 1 else case
        for case in cases
    ]


def _create_case(series: Series, input_roots: InputRoots) -> CohortCase:
    relative_path = input_roots.get_relative_path(series.first_image_info.reference.full_path)
    if series.source_format is not SourceFormat.DICOM:
        name = "/".join(
            map(sanitize_file_name, (*relative_path.parent.parts, strip_extension(relative_path.name)))
        )
        return CohortCase(name, series, series.id, relative_path.as_posix())
    files = {image_info.reference.full_path for _, image_info in series.iter_image_infos()}
    if len(files) > 1:
        relative_path = input_roots.get_relative_path(Path(os.path.commonpath(files)))
    return CohortCase(
        series.id,
        series,
        series.metadata.patient_id or series.metadata.study_uid or series.id,
        relative_path.as_posix(),
    )


def _append_extension(case: CohortCase) -> str:
    extension = case.relative_path.removeprefix(strip_extension(case.relative_path))
    return case.name + extension.replace(".", "_")


def _prepend_directory(case: CohortCase) -> str:
    parents = case.series.first_image_info.reference.full_path.parents
    root_directory = parents[min(case.relative_path.count("/"), len(parents) - 1)]
    return f"{sanitize_file_name(root_directory.name)}/{case.name}"


def _normalize_path_text(text: str) -> str:
    return normalize_name(text).replace("\\", "/").removeprefix("./")


def _normalize_numeric_name(text: str) -> str:
    """Reduce a numeric `text` to its integer form, because spreadsheets convert the case 007 to 7."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", text)


class _CaseMatcher:
    """Matches table rows to cases, trying name normalizations from the strictest to the loosest."""

    def __init__(self, cases: Sequence[CohortCase]) -> None:
        match_levels: list[tuple[Callable[[CohortCase], str], Callable[[str], str]]] = [
            (lambda case: case.name, str),
            (lambda case: case.relative_path, _normalize_path_text),
            (lambda case: case.name, _normalize_path_text),
            (lambda case: strip_extension(case.relative_path), _normalize_path_text),
            (
                lambda case: strip_extension(case.relative_path),
                lambda text: _normalize_numeric_name(strip_extension(_normalize_path_text(text))),
            ),
            (lambda case: strip_extension(case.relative_path.rpartition("/")[2]), _normalize_path_text),
        ]
        self._indexes: list[tuple[dict[str, list[CohortCase]], Callable[[str], str]]] = []
        for get_key, normalize in match_levels:
            index: dict[str, list[CohortCase]] = {}
            for case in cases:
                index.setdefault(normalize(get_key(case)), []).append(case)
            self._indexes.append((index, normalize))

    def match_rows(
        self, rows: Iterable[TableRow]
    ) -> tuple[list[tuple[CohortCase, TableRow]], list[TableRow]]:
        """Return the (case, row) pairs and the unmatched rows.

        If several rows match one case, only those at the strictest level count as matched.
        """
        matches = []
        unmatched_rows = []
        min_level_by_case: dict[str, int] = {}
        for row in rows:
            level, cases = self._find_cases(row.get_text("case"))
            if len(cases) > 1:
                raise row.create_error(
                    t'"{row.get_text("case"):case}" is ambiguous: it could be the case '
                    t"{cases[0].name:case} or {cases[1].name:case}."
                )
            if cases:
                matches.append((level, cases[0], row))
                min_level_by_case[cases[0].name] = min(level, min_level_by_case.get(cases[0].name, level))
            else:
                unmatched_rows.append(row)
        unmatched_rows += [row for level, case, row in matches if level > min_level_by_case[case.name]]
        return [
            (case, row) for level, case, row in matches if level == min_level_by_case[case.name]
        ], unmatched_rows

    def _find_cases(self, text: str) -> tuple[int, list[CohortCase]]:
        """Return the strictest normalization level at which `text` matches, and the matching cases."""
        for level, (index, normalize) in enumerate(self._indexes):
            if cases := index.get(normalize(text)):
                return level, cases
        return 0, []


def apply_cases_table(
    cases: Sequence[CohortCase], path: Path, on_error: Callable[[Message], None] | None = None
) -> list[CohortCase]:
    """Apply the `_ATTRIBUTE_COLUMNS` of the table at `path` to `cases`.

    The table's values replace the case's, but its spacing applies only to a series that has none. If a
    spacing matches no case while an uncalibrated case has no row, a name may be misspelled: pass that error
    to `on_error`, or raise it if `on_error` is None.
    """
    rows = read_table(path, ["case"], _ATTRIBUTE_COLUMNS)
    if not rows:
        raise WormtrailError(t"{path}: The table has no rows below its header.")
    if not any(row.cells.keys() & set(_ATTRIBUTE_COLUMNS) for row in rows):
        raise rows[0].create_error(
            t"the table has neither a patient nor a spacing_mm column, nor {', '.join(PHYSIOLOGY_RANGES)}."
        )
    attributes_by_case: dict[str, tuple[str, float | None, dict[str, float]]] = {}
    matches, unmatched_rows = _CaseMatcher(cases).match_rows(rows)
    if cases and not matches:
        raise rows[0].create_error(t"no row names any of the cases, such as {cases[0].name:case}.")
    for case, row in matches:
        patient = row.get_optional_text("patient")
        spacing_mm = row.get_number("spacing_mm", reject_ambiguous_separator=False)
        if spacing_mm is not None and spacing_mm <= 0:
            raise row.create_error(
                t'spacing_mm is "{row.get_text("spacing_mm"):detail}", but must be positive or empty.'
            )
        attributes = patient, spacing_mm, _read_physiology(row)
        if attributes_by_case.setdefault(case.name, attributes) != attributes:
            raise row.create_error(
                t"an earlier row has a different patient, spacing_mm, height, weight or heart rate "
                t"for {case.name:case}."
            )
    if error := _find_misspelled_case(cases, attributes_by_case.keys(), unmatched_rows):
        if on_error is None:
            raise error
        on_error(error.message)
    return [_apply_attributes(case, *attributes_by_case.get(case.name, ("", None, {}))) for case in cases]


def _read_physiology(row: TableRow) -> dict[str, float]:
    """Return the nonempty columns of `PHYSIOLOGY_RANGES` by name. Raises if one is out of range."""
    values = {}
    for column, (minimum, maximum) in PHYSIOLOGY_RANGES.items():
        if (value := row.get_number(column, reject_ambiguous_separator=False)) is not None:
            if not minimum <= value <= maximum:
                raise row.create_error(t"{column} is {value:g}, but must be from {minimum:g} to {maximum:g}.")
            values[column] = value
    return values


def _find_misspelled_case(
    cases: Sequence[CohortCase], listed_names: Collection[str], unmatched_rows: Sequence[TableRow]
) -> WormtrailError | None:
    """Return an error that names the uncalibrated cases without a row, if a spacing matches no case."""
    rows = [row for row in unmatched_rows if row.get_optional_text("spacing_mm")]
    # Masks that share the images' directory are scanned as cases, and need no row.
    lists_masks = any(map(is_mask_name, listed_names))
    names = [
        case.name
        for case in cases
        if case.name not in listed_names
        and case.series.first_image_info.spacing is None
        and (lists_masks or not is_mask_name(case.name))
    ]
    if not (rows and names):
        return None
    row_by_name = {row.get_text("case"): row for row in rows}
    (closest_name,) = get_close_matches(names[0], row_by_name, 1, 0)
    remainder = f" and {len(names) - _MAX_NAMED_CASES:,} more" if len(names) > _MAX_NAMED_CASES else ""
    return row_by_name[closest_name].create_error(
        t'there is no case "{closest_name:case}". These cases have no row and are uncalibrated: '
        t"{', '.join(names[:_MAX_NAMED_CASES]):case}{remainder}."
    )


def _apply_attributes(
    case: CohortCase, patient: str, spacing_mm: float | None, physiology: dict[str, Any]
) -> CohortCase:
    series = case.series
    if physiology:
        series = replace(series, metadata=replace(series.metadata, **physiology))
    if spacing_mm and series.first_image_info.spacing is None:
        series = series.replace_spacing(Spacing(spacing_mm, spacing_mm, LengthBasis.USER))
    return replace(case, series=series, patient=patient or case.patient)


def read_clicks(
    path: Path, cases: Sequence[CohortCase]
) -> tuple[dict[str, list[ClickRecord]], list[TableRow]]:
    """Read the clicks table at `path`. Return the clicks by case name, and the rows that match no case."""
    matches, unmatched_rows = _CaseMatcher(cases).match_rows(
        read_table(path, ["case", "x", "y"], ["slice", "phase", "structure"])
    )
    if unmatched_rows and cases and not matches:
        raise unmatched_rows[0].create_error(t"no row names any of the cases, such as {cases[0].name:case}.")
    clicks: dict[str, list[ClickRecord]] = {}
    for case, row in matches:
        x, y = row.get_number("x"), row.get_number("y")
        if x is None and y is None:
            continue
        if x is None or y is None:
            raise row.create_error("a click needs both x and y.")
        click = ClickRecord((x, y), row.get_index("slice"), row.get_index("phase"), row.get_text("structure"))
        if click not in clicks.setdefault(case.name, []):
            clicks[case.name].append(click)
    return clicks, [row for row in unmatched_rows if row.get_text("x") or row.get_text("y")]
