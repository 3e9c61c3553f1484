"""The dialog that assigns one pixel spacing to a set of images without a header."""

from PySide6.QtWidgets import QDialog, QDoubleSpinBox, QFormLayout, QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.widgets.factories import create_button, create_combo_box, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.calibration import CalibrationScope, calibrate_cases, list_cases_in_scope
from wormtrail.core.text import format_count

_SCOPE_TITLES = {
    CalibrationScope.UNCALIBRATED: "Images without a spacing",
    CalibrationScope.DIRECTORY: "Images in the current image's folder",
    CalibrationScope.ALL: "All images",
}
_MAX_SPACING_MM = 100


class SpacingDialog(QDialog):
    """The constructor raises `WormtrailError` if every series has a spacing in its header."""

    def __init__(self, parent: QWidget, session: Session) -> None:
        project, case_id = session.project, session.selection.case_id
        cases_by_scope = {scope: list_cases_in_scope(project, scope, case_id) for scope in _SCOPE_TITLES}
        if not cases_by_scope[CalibrationScope.ALL]:
            raise WormtrailError("No image lacks a spacing in its header. Tools > Calibrate overrides one.")
        super().__init__(parent)
        self.setWindowTitle("Pixel spacing")
        self._session, self._cases_by_scope = session, cases_by_scope
        self.spacing_spin_box = QDoubleSpinBox(decimals=4, maximum=_MAX_SPACING_MM, singleStep=0.01)
        self.spacing_spin_box.setSuffix(" mm per pixel")
        if case_id and (calibration := project.cases[case_id].calibration):
            self.spacing_spin_box.setValue(calibration.between_columns)
        self.scope_combo = create_combo_box(
            {
                scope: f"{_SCOPE_TITLES[scope]} ({len(cases):,})"
                for scope, cases in cases_by_scope.items()
                if cases
            }
        )
        self.message_label = create_label(role="warning")
        self._apply_button = create_button("Apply", self._apply_spacing, primary=True)
        self._apply_button.setDefault(True)
        form = QFormLayout()
        form.addRow("Spacing", self.spacing_spin_box)
        form.addRow("Apply to", self.scope_combo)
        hint_label = create_label("An image whose header has a spacing is never changed.", "muted")
        buttons = create_row(None, create_button("Cancel", self.reject), self._apply_button)
        self.setLayout(create_column(form, hint_label, self.message_label, buttons, margin=14))
        self.scope_combo.currentIndexChanged.connect(self._update_controls)
        self.spacing_spin_box.valueChanged.connect(self._update_controls)
        self._update_controls()
        self.spacing_spin_box.setFocus()
        self.spacing_spin_box.selectAll()

    def _update_controls(self) -> None:
        cases = self._cases_by_scope[self.scope_combo.currentData()]
        size_count = len({(case.row_count, case.column_count) for case in cases})
        self.message_label.setText(
            f"These images have {size_count:,} sizes. Check that they share one scale."
        )
        self.message_label.setVisible(size_count > 1)
        self._apply_button.setEnabled(self.spacing_spin_box.value() > 0)

    def _apply_spacing(self) -> None:
        cases, spacing_mm = (
            self._cases_by_scope[self.scope_combo.currentData()],
            self.spacing_spin_box.value(),
        )
        self._session.document.apply_edit(
            "Set the pixel spacing", lambda working_copy: calibrate_cases(working_copy, cases, spacing_mm)
        )
        self._session.notifier.show_status(
            t"Set {spacing_mm:g} mm per pixel on {format_count(len(cases), 'series')}."
        )
        self.accept()
