"""Import of external outlines into a project, as one undo step."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.io.annotations.pairing import PairingResult
from wormtrail.core.io.files import UnreadableFile
from wormtrail.core.io.tables.cases import apply_cases_table, create_cohort_cases
from wormtrail.core.model.image import ImageIdentity, Spacing
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.model.volume import is_volume
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress
from wormtrail.core.project.examples import EncodedImageCopy
from wormtrail.core.project.image_copy import compute_scale_factor
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import OutlineKey, Place


@dataclass(frozen=True, eq=False)
class PreparedOutline:
    """An outline to import, with all the data that requires loading its image."""

    series: Series
    index: ImageIndex
    structure_name: str
    """The target structure, which is created if the project has none with this name."""
    color: str
    outline: Outline
    identity: ImageIdentity
    image_copy: EncodedImageCopy | None
    is_example: bool


@dataclass(frozen=True)
class CaseOverrides:
    """Case attributes that raster image files do not contain."""

    patient: str
    spacing: Spacing | None


@dataclass(frozen=True)
class ImportSummary:
    added: list[tuple[str, Place]]
    """The structure ID and the place of each imported outline."""
    skipped_count: int
    """The number of outlines skipped because a user-owned outline already exists."""


def exclude_conflicting_files(pairing: PairingResult) -> PairingResult:
    """Report files that define the same label on the same image as unreadable, instead of pairing them.

    Merging two annotations would produce an outline that neither annotator drew.
    """
    file_by_label: dict[tuple[Series, ImageIndex, str], Path] = {}
    conflicts: dict[Path, Path] = {}
    for pair in pairing.pairs:
        for outlined in pair.structures:
            for index in outlined.outlines:
                first_file = file_by_label.setdefault((pair.series, index, outlined.name), pair.file)
                if first_file != pair.file:
                    conflicts[first_file], conflicts[pair.file] = pair.file, first_file
    conflict_errors = (
        UnreadableFile(
            file,
            t"{conflicting_file.name:path} outlines the same thing on the same image. "
            t"Import only one of them.",
        )
        for file, conflicting_file in conflicts.items()
    )
    pairs = tuple(pair for pair in pairing.pairs if pair.file not in conflicts)
    return replace(pairing, pairs=pairs, unreadable_files=(*pairing.unreadable_files, *conflict_errors))


def prepare_import(
    outlined_series: Iterable[tuple[Series, Outlined]],
    targets: Mapping[str, str],
    progress: ProgressCallback = ignore_progress,
    *,
    as_examples: bool = True,
) -> list[PreparedOutline]:
    """Load the images and prepare the outlines for `apply_import`. Slow, and safe in a worker thread.

    `targets` maps label names to structure names, and other labels are skipped. Labels with the same target
    are merged, such as cavity and wall into an epicardium.
    """
    labels: dict[tuple[Series, ImageIndex], dict[str, list[Outlined]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for series, outlined in outlined_series:
        for index in outlined.outlines if outlined.name in targets else ():
            labels[series, index][targets[outlined.name]].append(outlined)
    prepared_outlines, is_volume_series = [], cache(is_volume)
    for (series, index), by_structure in iter_with_progress(labels.items(), progress, "Reading the images"):
        image = series.load_image(series.get_image_info(*index).reference)
        # Structures on the same image share a copy if their scale factors are equal.
        get_image_copy = cache(partial(EncodedImageCopy.from_image, image))
        for structure_name, source_labels in by_structure.items():
            outline = _merge_outlines([label.outlines[index] for label in source_labels], series.shape)
            is_example = as_examples and outline.status is ReviewStatus.ACCEPTED
            # A label volume becomes one volume example, which needs copies of only a few slices.
            needs_copy = is_example and not (outline.is_voxel_based and is_volume_series(series))
            image_copy = get_image_copy(compute_scale_factor(outline.contours)) if needs_copy else None
            prepared_outlines.append(
                PreparedOutline(
                    series,
                    index,
                    structure_name,
                    source_labels[0].color,
                    outline,
                    image.identity,
                    image_copy,
                    is_example,
                )
            )
    return prepared_outlines


def read_case_overrides(
    series: Sequence[Series], roots: Sequence[Path], table_path: Path
) -> dict[Series, CaseOverrides]:
    """Read the columns `case,patient,spacing_mm` of `table_path` for the `series` found under `roots`."""
    cohort_cases = create_cohort_cases(series, roots)
    return {
        old.series: CaseOverrides(
            new.patient if new.patient != old.patient else "",
            new.series.first_image_info.spacing if new.series is not old.series else None,
        )
        for old, new in zip(cohort_cases, apply_cases_table(cohort_cases, table_path), strict=True)
    }


def apply_import(
    project: Project,
    prepared_outlines: Sequence[PreparedOutline],
    overrides: Mapping[Series, CaseOverrides] | None = None,
) -> ImportSummary:
    """Add `prepared_outlines` and their cases to `project`, without replacing user-owned outlines."""
    added = []
    example_copies: dict[OutlineKey, EncodedImageCopy | None] = {}
    with project.step("Import outlines"):
        unique_series = list(dict.fromkeys(prepared.series for prepared in prepared_outlines))
        case_ids = dict(zip(unique_series, project.cases.add(unique_series), strict=True))
        for source, case_overrides in (overrides or {}).items():
            if source in case_ids and case_overrides.patient:
                project.cases.set_patient(case_ids[source], case_overrides.patient)
            if (
                source in case_ids
                and case_overrides.spacing
                and not project.cases[case_ids[source]].calibration
            ):
                project.cases.set_calibration(case_ids[source], case_overrides.spacing)
        for prepared in prepared_outlines:
            existing_structure = project.structures.find_by_name(prepared.structure_name)
            structure_id = (
                existing_structure.id
                if existing_structure
                else project.structures.add(prepared.structure_name, prepared.color)
            )
            place = Place(case_ids[prepared.series], *prepared.index)
            if project.outlines.is_protected(structure_id, place):
                continue
            project.cases.record_image_identity(place, prepared.identity)
            project.outlines.put(structure_id, place, prepared.outline)
            if prepared.is_example:
                example_copies[OutlineKey(structure_id, place)] = prepared.image_copy
            added.append((structure_id, place))
        _add_examples(project, example_copies)
    return ImportSummary(added, len(prepared_outlines) - len(added))


def _add_examples(project: Project, image_copies: Mapping[OutlineKey, EncodedImageCopy | None]) -> None:
    """Add each fully accepted volume as a volume example, and any other outline as a 2D example."""
    add_volume = cache(project.examples.add_volume)
    for key, image_copy in image_copies.items():
        if not add_volume(key.volume_key) and project.examples.can_add_image(*key):
            project.examples.add_image(*key, image_copy)


def _merge_outlines(outlines: list[Outline], shape: tuple[int, int]) -> Outline:
    if len(outlines) == 1:
        return outlines[0]
    # Merge as masks, because the traced contours of adjacent labels leave subpixel gaps.
    mask = rasterise(outlines[0].contours, shape)
    for outline in outlines[1:]:
        mask |= rasterise(outline.contours, shape)
    least_reviewed = min(outlines, key=lambda outline: outline.status is ReviewStatus.ACCEPTED)
    notes = tuple(dict.fromkeys(note for outline in outlines for note in outline.origin.notes))
    return replace(
        least_reviewed,
        contours=trace(mask) or outlines[0].contours,
        vertex_confidence=(),
        is_voxel_based=bool(mask.any()),
        origin=replace(least_reviewed.origin, notes=notes),
    )
