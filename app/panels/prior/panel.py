"""Building, inspecting, validating, importing and exporting the current structure's prior."""

import re
from pathlib import Path
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QScrollArea, QSizePolicy, QTabWidget, QWidget

from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.dialogs.file_chooser import FileChooser
from wormtrail.app.panels.large_view import LargeView
from wormtrail.app.panels.prior.validation import ValidationPage
from wormtrail.app.panels.training.build_controls import PriorBuildControls
from wormtrail.app.plots.shape_modes import ShapeModesView
from wormtrail.app.plots.shape_space import ShapeEnergyMap, ShapeSpaceView
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.widgets.factories import create_button, create_label, create_tool_button
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.messages import Message, MessageSource
from wormtrail.core.priors.file import load_prior, save_prior
from wormtrail.core.priors.prior import Prior
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import PriorRecord
from wormtrail.core.project.structures import MAX_NAME_LENGTH

_FILE_TYPE_NAME = "Wormtrail prior"
_NO_PRIOR_TEXT = "Build a prior from this structure's examples, or import one, to see its shapes here."


class PriorPanel(QWidget):
    """Loads the prior in the background, and only while the panel is visible."""

    def __init__(self, session: Session, prior_builder: PriorBuilder, layers: LayerStack) -> None:
        super().__init__()
        self._session = session
        self._record: PriorRecord | None = None
        """The record of the prior that is displayed or being loaded."""
        self.prior: Prior | None = None
        self.load_worker, self.file_worker = Worker(self), Worker(self)
        self.modes_view = ShapeModesView()
        self.shape_space_view = ShapeSpaceView(session)
        self.validation_page = ValidationPage(session, layers)
        self._placeholder_message = Message()
        self._placeholder_labels = create_label(role="muted"), create_label(role="muted")
        for label in self._placeholder_labels:
            label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.tabs = QTabWidget()
        self.tabs.addTab(_create_page(self._placeholder_labels[0], self.modes_view), "Shapes")
        self.tabs.addTab(_create_page(self._placeholder_labels[1], self.shape_space_view), "Shape space")
        self.tabs.addTab(_create_page(self.validation_page), "Validation")
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.build_controls = PriorBuildControls(session, prior_builder)
        self.import_button = create_button("Import…", self._choose_import_file, "import")
        self.export_button = create_button("Export…", self._choose_export_file, "export")
        self.export_button.setToolTip("A prior file contains no images, names or paths")
        self.large_view = LargeView(self, "Prior")
        self.large_view.toggled.connect(self.shape_space_view.set_side_by_side)
        file_buttons = create_row(
            self.import_button, self.export_button, create_tool_button(self.large_view.action)
        )
        layout = create_column(self.tabs, self.build_controls, file_buttons, margin=8)
        layout.setStretchFactor(self.tabs, 1)
        self.setLayout(layout)
        self._show_placeholder(_NO_PRIOR_TEXT)
        self.load_worker.failed.connect(self._show_placeholder)
        self.file_worker.failed.connect(session.notifier.show_warning)
        session.redactor.changed.connect(self._format_placeholder)
        session.document.replaced.connect(self.file_worker.cancel)
        session.document.changed.connect(self._refresh_prior)
        session.selection.structure_changed.connect(self._refresh_prior)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_prior()

    def import_prior(self, path: Path) -> None:
        """Import into the current structure, or into a new structure named after `path`."""
        session, selected_id = self._session, self._session.selection.structure_id

        def store_prior(working_copy: Project, serialized: SerializedPrior) -> str:
            structure_id = selected_id or working_copy.structures.add(path.stem[:MAX_NAME_LENGTH])
            working_copy.priors.store(structure_id, serialized)
            return working_copy.structures[structure_id].name

        def finish_import(serialized: SerializedPrior) -> None:
            name = session.document.apply_edit("Import prior", lambda copy: store_prior(copy, serialized))
            session.notifier.show_status(t'Imported the prior of "{name}".')

        self.file_worker.start(lambda _: SerializedPrior.from_prior(load_prior(path)), finish_import)

    def export_prior(self, path: Path) -> None:
        if prior := self.prior:
            self.file_worker.start(lambda _: save_prior(prior, path), lambda _: self._report_saved(path))

    def _report_saved(self, path: Path) -> None:
        is_redacted = self._session.redactor.is_enabled
        self._session.notifier.show_status("Saved." if is_redacted else t"Saved {path.name:path}.")

    def _choose_import_file(self) -> None:
        chooser = FileChooser(self._session.redactor, self, "Import prior")
        if path := chooser.select_file(name_filter=f"{_FILE_TYPE_NAME} (*.prior);;All files (*)"):
            self.import_prior(path)

    def _choose_export_file(self) -> None:
        if structure := self._session.selection.structure:
            file_name = re.sub(r"\W+", "_", structure.name) + ".prior"
            chooser = FileChooser(self._session.redactor, self, "Export prior")
            if path := chooser.select_save_path(file_name, _FILE_TYPE_NAME):
                self.export_prior(path)

    def _refresh_prior(self) -> None:
        if not self.isVisible():
            return
        priors, structure = self._session.project.priors, self._session.selection.structure
        record = priors.get_record(structure.id) if structure else None
        if structure:
            self.modes_view.plot.set_color(structure.color)
        if record == self._record:
            return
        self._record = record
        self.load_worker.cancel()
        self._show_placeholder("Loading the prior…" if record else _NO_PRIOR_TEXT)
        if record and structure:
            snapshot = priors.create_snapshot(structure.id)
            self.load_worker.start(lambda _: _load_plot_data(snapshot), self._show_prior)

    def _show_prior(self, plot_data: tuple[Prior, ShapeEnergyMap] | None) -> None:
        if plot_data and self._record:
            self._show_placeholder("")
            self.prior, energy_map = plot_data
            self.modes_view.set_prior(self.prior)
            self.shape_space_view.set_energy_map(energy_map, self._record.example_keys)

    def _show_placeholder(self, message: MessageSource) -> None:
        """Show `message` instead of the plots, or the plots if it is empty."""
        self.prior, self._placeholder_message = None, Message(message)
        self._format_placeholder()
        has_message = bool(self._placeholder_message)
        for label in self._placeholder_labels:
            label.setVisible(has_message)
        for view in (self.modes_view, self.shape_space_view):
            view.setVisible(not has_message)
        self.export_button.setEnabled(not has_message)

    def _format_placeholder(self) -> None:
        for label in self._placeholder_labels:
            label.setText(self._session.redactor.format_message(self._placeholder_message))


def _load_plot_data(snapshot: PriorSnapshot) -> tuple[Prior, ShapeEnergyMap] | None:
    prior = snapshot.load()
    if prior is None:
        return None
    # The models are built on first use, which must not happen on the GUI thread.
    for model in prior.implicit_models:
        model.reconstruct_contours()
    return prior, ShapeEnergyMap.from_prior(prior)


def _create_page(*widgets: QWidget) -> QScrollArea:
    content, page = QWidget(), QScrollArea(widgetResizable=True)
    layout = create_column(*widgets)
    layout.setStretchFactor(widgets[-1], 1)
    layout.setContentsMargins(0, 6, 0, 0)
    content.setLayout(layout)
    page.setWidget(content)
    page.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    # The page scrolls, so that the buttons below it stay visible.
    page.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
    page.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return page
