"""The Examples tab's widget."""

import re
from collections.abc import Callable
from functools import partial
from typing import override

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QMenu, QProgressBar, QWidget

from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.dialogs.import_launcher import open_import_dialog
from wormtrail.app.panels.large_view import LargeView
from wormtrail.app.panels.training.build_controls import PriorBuildControls
from wormtrail.app.panels.training.gallery import ExampleGallery
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.escaping import escape_mnemonics
from wormtrail.app.widgets.factories import create_button, create_label, create_tool_button, set_progress
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.project.examples import StoredExample, select_volume_examples
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import ExampleKey
from wormtrail.core.project.structures import MAX_NAME_LENGTH
from wormtrail.core.text import format_count

_OPPOSITE_SIDES = {"left": "right", "right": "left"}
_MIRRORED_SUFFIX = " mirrored"


class TrainingPanel(QWidget):
    def __init__(self, session: Session, prior_builder: PriorBuilder) -> None:
        super().__init__()
        self._session = session
        self.summary_label = create_label()
        self.progress_bar = _create_progress_bar()
        self.gallery = ExampleGallery(session)
        self.gallery.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.gallery.customContextMenuRequested.connect(self._show_example_menu)
        self.add_button = create_button("Add", self._add_current_outline, "plus")
        self.add_button.setToolTip(
            "Add the accepted outline on this image, or its whole volume, as an example"
        )
        self.import_button = create_button("Import…", lambda: open_import_dialog(session, self), "import")
        self.import_button.setToolTip("Import masks, label maps, point lists, SEG or RTSTRUCT")
        self.mirror_button = create_button("Mirror", self._show_mirror_menu, "flip-horizontal")
        self.mirror_button.setToolTip(
            "Use the mirror images of these examples for the contralateral structure"
        )
        self.auto_add_checkbox = QCheckBox("Add drawn and accepted outlines")
        self.auto_add_checkbox.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.auto_add_checkbox.clicked.connect(self._set_auto_add)
        self.build_controls = PriorBuildControls(session, prior_builder)
        self.large_view = LargeView(self, "Examples")
        self.large_view.toggled.connect(self.gallery.set_large)
        header = create_row(self.summary_label, create_tool_button(self.large_view.action))
        layout = create_column(
            header,
            self.progress_bar,
            self.gallery,
            create_row(self.add_button, self.import_button, self.mirror_button),
            self.auto_add_checkbox,
            self.build_controls,
            margin=8,
        )
        layout.setStretchFactor(self.gallery, 1)
        self.setLayout(layout)
        for signal in (
            session.document.changed,
            session.selection.structure_changed,
            session.redactor.changed,
        ):
            signal.connect(self._reload_examples)
        session.selection.image_changed.connect(self._update_controls)
        self.gallery.outliers_changed.connect(self._update_controls)
        self.gallery.worker.progressed.connect(self._show_progress)
        self.gallery.worker.busy_changed.connect(self.progress_bar.hide)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._reload_examples()

    def create_example_menu(self, examples: list[StoredExample]) -> QMenu:
        """Return the context menu for `examples`. Each action edits all of them in one undo step."""
        menu = QMenu(self)

        def add_action(
            text: str, edit_example: Callable[[Project, ExampleKey], None], enabled: bool = True
        ) -> None:
            def edit_examples(working_copy: Project) -> None:
                for example in examples:
                    edit_example(working_copy, example.key)

            action = menu.addAction(text, lambda: self._session.document.apply_edit(text, edit_examples))
            action.setEnabled(enabled)

        add_action(
            "Include in the prior",
            lambda project, key: project.examples.set_included(key, True),
            not all(example.record.included for example in examples),
        )
        add_action(
            "Exclude from the prior",
            lambda project, key: project.examples.set_included(key, False),
            any(example.record.included for example in examples),
        )
        add_action("Remove from the examples", lambda project, key: project.examples.remove(key))
        add_action(
            "Mark as one patient",
            lambda project, key: project.cases.set_patient(key.place.case, examples[0].patient),
            len({example.patient for example in examples}) > 1,
        )
        return menu

    def create_mirror_menu(self, source_id: str) -> QMenu:
        """Return a menu of the structures that can receive mirrored examples of structure `source_id`."""
        structures, menu = self._session.project.structures, QMenu(self)

        def add_target(text: str, target_name: str) -> None:
            menu.addAction(escape_mnemonics(text), partial(self._mirror_examples, source_id, target_name))

        contralateral_name = derive_contralateral_name(structures[source_id].name)
        if not structures.find_by_name(contralateral_name):
            add_target(f'To a new structure "{contralateral_name}"', contralateral_name)
        for structure in structures.list_all():
            text = "To this structure itself" if structure.id == source_id else f'To "{structure.name}"'
            add_target(text, structure.name)
        return menu

    def _show_example_menu(self, position: QPoint) -> None:
        if examples := self.gallery.selected_examples:
            _show_menu(self.create_example_menu(examples), self.gallery.viewport().mapToGlobal(position))

    def _show_mirror_menu(self) -> None:
        if structure_id := self._session.selection.structure_id:
            position = self.mirror_button.mapToGlobal(self.mirror_button.rect().bottomLeft())
            _show_menu(self.create_mirror_menu(structure_id), position)

    def _mirror_examples(self, source_id: str, target_name: str) -> None:
        def add_mirrored_examples(working_copy: Project) -> tuple[str, int]:
            target = working_copy.structures.find_by_name(target_name)
            target_id = target.id if target else working_copy.structures.add(target_name)
            return target_id, working_copy.examples.add_mirrored(source_id, target_id)

        target_id, added_count = self._session.document.apply_edit("Mirror examples", add_mirrored_examples)
        self._session.selection.select_structure(target_id)
        self._session.notifier.show_status(
            t'Added {format_count(added_count, "mirrored example")} to "{target_name}".'
        )

    def _add_current_outline(self) -> None:
        if key := self._session.selection.outline_key:
            self._session.document.apply_edit(
                "Add example", lambda working_copy: working_copy.examples.add(*key)
            )

    def _set_auto_add(self, enabled: bool) -> None:
        if structure_id := self._session.selection.structure_id:
            self._session.project.structures.update(structure_id, auto_add_examples=enabled)

    def _reload_examples(self) -> None:
        if self.isVisible():
            self.gallery.reload_examples()
            self._update_controls()

    def _show_progress(self, fraction: float) -> None:
        set_progress(self.progress_bar, fraction)
        self.progress_bar.show()

    def _update_controls(self) -> None:
        if not self.isVisible():
            return
        structure, key = self._session.selection.structure, self._session.selection.outline_key
        included_examples = [example for example in self.gallery.examples if example.record.included]
        self.summary_label.setText(self._format_summary(included_examples))
        self.add_button.setEnabled(key is not None and self._session.project.examples.can_add(*key))
        self.mirror_button.setEnabled(
            any(not example.key.mirrored_structure_id for example in included_examples)
        )
        self.auto_add_checkbox.setEnabled(structure is not None)
        self.auto_add_checkbox.setChecked(structure is None or structure.auto_add_examples)
        self.gallery.viewport().update()

    def _format_summary(self, included_examples: list[StoredExample]) -> str:
        examples = self.gallery.examples
        example_count = format_count(len(included_examples), "example")
        patient_count = format_count(len({example.patient for example in included_examples}), "patient")
        phrases = [f"{example_count} from {patient_count}" if included_examples else "No examples"]
        if volume_count := len(select_volume_examples(included_examples)):
            phrases.append(format_count(volume_count, "whole volume"))
        if excluded_count := len(examples) - len(included_examples):
            phrases.append(f"{excluded_count} excluded")
        if outlier_count := sum(example.key in self.gallery.outlier_reasons for example in examples):
            phrases.append(format_count(outlier_count, "outlier"))
        return ", ".join(phrases)


