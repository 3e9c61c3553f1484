"""The state of the current structure's prior and its build button, which several panels share."""

from typing import override

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column
from wormtrail.core.project.records import PriorRecord
from wormtrail.core.text import format_count


class PriorBuildControls(QWidget):
    def __init__(self, session: Session, prior_builder: PriorBuilder) -> None:
        super().__init__()
        self._session, self._prior_builder = session, prior_builder
        self.state_label = create_label(role="muted")
        self.stale_label = create_label("Out of date: the examples have changed.", "warning")
        self.build_button = create_button("Build prior", self._build_prior, "hammer-wrench", primary=True)
        self.build_all_button = create_button("Build all priors", prior_builder.build_all_priors)
        self.build_all_button.setToolTip("Build every prior that is missing or out of date (Ctrl+B)")
        self._progress_widget = ProgressWidget(prior_builder.worker)
        self.setLayout(
            create_column(
                self.state_label,
                self.stale_label,
                self.build_button,
                self.build_all_button,
                self._progress_widget,
            )
        )
        for signal in (session.document.changed, session.selection.structure_changed, prior_builder.changed):
            signal.connect(self._update_controls)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._update_controls()

    def _build_prior(self) -> None:
        if structure_id := self._session.selection.structure_id:
            self._prior_builder.build_prior(structure_id)

    def _update_controls(self) -> None:
        if not self.isVisible():
            return
        project, structure_id = self._session.project, self._session.selection.structure_id
        record = project.priors.get_record(structure_id) if structure_id else None
        is_stale = bool(structure_id and project.priors.is_out_of_date(structure_id))
        has_examples = bool(structure_id and project.examples.has_included(structure_id))
        is_built = record is not None and not record.is_imported
        pending_ids = self._prior_builder.pending_structure_ids
        is_building = pending_ids[:1] == [structure_id]
        self.state_label.setText(_format_prior_state(record, has_examples=has_examples))
        self.state_label.setVisible(not is_stale)
        self.stale_label.setVisible(is_stale)
        self.build_button.setText("Rebuild prior" if is_built else "Build prior")
        self.build_button.setEnabled(has_examples and structure_id not in pending_ids)
        self.build_button.setVisible((is_stale or not is_built) and not is_building)
        other_ids = set(self._prior_builder.list_buildable_structures()) - {structure_id}
        self.build_all_button.setVisible(bool(other_ids))
        self._progress_widget.setVisible(self._prior_builder.worker.is_busy)


def _format_prior_state(record: PriorRecord | None, *, has_examples: bool) -> str:
    if record is None:
        return "No prior yet."
    example_count = (
        format_count(record.volume_count, "volume")
        if record.volume_count
        else format_count(record.example_count, "example")
    )
    if record.is_imported:
        return f"Imported prior of {example_count}." + (" Building replaces it." if has_examples else "")
    return f"The prior of {example_count} is up to date."
