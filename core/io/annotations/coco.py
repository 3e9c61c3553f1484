"""Reader for COCO instance annotations (cocodataset.org/#format-data), as polygons or run lengths."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Mask
from wormtrail.core.geometry.raster import trace
from wormtrail.core.io.annotations.conversion import add_import_notes
from wormtrail.core.io.annotations.masks import EmptyMaskError, check_mask_size
from wormtrail.core.io.annotations.name_matching import SeriesMatch
from wormtrail.core.io.annotations.regions import Region, assemble_structures, convert_corner_polygon
from wormtrail.core.model.series import ImageIndex, Outlined

type _Id = int | str

_PREDICTION_REASON = "The annotation has a score, so it is a prediction that may not have been reviewed."


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: list[int] | str


class _Annotation(msgspec.Struct):
    image_id: _Id
    category_id: _Id
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    """Converted one image at a time: all points as Python lists would exhaust memory."""
    score: float | None = None


class _Image(msgspec.Struct):
    id: _Id
    file_name: str
    height: int | None = None
    width: int | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str


class _CocoFile(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


_SEGMENTATION_DECODER = msgspec.json.Decoder(list[list[float]] | _RunLengths | None, strict=False)


@dataclass(frozen=True, eq=False)
class CocoImage:
    """The annotations of one image of a COCO file."""

    image: _Image
    annotations: list[_Annotation]
    category_names: Mapping[_Id, str]

    @property
    def file_name(self) -> str:
        return self.image.file_name

    def map_to_series(self, match: SeriesMatch) -> list[Outlined]:
        """Return a structure for each category, as the union of its instances."""
        series, index = match.series, match.get_image_index()
        check_mask_size(
            series, self.image.height or series.row_count, self.image.width or series.column_count
        )
        regions = [
            region
            for annotation in self.annotations
            for region in _iter_regions(annotation, self._get_name(annotation), index, series.shape)
        ]
        if not regions:
            raise EmptyMaskError
        predicted_names = {self._get_name(item) for item in self.annotations if item.score is not None}
        return [
            add_import_notes(structure, [], _PREDICTION_REASON if structure.name in predicted_names else "")
            for structure in assemble_structures(regions, series.shape)
        ]

    def _get_name(self, annotation: _Annotation) -> str:
        return self.category_names.get(annotation.category_id) or f"label {annotation.category_id}"


def parse_coco(text: str) -> list[CocoImage]:
    """Return the images of the COCO file `text`. Raise `WormtrailError` if it is invalid."""
    try:
        document = msgspec.json.decode(text, type=_CocoFile, strict=False)
    except msgspec.DecodeError as error:
        raise WormtrailError(t"The COCO file is invalid: {error}.") from error
    names = {category.id: category.name.strip() for category in document.categories}
    images = {image.id: CocoImage(image, [], names) for image in document.images}
    if len(images) < len(document.images):
        raise WormtrailError(
            t"The COCO file has {len(document.images)} images, but only {len(images)} distinct ids."
        )
    for annotation in document.annotations:
        if annotation.image_id not in images:
            raise WormtrailError(
                t"An annotation has image_id={annotation.image_id:case}, which matches no image."
            )
        images[annotation.image_id].annotations.append(annotation)
    return list(images.values())


def _iter_regions(
    annotation: _Annotation, name: str, index: ImageIndex, shape: tuple[int, int]
) -> Iterator[Region]:
    try:
        segmentation = _SEGMENTATION_DECODER.decode(annotation.segmentation)
    except msgspec.DecodeError as error:
        raise WormtrailError(t"An annotation's segmentation is invalid: {error}.") from error
    if not segmentation:
        raise WormtrailError("An annotation has no segmentation. A bounding box is not an outline.")
    if isinstance(segmentation, _RunLengths):
        if contours := trace(_decode_run_lengths(segmentation, shape)):
            yield Region(name, index, contours, is_voxel_based=True)
        return
    for coordinates in segmentation:
        if len(coordinates) % 2:
            raise WormtrailError(t"A polygon has an odd number of coordinates, {len(coordinates)}.")
        yield Region(name, index, (convert_corner_polygon(np.reshape(coordinates, (-1, 2))),))


def _decode_run_lengths(encoded: _RunLengths, shape: tuple[int, int]) -> Mask:
    """Return the mask of runs that alternate from background, in column-major order."""
    rows, columns = shape
    counts = _decompress_counts(encoded.counts) if isinstance(encoded.counts, str) else encoded.counts
    if encoded.size != shape or min(counts, default=0) < 0 or sum(counts) != rows * columns:
        raise WormtrailError(
            t"A run-length mask does not cover the image of {columns} x {rows} pixels exactly."
        )
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(columns, rows).T


def _decompress_counts(text: str) -> list[int]:
    """Decode signed LEB128 with five bits per character. From the fourth on, counts are delta-coded."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        has_more, bits = divmod(ord(character) - ord("0"), 32)
        value, shift = value | bits << shift, shift + 5
        if has_more not in (0, 1) or shift > 64:
            raise WormtrailError("A run-length mask has invalid compressed counts.")
        if not has_more:
            signed_value = value - (1 << shift) if bits >= 16 else value
            counts.append(signed_value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