def derive_contralateral_name(name: str) -> str:
    """Swap "left" and "right" in `name`, preserving their case. Append "mirrored" if it has neither."""

    def swap_side(match: re.Match[str]) -> str:
        side = match[0]
        opposite_side = _OPPOSITE_SIDES[side.casefold()]
        if side.isupper():
            return opposite_side.upper()
        return opposite_side.title() if side.istitle() else opposite_side

    swapped_name = re.sub(r"(?<![a-z])(left|right)(?![a-z])", swap_side, name, flags=re.IGNORECASE | re.ASCII)
    if swapped_name != name:
        return swapped_name[:MAX_NAME_LENGTH]
    return name[: MAX_NAME_LENGTH - len(_MIRRORED_SUFFIX)] + _MIRRORED_SUFFIX


def _create_progress_bar() -> QProgressBar:
    progress_bar = QProgressBar(textVisible=False)
    progress_bar.hide()
    # Otherwise the gallery's layout would shift each time a checkbox is toggled.
    size_policy = progress_bar.sizePolicy()
    size_policy.setRetainSizeWhenHidden(True)
    progress_bar.setSizePolicy(size_policy)
    return progress_bar


def _show_menu(menu: QMenu, global_position: QPoint) -> None:
    menu.aboutToHide.connect(menu.deleteLater)
    menu.popup(global_position)
