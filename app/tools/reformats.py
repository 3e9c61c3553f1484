"""The contour tools' access to the current structure in a reformatted pane."""

from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.core.geometry.editing.regions import Contours
from wormtrail.core.model.image import Image
from wormtrail.core.model.label_volume import LabelVolume


class ReformatEditor:
    """Reads and writes the section through the focused pane, as contours in that pane's pixels."""

    def __init__(self, viewer: Viewer, editing: VoxelEditingController) -> None:
        self._viewer, self._editing = viewer, editing
        self._traced_source: tuple[Image, LabelVolume] | None = None
        self._traced_contours: Contours = ()

    @property
    def image(self) -> Image | None:
        """The reformat in the focused pane, or None if that pane displays an acquired image."""
        pane = self._viewer.focused_pane
        return pane.image if pane.is_reformat else None

    def get_contours(self) -> Contours:
        # These modules import numba, which the reformat has already loaded.
        from wormtrail.core.imaging.boundaries import trace_boundaries
        from wormtrail.core.imaging.reslice import reslice_mask

        session, image = self._viewer.session, self.image
        key, geometry = session.selection.outline_key, session.volume_loader.geometry
        if not (key and geometry and image and image.plane):
            return ()
        labels = session.project.volumes.get_labels(key.volume_key)
        if self._traced_source != (image, labels):
            self._traced_source = image, labels
            self._traced_contours = trace_boundaries(
                *reslice_mask(labels.mask, labels.offset, geometry, image.plane, image.shape)
            )
        return self._traced_contours

    def store_contours(self, contours: Contours, undo_label: str) -> None:
        image = self.image
        assert image and image.plane
        self._editing.replace_section(image.plane, contours, undo_label)
