"""Assignment of SEG frames and RTSTRUCT contours to images, by UID or else by position."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydicom import Dataset

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, add_import_notes, deduplicate_names
from wormtrail.core.io.dicom.derived_objects import MANUFACTURER
from wormtrail.core.messages import MessageSource
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.progress import ProgressCallback

type ImageSource = tuple[str, int | None]
"""A SOP Instance UID, with a 0-based frame index or None."""
type StructuresBySeries = dict[Series, list[Outlined]]

PLANE_TOLERANCE_MM = 0.2
"""Maximum distance from an image plane: above coordinate rounding, and below the slice spacing."""
# Assigns all items that lie midway between two slices to the same side.
_TIE_BREAK_MM = 0.005
_AUTOMATIC_REASON = "The file states that an algorithm made this structure, and records no approval."
_OTHER_PATIENT_REASON = "The annotation's Patient ID differs from that of the images."


@dataclass(frozen=True)
class StructureInfo:
    name: str
    color: str = ""
    reviewed: bool = True
    """False if Wormtrail exported it as a proposal."""
    review_reason: str = ""
    """Why another program's structure needs review."""


@dataclass(frozen=True, eq=False)
class PlanarItem:
    """A frame of a SEG, or a contour of an RTSTRUCT."""

    sources: frozenset[ImageSource]
    points: FloatArray | None
    """Points on the item's plane, with shape (n, 3), in LPS millimeters."""


def is_wormtrail_export(dataset: Dataset) -> bool:
    return dataset.get("Manufacturer") == MANUFACTURER


def create_structure_info(
    dataset: Dataset, name: object, color: str, description: object, algorithm: object
) -> StructureInfo:
    """Derive the review status from a structure's `description` and `algorithm` type."""
    # Wormtrail marks what is unreviewed, so its unmarked automatic results were accepted.
    is_approved = is_wormtrail_export(dataset) or dataset.get("ApprovalStatus") == "APPROVED"
    return StructureInfo(
        str(name or ""),
        color,
        reviewed=not str(description).startswith(UNREVIEWED_MARKER),
        review_reason=_AUTOMATIC_REASON if algorithm == "AUTOMATIC" and not is_approved else "",
    )


def parse_references(references: Sequence[Dataset]) -> frozenset[ImageSource]:
    return frozenset(
        (str(reference.get("ReferencedSOPInstanceUID")), int(frame_number) - 1 if frame_number else None)
        for reference in references
        for frame_number in np.ravel(reference.get("ReferencedFrameNumber") or 0)
    )


class ImageLocator:
    """Finds the image of a series that a planar item belongs to."""

    def __init__(self, series: Series) -> None:
        self.series = series
        self._indices_by_source: dict[ImageSource, set[ImageIndex]] = {}
        for index, image_info in series.iter_image_infos():
            for frame in (image_info.reference.frame, None):
                self._indices_by_source.setdefault((image_info.reference.uid, frame), set()).add(index)
        planes = {
            index: image_info.plane for index, image_info in series.iter_image_infos() if image_info.plane
        }
        self._indices = list(planes)
        self._max_distance_mm = 0.5 * min(np.diff(series.slice_positions or ()), default=1.0)
        self._normals = np.array([plane.normal for plane in planes.values()]).reshape(-1, 3)
        self._plane_offsets = (
            self._normals * np.reshape([plane.origin for plane in planes.values()], (-1, 3))
        ).sum(axis=1)

    def find_referenced_images(self, item: PlanarItem) -> set[ImageIndex]:
        return {index for source in item.sources for index in self._indices_by_source.get(source, ())}

    def find_image(self, item: PlanarItem, *, allow_nearest: bool = True) -> ImageIndex | None:
        """Return the index of the image that `item` belongs to, or None unless there is exactly one.

        With `allow_nearest`, an item between two slices belongs to the nearer one even without a reference.
        """
        candidates = self.find_referenced_images(item)
        if item.points is not None and self._indices:
            # Testing one point first excludes nearly all slices of a long series.
            offsets = np.abs(self._normals @ item.points[0] - self._plane_offsets)
            nearby = np.flatnonzero(offsets <= self._max_distance_mm + PLANE_TOLERANCE_MM)
            signed_distances = item.points @ self._normals[nearby].T - self._plane_offsets[nearby]
            distances = np.abs(signed_distances).max(axis=0)
            tolerance = min(PLANE_TOLERANCE_MM, distances.min(initial=np.inf) + 0.02)
            on_plane = {self._indices[i] for i in nearby[distances <= tolerance]}
            in_slab = {self._indices[i] for i in nearby[distances <= self._max_distance_mm + _TIE_BREAK_MM]}
            is_nearest = np.abs(signed_distances - _TIE_BREAK_MM).max(axis=0) <= self._max_distance_mm
            nearest = {self._indices[i] for i in nearby[is_nearest]} if allow_nearest else set()
            candidates = (candidates & on_plane) or (candidates & in_slab) or on_plane or nearest
        return candidates.pop() if len(candidates) == 1 else None


