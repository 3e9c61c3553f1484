"""The grid that a voxel edit applies to: the current volume, or the current image if there is none."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import override

import numpy as np

from wormtrail.app.session.session import Session
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.image import Image
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, VolumeKey

# A grid requires two slices, so a single image is padded with a slice beyond any edit radius.
_PADDING_SLICE_DISTANCE = 1e6


@dataclass(frozen=True, eq=False)
class EditTarget(ABC):
    """The methods that take a project may run in any thread."""

    session: Session
    place: Place
    geometry: VolumeGeometry

    @abstractmethod
    def require_values(self) -> np.ndarray:
        """Return the [slice, row, column] intensities, which may be loaded in a modal task."""

    @abstractmethod
    def get_plane(self, image: Image) -> ImagePlane:
        """Return the position in `geometry` of a pane's `image`."""

    @abstractmethod
    def get_labels(self, project: Project, structure_id: str) -> LabelVolume: ...

    @abstractmethod
    def store_labels(
        self, project: Project, structure_id: str, labels: LabelVolume, undo_label: str
    ) -> None: ...

    @abstractmethod
    def paint_labels(
        self, project: Project, structure_id: str, labels: LabelVolume, undo_label: str, *, erase: bool
    ) -> None:
        """Add `labels` to the structure, or erase them from it."""

    def show_preview(self, labels: LabelVolume, *, erase: bool = False) -> None:
        structure_id = self.session.selection.structure_id
        self.session.view_state.set_label_preview(structure_id, labels.mask, labels.offset, erase=erase)

    def get_key(self, structure_id: str) -> VolumeKey:
        return VolumeKey(structure_id, self.place.case, self.place.phase)


class VolumeTarget(EditTarget):
    @override
    def require_values(self) -> np.ndarray:
        return self.session.volume_loader.require_volume().values

    @override
    def get_plane(self, image: Image) -> ImagePlane:
        assert image.plane
        return image.plane

    @override
    def get_labels(self, project: Project, structure_id: str) -> LabelVolume:
        return project.volumes.get_labels(self.get_key(structure_id))

    @override
    def store_labels(self, project: Project, structure_id: str, labels: LabelVolume, undo_label: str) -> None:
        project.volumes.edit(self.get_key(structure_id), labels, undo_label)

    @override
    def paint_labels(
        self, project: Project, structure_id: str, labels: LabelVolume, undo_label: str, *, erase: bool
    ) -> None:
        project.volumes.paint(
            self.get_key(structure_id), labels.mask, labels.offset, erase=erase, label=undo_label
        )


@dataclass(frozen=True, eq=False)
class ImageTarget(EditTarget):
    """A single-image target: `image` is slice 0 of the grid, regardless of its index in the series."""

    image: Image

    @override
    def require_values(self) -> np.ndarray:
        return np.broadcast_to(self.image.pixels, self.geometry.shape)

    @override
    def get_plane(self, image: Image) -> ImagePlane:
        return ImagePlane(
            (0, 0, 0), tuple(self.geometry.x_step.tolist()), tuple(self.geometry.y_step.tolist())
        )

    @override
    def get_labels(self, project: Project, structure_id: str) -> LabelVolume:
        return LabelVolume.from_mask(project.outlines.get_mask(structure_id, self.place)[None])

    @override
    def store_labels(self, project: Project, structure_id: str, labels: LabelVolume, undo_label: str) -> None:
        project.outlines.edit_mask(structure_id, self.place, self._to_mask(labels), undo_label)

    @override
    def paint_labels(
        self, project: Project, structure_id: str, labels: LabelVolume, undo_label: str, *, erase: bool
    ) -> None:
        mask = project.outlines.get_mask(structure_id, self.place)
        project.outlines.edit_mask(
            structure_id, self.place, np.where(self._to_mask(labels), not erase, mask), undo_label
        )

    @override
    def show_preview(self, labels: LabelVolume, *, erase: bool = False) -> None:
        z, y, x = labels.offset
        super().show_preview(LabelVolume(labels.mask, (z + self.place.slice, y, x)), erase=erase)

    def _to_mask(self, labels: LabelVolume) -> np.ndarray:
        return labels.to_dense((1, *self.image.shape))[0]


def create_edit_target(session: Session) -> EditTarget:
    """Raise `WormtrailError` if no image is displayed."""
    place, image = session.selection.place, session.selection.image
    if place is None or image is None:
        raise WormtrailError("No image is open.")
    if geometry := session.volume_loader.geometry:
        return VolumeTarget(session, place, geometry)
    column_spacing = image.spacing.between_columns if image.spacing else 1.0
    affine = np.diag([column_spacing, column_spacing * image.aspect_ratio, _PADDING_SLICE_DISTANCE, 1])
    return ImageTarget(session, place, VolumeGeometry.from_affine((2, *image.shape), affine), image)
