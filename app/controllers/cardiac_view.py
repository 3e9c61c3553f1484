"""The state of the cardiac view, and the edits that it offers."""

from PySide6.QtCore import QObject, Signal

from wormtrail.app.controllers.heart_segmentation import HeartSegmentationController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError, check_range
from wormtrail.core.measure.chambers import is_cine_stack
from wormtrail.core.measure.slice_limits import NO_LIMITS
from wormtrail.core.measure.ventricle_ends import UnconfirmedEndError
from wormtrail.core.model.physiology import PHYSIOLOGY_RANGES
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.measurement import update_measurement_options
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.workflows.heart_overview import (
    HeartOverview,
    accept_displayed_phases,
    build_heart_overview,
    list_added_ranges,
    set_slice_limit,
)


class CardiacViewController(QObject):
    """While the view is open, keeps `overview` current and the selected image in one of its two phases."""

    open_changed = Signal(bool)
    overview_changed = Signal()

    def __init__(self, session: Session, heart_segmentation: HeartSegmentationController) -> None:
        super().__init__(session.document)
        self._session, self._heart_segmentation = session, heart_segmentation
        self._latest_change: ChangeSet | None = None
        self.is_open = False
        self.overview: HeartOverview | None = None
        self.worker = Worker(self)
        session.document.changed.connect(self._handle_project_change)
        session.selection.structure_changed.connect(self._update_overview)
        session.selection.series_changed.connect(self.close_view)
        session.selection.image_changed.connect(self._close_if_image_is_hidden)

    @property
    def is_available(self) -> bool:
        series = self._session.selection.series
        return series is not None and is_cine_stack(series)

    def set_open(self, is_open: bool) -> None:
        if is_open != self.is_open and (self.is_available or not is_open):
            self.is_open = is_open
            if is_open:
                self._session.notifier.clear_warning()
            self._update_overview()
            self._set_overview(None)
            self.open_changed.emit(is_open)

    def close_view(self) -> None:
        self.set_open(False)

    def go_to_image(self, index: ImageIndex) -> None:
        self.close_view()
        self._session.navigator.scroll_to(*index)

    def go_to_error(self) -> None:
        """Show the image that prevents the ejection fraction, with the cavity as the current structure."""
        if self.overview and (error := self.overview.selected.error) and error.image_index:
            self.select_ventricle(self.overview.analyses.index(self.overview.selected))
            self.go_to_image(error.image_index)

    def select_ventricle(self, analysis_index: int) -> None:
        if self.overview:
            name = self.overview.analyses[analysis_index].ventricle.cavity.name
            if structure := self._session.project.structures.find_by_name(name):
                self._session.selection.select_structure(structure.id)

    def set_limit(self, slice_index: int, *, is_systole: bool, is_first: bool) -> None:
        """Set a limit of the displayed ventricle, and segment the slices that this adds in one undo step."""
        if (overview := self.overview) is None:
            return
        project, ventricle = self._session.project, overview.selected.ventricle
        set_slice_limit(
            project,
            overview.case_id,
            slice_index,
            is_right=ventricle.is_right,
            is_systole=is_systole,
            is_first=is_first,
        )
        change = self._latest_change
        structure_ids = [
            structure.id
            for structure in project.structures.list_all()
            if structure.name in (ventricle.cavity.name, ventricle.wall and ventricle.wall.name)
        ]
        for added_range in list_added_ranges(project, overview, slice_index, is_systole=is_systole):
            self._heart_segmentation.extend_heart(
                added_range.slices, added_range.phases, structure_ids, change
            )

    def confirm_limit(self) -> None:
        """Set a limit at the implausible end that prevents the ejection fraction."""
        if self.overview and isinstance(error := self.overview.selected.error, UnconfirmedEndError):
            self.set_limit(
                error.end.slice_index, is_systole=error.end.is_systole, is_first=error.end.is_first
            )

    def reset_limits(self) -> None:
        if overview := self.overview:
            field_name = "right_limits" if overview.selected.ventricle.is_right else "left_limits"
            update_measurement_options(
                self._session.project, overview.case_id, "Reset the limits", **{field_name: NO_LIMITS}
            )

    def accept_phases(self) -> None:
        """Accept the displayed outlines. Does nothing while `overview` is being updated."""
        overview = self.overview
        if overview and not self.worker.is_busy:
            self._session.document.apply_edit(
                "Accept end-diastole and end-systole",
                lambda working_copy: accept_displayed_phases(working_copy, overview),
            )

    def store_physiology(self, field_name: str, title: str, text: str) -> None:
        """Store the number in `text` as the option `field_name`. Empty text restores the header's value."""
        try:
            value = float(text.replace(",", ".")) if text.strip() else None
        except ValueError:
            raise WormtrailError(t'{title} must be a number, not "{text}".') from None
        check_range(title, value, *PHYSIOLOGY_RANGES[field_name])
        if case_id := self._session.selection.case_id:
            update_measurement_options(
                self._session.project, case_id, f"Set the {title.lower()}", **{field_name: value}
            )

    def _handle_project_change(self, change: ChangeSet) -> None:
        self._latest_change = change if self.is_open else None
        self._update_overview()

    def _update_overview(self) -> None:
        selection = self._session.selection
        if not (self.is_open and (case_id := selection.case_id)):
            self.worker.cancel()
            return
        project = self._session.project.create_snapshot()
        structure_name = selection.structure.name if selection.structure else ""
        self.worker.start(
            lambda _: build_heart_overview(project, case_id, structure_name), self._set_overview
        )

    def _set_overview(self, overview: HeartOverview | None) -> None:
        self.overview = overview
        if overview and not self._is_current_image_displayed():
            self._session.navigator.scroll_to(phase_index=overview.phases[0])
        self.overview_changed.emit()

    def _is_current_image_displayed(self) -> bool:
        place = self._session.selection.place
        return bool(place and self.overview and place.phase in self.overview.phases)

    def _close_if_image_is_hidden(self) -> None:
        # Undo selects the changed image. The pending overview then returns to a displayed phase.
        if not (self._is_current_image_displayed() or self.worker.is_busy):
            self.close_view()
