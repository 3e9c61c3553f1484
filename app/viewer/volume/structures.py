"""The structures of the current volume, as voxels."""

from dataclasses import dataclass

from PySide6.QtCore import QDeadlineTimer, QObject, QTimer, Signal

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.uncertainty import NO_UNCERTAINTY, Uncertainty
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import RecordType, VolumeKey

# Rasterizing all contours of a large RTSTRUCT takes seconds, so input is processed between its structures.
_UPDATE_TIME_LIMIT_MS = 15


@dataclass(frozen=True)
class VolumeStructure:
    id: str
    color: str
    labels: LabelVolume
    is_accepted: bool
    """Whether all of the structure's outlines and labels are reviewed."""
    uncertainty: Uncertainty = NO_UNCERTAINTY


class VolumeStructures(QObject):
    """Empty while disabled, because rasterizing contours to voxels costs time and memory."""

    changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._volume_index: tuple[str, int] | None = None
        self._structure_by_id: dict[str, VolumeStructure | None] = {}
        self._stale_ids: set[str] = set()
        self._update_timer = QTimer(self, singleShot=True, interval=0)
        self._update_timer.timeout.connect(self._update_structures)
        session.document.changed.connect(self._handle_project_change)
        session.view_state.visibility_changed.connect(self.changed)
        session.view_state.label_override_changed.connect(self.changed)

    @property
    def is_up_to_date(self) -> bool:
        return not self._stale_ids

    def set_enabled(self, enabled: bool) -> None:
        """If `enabled`, list the structures of the selected case and phase."""
        place = self._session.selection.place
        volume_index = (place.case, place.phase) if enabled and place else None
        if volume_index != self._volume_index:
            self._volume_index, self._structure_by_id = volume_index, {}
            self._update_structures()

    def list_visible(self) -> list[VolumeStructure]:
        """Return the structures to display, with the view state's label overrides applied."""
        view_state, structures = self._session.view_state, []
        for structure_id, structure in self._structure_by_id.items():
            if labels := view_state.label_overrides.get(structure_id):
                color = self._session.project.structures[structure_id].color
                structure = VolumeStructure(structure_id, color, labels, is_accepted=False)
            if structure and view_state.is_structure_visible(structure_id):
                structures.append(structure)
        return structures

    def _handle_project_change(self, change: ChangeSet) -> None:
        self._stale_ids.update(key.structure_id for key in change.outline_keys)
        self._stale_ids.update(key.structure_id for key in change.volume_keys)
        self._stale_ids.update(change.keys.get(RecordType.STRUCTURE, ()))
        if self._stale_ids:
            self._update_structures()

    def _update_structures(self) -> None:
        """Read the stale and the new structures until the time limit, and schedule the remaining ones."""
        structures = self._session.project.structures.list_all() if self._volume_index else []
        previous, deadline = self._structure_by_id, QDeadlineTimer(_UPDATE_TIME_LIMIT_MS)
        self._structure_by_id = {structure.id: previous.get(structure.id) for structure in structures}
        self._stale_ids = {
            structure.id
            for structure in structures
            if structure.id in self._stale_ids or structure.id not in previous
        }
        while self._volume_index and self._stale_ids and not deadline.hasExpired():
            structure_id = self._stale_ids.pop()
            self._structure_by_id[structure_id] = self._read_structure(
                VolumeKey(structure_id, *self._volume_index)
            )
        if self._stale_ids:
            self._update_timer.start()
        self.changed.emit()

    def _read_structure(self, key: VolumeKey) -> VolumeStructure | None:
        project = self._session.project
        labels, color = project.volumes.get_labels(key), project.structures[key.structure_id].color
        if not labels.mask.size:
            return None
        if record := project.volumes.get_record(key):
            is_accepted = record.status is ReviewStatus.ACCEPTED
            regions = () if is_accepted else record.uncertain_regions
            return VolumeStructure(key.structure_id, color, labels, is_accepted, Uncertainty(regions))
        outlines = project.outlines.get_for_series(key.structure_id, key.case_id)
        statuses = {z: outline.status for (z, phase), outline in outlines.items() if phase == key.phase_index}
        is_accepted = not any(status in UNREVIEWED_STATUSES for status in statuses.values())
        flagged_slices = tuple(z for z, status in statuses.items() if status is ReviewStatus.NEEDS_REVIEW)
        return VolumeStructure(
            key.structure_id, color, labels, is_accepted, Uncertainty(flagged_slices=flagged_slices)
        )
