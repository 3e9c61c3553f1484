"""Cross-validating the current structure's examples, and reviewing the worst cases."""

from dataclasses import dataclass
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from wormtrail.app.panels.prior import validation_summary
from wormtrail.app.session.examples import format_example_name, open_example
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.display_names import METHOD_NAMES
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.project.examples import (
    StoredExample,
    load_examples,
    load_volume_examples,
    select_volume_examples,
)
from wormtrail.core.project.priors import compute_fingerprint
from wormtrail.core.project.records import Place
from wormtrail.core.training.validation import (
    ValidationReport,
    ValidationTrial,
    compute_mean_dice,
    cross_validate,
)

_WORST_CASE_COUNT = 5
_INTRODUCTION = (
    "Cross-validation estimates the prior's accuracy, and whether more examples would help. It holds out "
    "patients in turn, trains on the rest, and segments the held-out images from one click. "
    "It takes a minute or two."
)
_TOO_FEW_PATIENTS = "It needs examples from at least two patients."


@dataclass(frozen=True, eq=False)
class _ValidationResult:
    examples: list[StoredExample]
    report: ValidationReport
    caveats: str


class ValidationPage(QWidget):
    """Keeps the latest result of each structure until another project is opened."""

    def __init__(self, session: Session, layers: LayerStack) -> None:
        super().__init__()
        self._session = session
        self._results_by_structure: dict[str | None, _ValidationResult] = {}
        self._current_result: _ValidationResult | None = None
        self._worst_trials: list[ValidationTrial] = []
        self._trial_overlay: tuple[Place, list[Contour]] | None = None
        self.worker = Worker(self)
        self.validate_button = create_button(
            "Cross-validate", self._start_validation, "check-decagram-outline"
        )
        self.stale_label = create_label("The examples have changed since this validation.", "warning")
        self.reliability_label, self.learning_curve_label = create_label(), create_label()
        self.coverage_label = create_label(role="muted")
        self.method_table = _create_table("Method", "Mean Dice", "Minimum")
        self.worst_case_table = _create_table("Worst cases", "Dice", "Flagged")
        self.worst_case_table.setToolTip("Click a case to open it, with the method's contour dashed")
        self._result_widgets = (
            self.reliability_label,
            self.learning_curve_label,
            self.method_table,
            self.worst_case_table,
        )
        header_widgets = self.validate_button, ProgressWidget(self.worker), self.stale_label
        self.setLayout(create_column(*header_widgets, *self._result_widgets, self.coverage_label, None))
        self.method_table.currentItemChanged.connect(self._list_worst_cases)
        self.worst_case_table.itemClicked.connect(self._open_trial)
        self.worst_case_table.itemActivated.connect(self._open_trial)
        self.worker.failed.connect(session.notifier.show_warning)
        session.document.replaced.connect(self._clear_results)
        session.redactor.changed.connect(self._list_worst_cases)
        for signal in (
            session.document.changed,
            session.selection.structure_changed,
            self.worker.busy_changed,
        ):
            signal.connect(self._refresh_widgets)
        layers.add_layer(self._draw_trial_contour)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_widgets()

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        self._session.view_state.repaint_requested.emit()

    def _start_validation(self) -> None:
        structure_id = self._session.selection.structure_id
        if structure_id is None:
            return
        examples = self._list_examples()
        reference_indices = self._find_reference_indices(examples)
        caveats = validation_summary.describe_caveats(examples, len(reference_indices))

        def run_validation(task: TaskThread) -> ValidationReport:
            load = load_volume_examples if all(example.volume for example in examples) else load_examples
            return cross_validate(
                load(examples, task.report_progress),
                progress=task.report_progress,
                reference_indices=reference_indices,
            )

        def store_result(report: ValidationReport) -> None:
            self._results_by_structure[structure_id] = _ValidationResult(examples, report, caveats)
            self._refresh_widgets()

        self.worker.start(run_validation, store_result)

    def _list_examples(self) -> list[StoredExample]:
        """Return one example per volume if at least two patients have volumes, and otherwise all examples."""
        structure_id = self._session.selection.structure_id
        examples = self._session.project.examples.list_included(structure_id) if structure_id else []
        volume_examples = select_volume_examples(examples)
        return volume_examples if len({example.patient for example in volume_examples}) > 1 else examples

    def _find_reference_indices(self, examples: list[StoredExample]) -> set[int]:
        """Return the indices of the human-made `examples`. Agreement with a proposal is no evidence."""
        outlines = (self._session.project.outlines.get(*example.key.outline_key) for example in examples)
        return {index for index, outline in enumerate(outlines) if outline and outline.is_human_made}

    def _clear_results(self) -> None:
        self._results_by_structure.clear()
        self.worker.cancel()

    def _refresh_widgets(self) -> None:
        if not self.isVisible():
            return
        structure_id = self._session.selection.structure_id
        examples = self._list_examples()
        result = self._results_by_structure.get(structure_id)
        is_stale = result is not None and compute_fingerprint(result.examples) != compute_fingerprint(
            examples
        )
        has_enough_patients = len({example.patient for example in examples}) > 1
        self.stale_label.setVisible(is_stale)
        reference_patients = {examples[index].patient for index in self._find_reference_indices(examples)}
        self.validate_button.setEnabled(has_enough_patients and bool(reference_patients))
        self.validate_button.setVisible(not self.worker.is_busy and (result is None or is_stale))
        for widget in self._result_widgets:
            widget.setVisible(result is not None)
        if result is None:
            shortage = validation_summary.describe_reference_shortage(len(reference_patients))
            self.coverage_label.setText(
                f"{_INTRODUCTION} {shortage if has_enough_patients else _TOO_FEW_PATIENTS}".strip()
            )
        if result is not self._current_result:
            self._show_result(result)

    def _show_result(self, result: _ValidationResult | None) -> None:
        self._current_result, self._trial_overlay = result, None
        self.method_table.clear()
        if result is None:
            return
        report = result.report
        self.reliability_label.setText(validation_summary.describe_reliability(report))
        self.learning_curve_label.setText(validation_summary.describe_learning_curve(report))
        self.coverage_label.setText(
            f"{validation_summary.describe_coverage(report)} {result.caveats}".strip()
        )
        for method, trials in report.trials_by_method.items():
            mean_dice, min_dice = compute_mean_dice(trials), min(trial.dice for trial in trials)
            QTreeWidgetItem(self.method_table, [METHOD_NAMES[method], f"{mean_dice:.3f}", f"{min_dice:.3f}"])
        _fit_table_height(self.method_table)
        self.method_table.setCurrentIndex(self.method_table.model().index(0, 0))

    def _list_worst_cases(self) -> None:
        self.worst_case_table.clear()
        result, method_index = self._current_result, self.method_table.currentIndex().row()
        if result is None or method_index < 0:
            return
        trials = [
            trial
            for trial in list(result.report.trials_by_method.values())[method_index]
            if result.examples[trial.example_index].key.place.case in self._session.project.cases
        ]
        self._worst_trials = sorted(trials, key=lambda trial: trial.dice)[:_WORST_CASE_COUNT]
        for trial in self._worst_trials:
            name = format_example_name(self._session, result.examples[trial.example_index].key)
            score = "failed" if trial.contour is None and not trial.dice else f"{trial.dice:.3f}"
            QTreeWidgetItem(self.worst_case_table, [name, score, "yes" if trial.is_flagged else "no"])
        _fit_table_height(self.worst_case_table)

    def _open_trial(self, item: QTreeWidgetItem) -> None:
        if self._current_result is None:
            return
        trial = self._worst_trials[self.worst_case_table.indexOfTopLevelItem(item)]
        example = self._current_result.examples[trial.example_index]
        self._trial_overlay = (
            None
            if trial.contour is None
            else (example.key.place, [*map(example.to_source, (trial.contour, *trial.other_contours))])
        )
        open_example(self._session, example.key)

    def _draw_trial_contour(self, overlay: OverlayPainter, place: Place) -> None:
        if self._trial_overlay and self.isVisible():
            trial_place, contours = self._trial_overlay
            for contour in contours if trial_place == place else ():
                overlay.draw_polyline(contour, theme.WARNING, closed=True, dashed=True)


def _create_table(*headings: str) -> QTreeWidget:
    table = QTreeWidget()
    table.setHeaderLabels(headings)
    table.setRootIsDecorated(False)
    table.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    table.setTextElideMode(Qt.TextElideMode.ElideLeft)
    table.header().setStretchLastSection(False)
    table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return table


def _fit_table_height(table: QTreeWidget) -> None:
    rows_height = table.topLevelItemCount() * table.sizeHintForRow(0)
    table.setFixedHeight(table.header().sizeHint().height() + rows_height + 2 * table.frameWidth() + 2)
