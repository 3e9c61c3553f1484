"""Display state that all image panes share."""

from collections.abc import Iterable
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.document import Document
from wormtrail.app.session.selection import Selection
from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.label_volume import LabelVolume, VoxelMask, VoxelOffset
from wormtrail.core.project.record_store import ChangeSet


@dataclass(frozen=True, eq=False)
class LabelPreview:
    """The voxels that an unfinished edit would add to a structure of the current volume, or erase from it."""

    structure_id: str | None
    labels: LabelVolume
    erase: bool


class ViewState(QObject):
    repaint_requested = Signal()
    """Emitted to request a repaint after any overlay changes."""
    focus_requested = Signal()
    """Emitted to return the keyboard focus to the image, such as after text entry."""
    visibility_changed = Signal()
    """A structure, or all outlines, were hidden or shown."""
    label_override_changed = Signal()
    label_preview_changed = Signal()
    settings_changed = Signal()
    """The fill opacity, the slab thickness or the crosshair's visibility changed."""

    def __init__(self, document: Document, selection: Selection) -> None:
        super().__init__(document)
        self._document, self._selection = document, selection
        self.outlines_hidden = False
        self.hidden_structure_ids: frozenset[str] = frozenset()
        self.fill_opacity = 0.0
        """The fill opacity of structures, from 0 (outlines only) to 1."""
        self.slab_thickness_mm = 0.0
        """The thickness of the maximum intensity projection, in mm. 0 disables the projection."""
        self.crosshair_visible = True
        self.label_preview: LabelPreview | None = None
        self.label_overrides: dict[str, LabelVolume] = {}
        """The voxels that an animation displays instead of the stored voxels, by structure id."""
        self.label_override_changed.connect(self.repaint_requested)
        self.visibility_changed.connect(self.repaint_requested)
        self.settings_changed.connect(self.repaint_requested)
        document.changed.connect(self._reveal_edited_structure)
        document.replaced.connect(self.show_all_structures)
        selection.series_changed.connect(self.clear_label_preview)
        selection.series_changed.connect(self.label_overrides.clear)

    def set_outlines_hidden(self, hidden: bool) -> None:
        self.outlines_hidden = hidden
        self.visibility_changed.emit()

    def set_structure_visible(self, structure_id: str, visible: bool) -> None:
        hidden_ids = self.hidden_structure_ids
        self.hidden_structure_ids = hidden_ids - {structure_id} if visible else hidden_ids | {structure_id}
        self.visibility_changed.emit()

    def show_all_structures(self) -> None:
        self.hidden_structure_ids = frozenset()
        self.visibility_changed.emit()

    def is_structure_visible(self, structure_id: str) -> bool:
        return not self.outlines_hidden and structure_id not in self.hidden_structure_ids

    def require_visible_outlines(self, structure_ids: Iterable[str] | None = None) -> None:
        """Raise `WormtrailError` if any of `structure_ids` (default: the current structure) is hidden."""
        if self.outlines_hidden:
            raise WormtrailError("Outlines are hidden, so none was accepted. Press H to show them.")
        self.require_visible_structures(structure_ids)

    def require_visible_structures(self, structure_ids: Iterable[str] | None = None) -> None:
        """Like `require_visible_outlines`, but consider only the visibility of individual structures."""
        for structure_id in [self._selection.structure_id] if structure_ids is None else structure_ids:
            if structure_id and structure_id in self.hidden_structure_ids:
                name = self._document.project.structures[structure_id].name
                raise WormtrailError(
                    t"{name} is hidden, so nothing was accepted. Show it in the structure list."
                )

    def set_fill_opacity(self, opacity: float) -> None:
        self.fill_opacity = opacity
        self.settings_changed.emit()

    def set_slab_thickness(self, thickness_mm: float) -> None:
        self.slab_thickness_mm = thickness_mm
        self.settings_changed.emit()

    def set_crosshair_visible(self, visible: bool) -> None:
        self.crosshair_visible = visible
        self.settings_changed.emit()

    def set_label_preview(
        self, structure_id: str | None, mask: VoxelMask, offset: VoxelOffset, *, erase: bool = False
    ) -> None:
        """Draw the C-contiguous `mask` at `offset` in all panes. Call it again after modifying `mask`."""
        self.label_preview = LabelPreview(structure_id, LabelVolume(mask, offset), erase)
        self.label_preview_changed.emit()

    def clear_label_preview(self) -> None:
        if self.label_preview:
            self.label_preview = None
            self.label_preview_changed.emit()

    def set_label_override(self, structure_id: str, labels: LabelVolume | None) -> None:
        """Display `labels` as the structure in the current volume. None restores its stored voxels."""
        if labels:
            self.label_overrides[structure_id] = labels
        else:
            self.label_overrides.pop(structure_id, None)
        self.label_override_changed.emit()

    def _reveal_edited_structure(self, change: ChangeSet) -> None:
        """Show the current structure when it is modified, so that no edit is invisible."""
        current_id = self._selection.structure_id
        is_hidden = current_id in self.hidden_structure_ids
        if current_id and is_hidden and any(key.structure_id == current_id for key in change.outline_keys):
            self.set_structure_visible(current_id, True)
