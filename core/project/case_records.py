"""Conversion between a `Series` on disk and the `Case` record that a project stores for it."""

import hashlib
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from wormtrail.core.model.image import Image, LengthBasis
from wormtrail.core.model.series import (
    ImageIndex,
    ImageInfo,
    ImageReference,
    Series,
    SeriesMetadata,
    SourceFormat,
)
from wormtrail.core.project.records import Case

type ImageGrid = tuple[tuple[ImageInfo | None, ...], ...]

_IDENTIFIER_FIELDS = ("patient_name", "patient_id", "birth_date", "accession", "institution")


def create_case(series: Series, case_id: str, order: int) -> Case:
    """Return the record of `series`, with relative paths and without patient identifiers."""
    directory = _get_common_directory(series)
    metadata = series.metadata
    patient = metadata.patient_id or metadata.patient_name or metadata.study_uid
    return Case(
        case_id,
        order,
        derive_case_name(series),
        directory,
        series.source_format,
        series.row_count,
        series.column_count,
        map_grid_paths(series.grid, lambda path: path.absolute().relative_to(directory)),
        copy_identifiers(metadata, SeriesMetadata()),
        series.slice_positions,
        series.notes,
        hash_patient_id(patient) if patient else case_id,
    )


def refresh_case(case: Case, series: Series) -> Case:
    """Rebuild `case` from `series`, preserving its ID, order, patient and calibration."""
    return replace(
        create_case(series, case.id, case.order), patient=case.patient, calibration=case.calibration
    )


def copy_identifiers(metadata: SeriesMetadata, source: SeriesMetadata) -> SeriesMetadata:
    """Return `metadata` with the patient identifiers of `source`."""
    return replace(metadata, **{name: getattr(source, name) for name in _IDENTIFIER_FIELDS})


def map_grid_paths(grid: ImageGrid, transform: Callable[[Path], Path]) -> ImageGrid:
    """Return `grid` with `transform` applied to the path of every image."""

    def transform_info(image_info: ImageInfo) -> ImageInfo:
        return replace(
            image_info, reference=replace(image_info.reference, path=transform(image_info.reference.path))
        )

    return tuple(tuple(image_info and transform_info(image_info) for image_info in row) for row in grid)


def get_series_layout(series: Series) -> tuple[object, ...]:
    """Return the index, UID and frame of every image, which do not change when the files move."""
    return tuple(
        (index, image_info.reference.uid, image_info.reference.frame)
        for index, image_info in series.iter_image_infos()
    )


def relocate_series(stored_series: Series, candidates: Sequence[Series]) -> Series | None:
    """Return `stored_series` with the references of its images in `candidates`, or None if one is absent.

    The grouping of `stored_series` is preserved, even if a new scan groups its images differently.
    """

    def get_key(reference: ImageReference) -> tuple[str, int]:
        return reference.uid or reference.full_path.name, reference.frame

    candidates = [series for series in candidates if series.shape == stored_series.shape]
    infos = [info for series in candidates for _, info in series.iter_image_infos()]
    references = {get_key(info.reference): info.reference for info in infos}
    keys = [get_key(info.reference) for _, info in stored_series.iter_image_infos()]
    if len(set(keys)) < len(keys) or not all(key in references for key in keys):
        return None
    grid = tuple(
        tuple(info and replace(info, reference=references[get_key(info.reference)]) for info in row)
        for row in stored_series.grid
    )
    return replace(stored_series, grid=grid, load_image=candidates[0].load_image)


def has_same_geometry(image: Image, image_info: ImageInfo) -> bool:
    """Return whether the spacing, origin and orientation of `image` match the stored `image_info`."""
    value_pairs: list[tuple[float, float]] = []
    if image.spacing and image_info.spacing and image_info.spacing.basis is not LengthBasis.USER:
        value_pairs.append((image.spacing.between_rows, image_info.spacing.between_rows))
        value_pairs.append((image.spacing.between_columns, image_info.spacing.between_columns))
    if image.plane and image_info.plane:
        for vectors in zip(vars(image.plane).values(), vars(image_info.plane).values(), strict=True):
            value_pairs += zip(*vectors, strict=True)
    return all(math.isclose(*pair, abs_tol=1e-4) for pair in value_pairs)


def has_same_stack(series: Series, case: Case) -> bool:
    """Return whether the rescanned `series` has the slices, phases and calibration state of `case`."""
    if (series.slice_count, series.phase_count) != (len(case.grid), len(case.grid[0])):
        return _is_hyperstack_stored_as_slices(series, case)
    stored_info = next(image_info for row in case.grid for image_info in row if image_info)
    if (
        stored_info.spacing
        and not series.first_image_info.spacing
        and stored_info.spacing.basis is not LengthBasis.USER
    ):
        return False
    if series.slice_positions is None or case.slice_positions is None:
        return case.slice_positions is None or series.slice_count == 1
    position_pairs = zip(series.slice_positions, case.slice_positions, strict=True)
    return all(math.isclose(*pair, abs_tol=1e-4) for pair in position_pairs)


def _is_hyperstack_stored_as_slices(series: Series, case: Case) -> bool:
    """Return whether `case` has each page of the TIFF hyperstack `series` as a slice, as in format 1."""
    frames = sorted(image_info.reference.frame for _, image_info in series.iter_image_infos())
    channel_count = frames[1] - frames[0] if len(frames) > 1 else 0
    is_page_list = case.source_format is SourceFormat.RASTER and len(case.grid[0]) == 1
    return is_page_list and len(case.grid) == channel_count * len(frames)


def format_image_index(grid: ImageGrid, index: ImageIndex) -> str:
    """Return the suffix that identifies `index` after a case name, such as ", slice 2, phase 3"."""
    slice_suffix = f", slice {index[0] + 1}" if len(grid) > 1 else ""
    return slice_suffix + (f", phase {index[1] + 1}" if len(grid[0]) > 1 else "")


def hash_patient_id(patient: str) -> str:
    return hashlib.sha256(patient.encode(errors="replace")).hexdigest()[:16]


def _get_common_directory(series: Series) -> Path:
    return Path(
        os.path.commonpath(
            [image_info.reference.path.absolute().parent for _, image_info in series.iter_image_infos()]
        )
    )


def derive_case_name(series: Series) -> str:
    """Return the file name without its extension, or the directory name and series description."""
    paths = {image_info.reference.full_path for _, image_info in series.iter_image_infos()}
    if len(paths) == 1:
        # The last component of a UID is numeric, and must not be removed as an extension.
        name = re.sub(r"(?<=.)\.[A-Za-z]\w{1,4}(\.gz)?$", "", paths.pop().name)
    else:
        name = f"{_get_common_directory(series).name} {series.metadata.description}".strip()
    # File names need not be valid Unicode.
    return name.encode(errors="replace").decode()