@dataclass(frozen=True, eq=False)
class DicomAnnotation[Item: PlanarItem](ABC):
    """A parsed SEG or RTSTRUCT file that is not yet mapped to a series."""

    patient_id: str
    frame_of_reference: str
    series_uids: set[str]
    structures: dict[int, StructureInfo]
    """By segment number or ROI number."""
    items: list[Item]

    @property
    def uids(self) -> set[str]:
        """The SOP Instance UIDs that the file references."""
        return {uid for item in self.items for uid, _ in item.sources}

    def map_to_series(
        self,
        referenced_series: Sequence[Series],
        same_frame_series: Sequence[Series],
        progress: ProgressCallback,
    ) -> tuple[StructuresBySeries, MessageSource]:
        """Return the structures of each series, and a message if some outlines match no image.

        `referenced_series` contain images that the file references by UID. `same_frame_series` share its
        frame of reference and are the fallback. Raise `WormtrailError` if nothing matches or the match is
        ambiguous.
        """
        if not self.items:
            raise WormtrailError("The file contains no outlines.")
        locators = self._select_locators(referenced_series, same_frame_series)
        structures_by_series, unmatched_count = self._map_items_to_series(locators, progress)
        if unmatched_count == len(self.items):
            raise WormtrailError("The annotation does not lie on any of these images.")
        message = (
            t"{unmatched_count} of the file's {len(self.items)} outlines lie on none of these images, "
            t"and were omitted."
        )
        return structures_by_series, message if unmatched_count else ""

    @abstractmethod
    def _map_items_to_series(
        self, locators: Sequence[ImageLocator], progress: ProgressCallback
    ) -> tuple[StructuresBySeries, int]:
        """Return the structures of each series, and the number of items that match no image."""

    def _select_locators(
        self, referenced_series: Sequence[Series], same_frame_series: Sequence[Series]
    ) -> list[ImageLocator]:
        # Archives can reuse UIDs across patients.
        if referenced_series:
            same_patient_series = [s for s in referenced_series if s.metadata.patient_id == self.patient_id]
            return [ImageLocator(series) for series in same_patient_series or referenced_series]
        candidates = [
            series for series in same_frame_series if series.metadata.series_uid in self.series_uids
        ]
        candidates = candidates or [
            series for series in same_frame_series if not self._is_other_patient(series)
        ]
        locators = [ImageLocator(series) for series in candidates]
        if len(locators) < 2:
            return locators
        matching_locators = [
            locator
            for locator in locators
            if all(locator.find_image(item, allow_nearest=False) for item in self.items)
        ] or [locator for locator in locators if all(map(locator.find_image, self.items))]
        if len(matching_locators) != 1:
            raise WormtrailError(
                t"The file references none of these images, and its position matches "
                t"{len(matching_locators)} of the {len(locators)} series in its frame of reference."
            )
        return matching_locators

    def _is_other_patient(self, series: Series) -> bool:
        patient_ids = {self.patient_id, series.metadata.patient_id}
        return len(patient_ids - {""}) == 2

    def _assign_items(self, locators: Sequence[ImageLocator]) -> dict[Item, tuple[Series, ImageIndex]]:
        """Return the image of each item that has one, preferring the series that it references."""
        images = {}
        for item in self.items:
            for locator in sorted(locators, key=lambda locator: not locator.find_referenced_images(item)):
                if index := locator.find_image(item):
                    images[item] = locator.series, index
                    break
        return images

    def _build_structures(
        self, series: Series, structures_by_number: Mapping[int, Outlined]
    ) -> list[Outlined]:
        """Assign names, colors and review status to `structures_by_number`, in file order."""
        infos = self.structures | {
            number: StructureInfo("") for number in structures_by_number if number not in self.structures
        }
        names = deduplicate_names(info.name or f"structure {number}" for number, info in infos.items())
        structures = []
        for name, (number, info) in zip(names, infos.items(), strict=True):
            if structure := structures_by_number.get(number):
                outlines = {
                    index: _apply_status(outline, info) for index, outline in structure.outlines.items()
                }
                structure = replace(structure, name=name, outlines=outlines, color=info.color)
                reason = _OTHER_PATIENT_REASON if self._is_other_patient(series) else info.review_reason
                structures.append(add_import_notes(structure, [], reason))
        return structures


def _apply_status(outline: Outline, info: StructureInfo) -> Outline:
    is_proposal = outline.status is ReviewStatus.ACCEPTED and not info.reviewed
    return replace(outline, status=ReviewStatus.PROPOSED) if is_proposal else outline
