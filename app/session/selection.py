"""The current image and the current structure."""

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.document import Document
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import Series
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import OutlineKey, Place, RecordType, Structure
from wormtrail.core.workflows.images import LoadedImage, load_image


class Selection(QObject):
    """Must be the first listener of `document`, so that no listener observes a deleted case or structure."""

    image_about_to_change = Signal()
    series_changed = Signal()
    image_changed = Signal()
    structure_changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._document = document
        self.loaded_image: LoadedImage | None = None
        self.structure_id = self._get_first_structure_id()
        document.replaced.connect(self._reset_selection)
        document.changed.connect(self._handle_project_change)

    @property
    def place(self) -> Place | None:
        return self.loaded_image.place if self.loaded_image else None

    @property
    def case_id(self) -> str | None:
        return self.loaded_image.place.case if self.loaded_image else None

    @property
    def series(self) -> Series | None:
        return self.loaded_image.series if self.loaded_image else None

    @property
    def image(self) -> Image | None:
        """The current image, or None if none is selected or it failed to load."""
        return self.loaded_image.image if self.loaded_image else None

    @property
    def structure(self) -> Structure | None:
        return self._document.project.structures[self.structure_id] if self.structure_id else None

    @property
    def outline_key(self) -> OutlineKey | None:
        """The current structure on the current image."""
        return OutlineKey(self.structure_id, self.place) if self.structure_id and self.place else None

    @property
    def outline(self) -> Outline | None:
        return self.outline_key and self._document.project.outlines.get(*self.outline_key)

    def select_image(self, place: Place | None) -> None:
        """Select `place` and decode it on the GUI thread. For a large image, use `Navigator.go_to`."""
        self.image_about_to_change.emit()
        previous_case_id = self.case_id
        self.loaded_image = place and load_image(self._document.project, place)
        if self.case_id != previous_case_id:
            self.series_changed.emit()
        self.image_changed.emit()

    def select_structure(self, structure_id: str | None) -> None:
        if structure_id != self.structure_id:
            self.structure_id = structure_id
            self.structure_changed.emit()

    def ensure_structure(self) -> str:
        """Return the current structure's id, after adding a structure if the project has none."""
        structure_id = self.structure_id or self._document.project.structures.add()
        self.select_structure(structure_id)
        return structure_id

    def _get_first_structure_id(self) -> str | None:
        return next((structure.id for structure in self._document.project.structures.list_all()), None)

    def _reset_selection(self) -> None:
        self.structure_id = self._get_first_structure_id()
        self.select_image(None)
        self.structure_changed.emit()

    def _handle_project_change(self, change: ChangeSet) -> None:
        project, place = self._document.project, self.place
        is_structure_stale = (
            change.affects_record_types(RecordType.STRUCTURE) and self.structure_id not in project.structures
        )
        if is_structure_stale:
            self.structure_id = self._get_first_structure_id()
        if place and place.case in change.keys.get(RecordType.CASE, ()):
            self.select_image(place if place.case in project.cases else None)
        elif place and self.image is None and change.affects_record_types(RecordType.IMAGE):
            self.select_image(place)
        if is_structure_stale:
            self.structure_changed.emit()
