"""Reader for the closed contours of an RT Structure Set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import override

import numpy as np
from pydicom import Dataset

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.editing.regions import resolve_overlaps
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.io.annotations.conversion import (
    add_import_notes,
    create_imported_outline,
    format_hex_color,
)
from wormtrail.core.io.annotations.polygons import check_polygon
from wormtrail.core.io.dicom.annotation_mapping import (
    PLANE_TOLERANCE_MM,
    DicomAnnotation,
    ImageLocator,
    PlanarItem,
    StructuresBySeries,
    create_structure_info,
    parse_references,
)
from wormtrail.core.io.dicom.keyholes import split_loops
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.progress import ProgressCallback, iter_with_progress

_REJECTED_REASON = "The structure set's Approval Status is REJECTED."


@dataclass(frozen=True, eq=False)
class _ContourItem(PlanarItem):
    points: FloatArray
    roi_number: int
    is_xor: bool


@dataclass(frozen=True, eq=False)
class RtStruct(DicomAnnotation[_ContourItem]):
    empty_roi_numbers: list[int]
    """The ROIs that have no contour of any type."""

    @override
    def _map_items_to_series(
        self, locators: Sequence[ImageLocator], progress: ProgressCallback
    ) -> tuple[StructuresBySeries, int]:
        items_by_roi: dict[tuple[Series, int], dict[ImageIndex, list[_ContourItem]]] = defaultdict(dict)
        for item, (series, index) in self._assign_items(locators).items():
            if series.get_image_info(*index).plane:
                items_by_roi[series, item.roi_number].setdefault(index, []).append(item)
        structures_by_series: dict[Series, dict[int, Outlined]] = defaultdict(
            lambda: dict.fromkeys(self.empty_roi_numbers, Outlined("", {}))
        )
        for (series, number), items_by_image in items_by_roi.items():
            structures_by_series[series][number] = _create_structure(series, items_by_image, progress)
        placed_count = sum(len(items) for by_image in items_by_roi.values() for items in by_image.values())
        return {
            series: self._build_structures(series, structures)
            for series, structures in structures_by_series.items()
        }, len(self.items) - placed_count


def _create_structure(
    series: Series, items_by_image: dict[ImageIndex, list[_ContourItem]], progress: ProgressCallback
) -> Outlined:
    outlines = {}
    max_distance_mm = 0.0
    for index, items in iter_with_progress(items_by_image.items(), progress, "Placing the outlines"):
        plane = series.get_image_info(*index).plane
        assert plane
        offsets = (np.array([item.points[0] for item in items]) - plane.origin) @ plane.normal
        max_distance_mm = max(max_distance_mm, np.abs(offsets).max())
        # Contours from a finer grid put several planes on one slice, which are not holes of each other.
        is_nearest = np.abs(offsets - offsets[np.abs(offsets).argmin()]) <= PLANE_TOLERANCE_MM
        if contours := _project_contours([items[i] for i in np.flatnonzero(is_nearest)], plane):
            outlines[index] = create_imported_outline(contours)
    note = (
        f"Contours lie up to {max_distance_mm:.1f} mm off the slices, and each slice uses the nearest ones."
    )
    return add_import_notes(Outlined("", outlines), [note] if max_distance_mm > PLANE_TOLERANCE_MM else [])


def _project_contours(items: Sequence[_ContourItem], plane: ImagePlane) -> tuple[Contour, ...]:
    regions = [split_loops(plane.patient_to_pixel(item.points)) for item in items]
    loops = tuple(loop for region in regions for loop in region)
    for loop in loops:
        check_polygon(loop, allow_loops=True)
    return loops if all(item.is_xor for item in items) else resolve_overlaps(regions)


def parse_rtstruct(dataset: Dataset) -> RtStruct:
    rois = {int(roi.ROINumber): roi for roi in dataset.get("StructureSetROISequence", ())}
    roi_contours = dataset.get("ROIContourSequence", ())
    colors = {
        int(item.ReferencedROINumber): format_hex_color(item.get("ROIDisplayColor")) for item in roi_contours
    }
    structures = {}
    for number in colors | rois:
        roi = rois.get(number, Dataset())
        info = create_structure_info(
            dataset,
            roi.get("ROIName"),
            colors.get(number, ""),
            roi.get("ROIDescription"),
            roi.get("ROIGenerationAlgorithm"),
        )
        is_rejected = dataset.get("ApprovalStatus") == "REJECTED"
        structures[number] = replace(info, review_reason=_REJECTED_REASON) if is_rejected else info
    items = []
    nonempty_numbers = set()
    for roi_contour in roi_contours:
        number = int(roi_contour.ReferencedROINumber)
        for contour in roi_contour.get("ContourSequence") or ():
            nonempty_numbers.add(number)
            contour_type = str(contour.get("ContourGeometricType"))
            if contour_type.startswith("CLOSED") and len(points := _parse_contour_data(contour)) > 2:
                sources = parse_references(contour.get("ContourImageSequence") or ())
                items.append(_ContourItem(sources, points, number, contour_type == "CLOSEDPLANAR_XOR"))
    frame_of_reference_uids = (str(roi.get("ReferencedFrameOfReferenceUID") or "") for roi in rois.values())
    series_uids = {
        str(series.get("SeriesInstanceUID"))
        for frame_of_reference in dataset.get("ReferencedFrameOfReferenceSequence", ())
        for study in frame_of_reference.get("RTReferencedStudySequence", ())
        for series in study.get("RTReferencedSeriesSequence", ())
    }
    return RtStruct(
        str(dataset.get("PatientID") or ""),
        next(frame_of_reference_uids, ""),
        series_uids,
        structures,
        items,
        [number for number in structures if number not in nonempty_numbers],
    )


def _parse_contour_data(contour: Dataset) -> FloatArray:
    # Parse the raw bytes: pydicom creates an object per number, and there can be millions.
    raw_element = contour.get_item("ContourData")
    points = np.array(
        raw_element.value.strip(b" \0").split(b"\\") if raw_element and raw_element.value else [], np.float64
    )
    if not np.isfinite(points).all():
        raise WormtrailError("ContourData contains values that are not finite numbers.")
    return points.reshape(-1, 3)
