"""Pairing outline files with images, and reading them for import into a project."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import add_import_notes
from wormtrail.core.io.annotations.pairing import PairingResult, pair_outlines
from wormtrail.core.io.scan import scan
from wormtrail.core.model.series import Series
from wormtrail.core.progress import ProgressCallback, ignore_progress
from wormtrail.core.project.outline_import import (
    CaseOverrides,
    PreparedOutline,
    exclude_conflicting_files,
    prepare_import,
    read_case_overrides,
)
from wormtrail.core.project.project import Project
from wormtrail.core.workflows.cohort import UNREADABLE_OUTLINES_NOTE

_GENERIC_DIRECTORY_NAME = re.compile(r"^(mask|label|outline|contour|seg|gt|ground|annot|imag)", re.IGNORECASE)


def pair_outline_files(
    project: Project,
    outline_paths: Sequence[Path],
    image_paths: Sequence[Path],
    *,
    one_based: bool | None,
    progress: ProgressCallback = ignore_progress,
) -> PairingResult:
    """Pair the files under `outline_paths` with the series under `image_paths`, or else with the project's.

    `one_based` is the index base of point lists, or None if it is unknown. Raises `WormtrailError` if there
    is no series.
    """
    series = scan(image_paths, progress).series if image_paths else project.cases.list_stored_series()
    if not series:
        raise WormtrailError("There are no images to pair the outlines with. Select the image directory.")
    return exclude_conflicting_files(
        pair_outlines(series, outline_paths, one_based=one_based, progress=progress)
    )


def count_outlines_by_label(pairing: PairingResult) -> Counter[str]:
    """Count the outlines of each label that has any. The label of a binary mask is the empty string."""
    counts = Counter[str]()
    for pair in pairing.pairs:
        for structure in pair.structures:
            counts[structure.name] += len(structure.outlines)
    return +counts


def suggest_structure_name(
    project: Project, label: str, outline_path: Path, default_name: str, *, redact: bool
) -> str:
    """Return a structure name for `label`, preferring the spelling of an existing structure.

    A binary mask is named after its directory `outline_path`, so that left_lung/ is not imported into the
    current structure by default. With `redact`, an unrecognized directory name gives an empty string.
    """
    use_directory = (
        not label and outline_path.is_dir() and not _GENERIC_DIRECTORY_NAME.search(outline_path.name)
    )
    name = outline_path.name if use_directory else label
    spaced_name = name.replace("_", " ").strip()
    if structure := project.structures.find_by_name(name) or project.structures.find_by_name(spaced_name):
        return structure.name
    if use_directory and redact:
        return ""
    return spaced_name or default_name


def normalize_structure_names(names_by_label: Mapping[str, str]) -> dict[str, str]:
    """Unify the names that differ only in case or whitespace, so that their labels are merged."""
    spellings: dict[str, str] = {}
    collapsed_names = {label: " ".join(name.split()) for label, name in names_by_label.items()}
    return {label: spellings.setdefault(name.casefold(), name) for label, name in collapsed_names.items()}


@dataclass(frozen=True, eq=False)
class ImportJob:
    """All inputs of one import. It reads files but no project, so any thread may run it."""

    pairing: PairingResult
    structure_names: Mapping[str, str]
    """The target structure of each label to import."""
    as_examples: bool
    image_paths: Sequence[Path]
    case_table_path: Path | None
    """A CSV or XLSX file with the columns case, patient and spacing_mm."""

    def run(
        self, progress: ProgressCallback = ignore_progress
    ) -> tuple[list[PreparedOutline], dict[Series, CaseOverrides]]:
        """Return the outlines and case overrides to pass to `apply_import`."""
        pairs, table_path = self.pairing.pairs, self.case_table_path
        series = list(dict.fromkeys(pair.series for pair in pairs))
        overrides = read_case_overrides(series, self.image_paths, table_path) if table_path else {}
        structures = [
            (pair.series, add_import_notes(structure, self._list_file_notes(pair.series)))
            for pair in pairs
            for structure in pair.structures
        ]
        return prepare_import(
            structures, self.structure_names, progress, as_examples=self.as_examples
        ), overrides

    def _list_file_notes(self, series: Series) -> list[str]:
        """Warn of an unreadable file, since in a label volume its slice would count as empty."""
        return [UNREADABLE_OUTLINES_NOTE] if series in self.pairing.incomplete_series else []
