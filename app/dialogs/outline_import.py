"""The dialog that imports outline files, with a preview of their pairing with images."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFormLayout,
    QHeaderView,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from wormtrail.app.dialogs.pairing_view import PairingView, format_label_count
from wormtrail.app.dialogs.path_selector import PathMode, PathSelector
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.io.annotations.pairing import PairingResult
from wormtrail.core.messages import Message
from wormtrail.core.model.series import Series
from wormtrail.core.project.outline_import import CaseOverrides, PreparedOutline, apply_import
from wormtrail.core.project.structures import MAX_NAME_LENGTH
from wormtrail.core.text import format_count
from wormtrail.core.workflows.outline_import import (
    ImportJob,
    count_outlines_by_label,
    normalize_structure_names,
    pair_outline_files,
    suggest_structure_name,
)

_MAX_LABEL_COUNT = 200
_ONE_BASED_BY_TITLE = {"Not selected": None, "0 (Python, ImageJ)": False, "1 (MATLAB, R)": True}


class ImportDialog(QDialog):
    """Pairs the files whenever a path changes. The project is modified only by Import, as one undo step."""

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import outlines")
        self._session, redactor = session, session.redactor
        self._rows_by_label: dict[str, tuple[QTreeWidgetItem, QComboBox]] = {}
        self.worker = Worker(self)
        self.outline_selector = PathSelector(
            redactor,
            "Outlines",
            "Masks, NIfTI, NRRD, SEG, RTSTRUCT, ImageJ ROIs, JSON or point lists",
            PathMode.DIRECTORY_OR_FILES,
        )
        self.image_selector = PathSelector(
            redactor, "Images", "The studies in this project", PathMode.DIRECTORY_OR_FILES
        )
        self.patient_table_selector = PathSelector(
            redactor, "Patients", "Optional: a table with case, patient, spacing_mm", PathMode.FILE
        )
        self.index_base_combo = QComboBox()
        self.index_base_combo.addItems(list(_ONE_BASED_BY_TITLE))
        self.pairing_view = PairingView(session.document, redactor)
        self.label_tree = QTreeWidget()
        self.label_tree.setHeaderLabels(("Label", "Import as"))
        self.label_tree.setRootIsDecorated(False)
        self.label_tree.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.summary_label = create_label("Select the outlines. They are paired with images by name.")
        self.as_examples_checkbox = QCheckBox("Add them to the examples")
        self.as_examples_checkbox.setChecked(True)
        self.import_button = create_button("Import", self._start_import, primary=True)
        self.import_button.setEnabled(False)
        self._build_layout()
        for signal in (
            self.outline_selector.changed,
            self.image_selector.changed,
            self.index_base_combo.activated,
        ):
            signal.connect(self._start_pairing)
        for worker in (self.worker, self.pairing_view.preview_worker):
            worker.failed.connect(self._show_error)
            self.finished.connect(worker.cancel)
        self.worker.busy_changed.connect(self._update_import_button)
        self.label_tree.itemChanged.connect(self._update_import_button)

    def _build_layout(self) -> None:
        form = QFormLayout()
        form.addRow("Outlines", self.outline_selector)
        form.addRow("Images", self.image_selector)
        form.addRow("Patients", self.patient_table_selector)
        form.addRow("Point lists count from", create_row(self.index_base_combo, None))
        self.label_tree.setFixedHeight(130)
        cancel_button = create_button("Cancel", self.reject)
        # Enter in a path field must update the preview, and not trigger a default button.
        for button in (cancel_button, self.import_button):
            button.setAutoDefault(False)
        progress_widget = ProgressWidget(self.worker)
        footer = create_row(self.as_examples_checkbox, None, cancel_button, self.import_button)
        self.setLayout(
            create_column(
                form,
                self.pairing_view,
                self.summary_label,
                self.label_tree,
                progress_widget,
                footer,
                margin=12,
            )
        )
        self.resize(880, 600)

    def _start_pairing(self) -> None:
        self._show_pairing(PairingResult((), (), ()))
        outline_paths, image_paths = self.outline_selector.paths, self.image_selector.paths
        if not outline_paths:
            self.worker.cancel()
            return
        project, one_based = self._session.project, _ONE_BASED_BY_TITLE[self.index_base_combo.currentText()]
        self.worker.start(
            lambda task: pair_outline_files(
                project, outline_paths, image_paths, one_based=one_based, progress=task.report_progress
            ),
            self._show_pairing,
        )

    def _show_error(self, message: Message) -> None:
        self.summary_label.setText(self._session.redactor.format_message(message))

    def _show_pairing(self, pairing: PairingResult) -> None:
        self.pairing_view.set_pairing(pairing)
        self.summary_label.setText(self.pairing_view.format_summary() if self.outline_selector.paths else "")
        self.label_tree.clear()
        self._rows_by_label = {}
        outline_counts = count_outlines_by_label(pairing)
        if len(outline_counts) > _MAX_LABEL_COUNT:
            self.summary_label.setText(
                f"These files have {len(outline_counts)} labels. At most {_MAX_LABEL_COUNT} can be imported."
            )
        else:
            for label, outline_count in outline_counts.items():
                self._add_label_row(label, outline_count)
        self._update_import_button()

    def _add_label_row(self, label: str, outline_count: int) -> None:
        project, current_structure = self._session.project, self._session.selection.structure
        suggested_name = suggest_structure_name(
            project,
            label,
            self.outline_selector.paths[0],
            current_structure.name if current_structure else "Structure 1",
            redact=self._session.redactor.is_enabled,
        )
        item = QTreeWidgetItem(self.label_tree, [format_label_count(label, outline_count)])
        item.setCheckState(0, Qt.CheckState.Checked)
        name_combo = QComboBox(editable=True)
        name_combo.addItems([structure.name for structure in project.structures.list_all()])
        name_combo.setEditText(suggested_name[:MAX_NAME_LENGTH])
        name_combo.setToolTip("Select a structure or enter a new name. Labels with the same name are merged.")
        item.setSizeHint(1, name_combo.sizeHint())
        self.label_tree.setItemWidget(item, 1, name_combo)
        self._rows_by_label[label] = item, name_combo

    def _get_structure_names(self) -> dict[str, str]:
        """Return the target structure's name for each checked label."""
        return normalize_structure_names(
            {
                label: name_combo.currentText()
                for label, (item, name_combo) in self._rows_by_label.items()
                if item.checkState(0) == Qt.CheckState.Checked
            }
        )

    def _update_import_button(self) -> None:
        self.import_button.setEnabled(bool(self._get_structure_names()) and not self.worker.is_busy)

    def _start_import(self) -> None:
        structure_names = self._get_structure_names()
        if not all(structure_names.values()):
            self.summary_label.setText("Name a structure for each checked label.")
            return
        job = ImportJob(
            self.pairing_view.pairing,
            structure_names,
            self.as_examples_checkbox.isChecked(),
            self.image_selector.paths,
            next(iter(self.patient_table_selector.paths), None),
        )
        self.worker.start(
            lambda task: job.run(task.report_progress), lambda result: self._store_outlines(*result)
        )

    def _store_outlines(
        self, outlines: list[PreparedOutline], overrides: dict[Series, CaseOverrides]
    ) -> None:
        session = self._session
        summary = session.document.apply_edit(
            "Import outlines", lambda working_copy: apply_import(working_copy, outlines, overrides)
        )
        self.accept()
        message = t"Imported {format_count(len(summary.added), 'outline')}."
        if summary.skipped_count:
            session.notifier.show_warning(
                t"{message} Skipped {summary.skipped_count} on images that already have your outline."
            )
        else:
            session.notifier.show_status(message)
        if summary.added:
            structure_id, place = summary.added[0]
            session.selection.select_structure(structure_id)
            session.navigator.go_to(place)
