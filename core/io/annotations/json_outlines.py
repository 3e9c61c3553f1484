"""The JSON outline format, the only exchange format that preserves contours and review status exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import add_import_notes, deduplicate_names, list_export_notes
from wormtrail.core.io.annotations.json_schema import (
    FORMAT_NAME,
    JSON_SCHEMAS,
    JsonFile,
    JsonOutline,
    JsonStructure,
)
from wormtrail.core.io.annotations.polygons import CLIPPED_NOTE, check_polygon, clip_to_image, exceeds_image
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.serialization import Serializer

FORMAT_VERSION = 1
_Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
_Contour = Annotated[list[tuple[_Coordinate, _Coordinate]], msgspec.Meta(min_length=3)]
_CONTOURS_DECODER = msgspec.json.Decoder(Annotated[list[_Contour], msgspec.Meta(min_length=1)])
_SERIALIZER = Serializer(JSON_SCHEMAS, encode_hook=lambda array: array.tolist())


@dataclass(frozen=True)
class OutlineDocument:
    """A parsed JSON outlines file that is not yet mapped to a series."""

    rows: int
    columns: int
    structures: list[JsonStructure]

    @property
    def uids(self) -> set[str]:
        """The SOP Instance UIDs that the outlines reference."""
        return {entry.uid for structure in self.structures for entry in structure.outlines if entry.uid}

    def map_to_series(self, series: Series) -> tuple[Outlined, ...]:
        """Return the structures indexed by the images of `series`. Raise `WormtrailError` on a mismatch."""
        if (self.rows, self.columns) != series.shape:
            raise WormtrailError(
                t"The outlines are for {self.columns} x {self.rows} pixels, "
                t"but the series is {series.column_count} x {series.row_count}."
            )
        indices_by_source: dict[tuple[str, int], list[ImageIndex]] = {}
        for index, image_info in series.iter_image_infos():
            indices_by_source.setdefault((image_info.reference.uid, image_info.reference.frame), []).append(
                index
            )
        names = deduplicate_names(structure.name for structure in self.structures)
        return tuple(
            _decode_structure(name, structure, series, indices_by_source)
            for name, structure in zip(names, self.structures, strict=True)
        )


def _decode_structure(
    name: str,
    structure: JsonStructure,
    series: Series,
    indices_by_source: dict[tuple[str, int], list[ImageIndex]],
) -> Outlined:
    outlines: dict[ImageIndex, Outline] = {}
    notes: list[str] = []
    for entry in structure.outlines:
        index = _resolve_image_index(entry, series, indices_by_source)
        if index in outlines:
            raise WormtrailError(
                t'"{name:case}" has two outlines for slice {index[0]}, phase {index[1]}. '
                t"List the contours of one image in one outline."
            )
        outline = _decode_outline(entry)
        notes += outline.origin.notes
        if exceeds_image(outline.contours, series.shape):
            outline = replace(outline, contours=clip_to_image(outline.contours, series.shape))
            notes.append(CLIPPED_NOTE)
        outlines[index] = outline
    return add_import_notes(Outlined(name, outlines, structure.color), dict.fromkeys(notes))


def _resolve_image_index(
    entry: JsonOutline, series: Series, indices_by_source: dict[tuple[str, int], list[ImageIndex]]
) -> ImageIndex:
    """Find the image of `entry`, by UID if possible: a partially opened series has other slice indices."""
    if entry.uid and series.first_image_info.reference.uid:
        if not (indices := indices_by_source.get((entry.uid, entry.frame))):
            raise WormtrailError(
                t"The outline of slice {entry.slice}, phase {entry.phase} references an image "
                t"that is not in the series."
            )
        if len(indices) == 1:
            return indices[0]
    series.get_image_info(entry.slice, entry.phase)  # Raises if the index is invalid.
    return entry.slice, entry.phase


def _decode_outline(entry: JsonOutline) -> Outline:
    try:
        contours = tuple(
            np.array(contour, np.float64) for contour in _CONTOURS_DECODER.decode(entry.contours)
        )
    except msgspec.DecodeError as error:
        raise WormtrailError(
            t"The contours of slice {entry.slice}, phase {entry.phase} are invalid: {error}."
        ) from error
    for contour in contours:
        check_polygon(contour, allow_loops=True)
    return Outline(
        contours,
        entry.status,
        entry.origin,
        entry.confidence,
        reason=entry.reason,
        edited=entry.edited,
        is_voxel_based=entry.is_voxel_based,
    )


def parse_document(text: str) -> OutlineDocument:
    """Parse `text`. Raise `WormtrailError` if it is not a JSON outlines file of a supported version."""
    try:
        # Non-strict, because some languages serialize every integer as a float, such as 30.0.
        document: JsonFile = _SERIALIZER.decode_json(text, JsonFile, strict=False)
    except msgspec.DecodeError as error:
        raise WormtrailError(t"The file is not a Wormtrail outlines file: {error}.") from error
    if document.version > FORMAT_VERSION:
        raise WormtrailError(
            t"The file has format version {document.version}; the maximum supported is {FORMAT_VERSION}. "
            t"Update Wormtrail to use it."
        )
    return OutlineDocument(document.rows, document.columns, document.structures)


def encode_document(series: Series, structures: Sequence[Outlined]) -> bytes:
    """Encode `structures`, which belong to `series`, as a JSON outlines file."""
    entries = [
        JsonStructure(
            name=structure.name,
            color=structure.color,
            outlines=[_encode_outline(series, *item) for item in sorted(structure.outlines.items())],
        )
        for structure in structures
    ]
    document = JsonFile(
        FORMAT_NAME,
        FORMAT_VERSION,
        series.row_count,
        series.column_count,
        entries,
        list_export_notes(*structures),
    )
    return _SERIALIZER.encode_json(document) + b"\n"


def _encode_outline(series: Series, index: ImageIndex, outline: Outline) -> JsonOutline:
    reference = series.get_image_info(*index).reference
    return JsonOutline(
        slice=index[0],
        phase=index[1],
        uid=reference.uid,
        frame=reference.frame,
        status=outline.status,
        origin=outline.origin,
        confidence=outline.confidence,
        reason=outline.reason,
        edited=outline.edited,
        is_voxel_based=outline.is_voxel_based,
        contours=msgspec.Raw(msgspec.json.encode([contour.tolist() for contour in outline.contours])),
    )
