"""The Segment tab's widget: review first, then the method, then the collapsed advanced settings."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QScrollArea, QToolButton, QWidget

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.controllers.review import ReviewController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.panels.segmentation.playback_controls import PlaybackControls
from wormtrail.app.panels.segmentation.review_card import ReviewCard
from wormtrail.app.panels.segmentation.worm_energy_view import WormEnergyView
from wormtrail.app.panels.training.build_controls import PriorBuildControls
from wormtrail.app.plots.candidate_selector import CandidateSelector
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import import_module_modally
from wormtrail.app.viewer.layers.edges import EdgeLayer
from wormtrail.app.widgets.display_names import METHOD_NAMES
from wormtrail.app.widgets.factories import create_button, create_combo_box, create_label
from wormtrail.app.widgets.icons import get_icon
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import RecordType
from wormtrail.core.project.schema import METHOD_SETTING_KEY

_METHOD_TOOLTIPS = {
    Method.AUTO: "The best method that the prior supports. It learns the boundary's appearance.",
    Method.WORM: "A minimal path along edges, guided by the shape prior. It also works with no prior.",
    Method.SHRAC: "Several candidates along edges, of which the one with the best shape is selected.",
}


class SegmentationPanel(QWidget):
    def __init__(
        self,
        session: Session,
        segmentation: SegmentationController,
        playback: PlaybackController,
        review: ReviewController,
        prior_builder: PriorBuilder,
        edge_layer: EdgeLayer,
        save_mask_action: QAction,
    ) -> None:
        super().__init__()
        self._session, self._segmentation, self._edge_layer = session, segmentation, edge_layer
        self._playback, self._is_scrolled_to_plots = playback, False
        self.review_card = ReviewCard(session, segmentation, review, save_mask_action)
        self.playback_controls = PlaybackControls(segmentation, playback)
        self.candidate_selector = CandidateSelector(segmentation, playback)
        self.worm_energy_view = WormEnergyView(segmentation, playback)
        self.build_controls = PriorBuildControls(session, prior_builder)
        self.method_combo = self._create_method_combo()
        self.find_button = create_button("Find", segmentation.segment_structure)
        self.find_button.setToolTip("Locate the structure with the prior, without a click")
        self.refine_button = create_button("Refine", segmentation.revise_outline)
        self.refine_button.setToolTip("Run the method from the current outline")
        self.advanced_button = self._create_advanced_button()
        self.advanced_form: QWidget | None = None
        self._column = create_column(
            self.review_card,
            self.build_controls,
            create_label("Method", "heading"),
            create_row(self.method_combo, self.find_button, self.refine_button),
            self.playback_controls,
            self.candidate_selector,
            self.worm_energy_view,
            self.advanced_button,
            None,
            margin=8,
        )
        self.setLayout(self._column)
        playback.changed.connect(self._scroll_with_playback)
        session.selection.structure_changed.connect(self._update_controls)
        session.selection.image_changed.connect(self._update_buttons)
        session.document.changed.connect(self._handle_project_change)
        self._update_controls()

    def _scroll_with_playback(self) -> None:
        """Scroll to the plots during slow playback, and back to the review card after it."""
        playback, viewport = self._playback, self.parentWidget()
        scroll_area = viewport.parentWidget() if viewport else None
        # Scrolling must not move a control from under the pointer.
        if not isinstance(scroll_area, QScrollArea) or self.underMouse():
            return
        if playback.is_playing and playback.is_slow:
            self._is_scrolled_to_plots = True
            scroll_area.ensureVisible(0, self.advanced_button.y(), 0, 0)
        elif self._is_scrolled_to_plots and playback.current_step is None:
            self._is_scrolled_to_plots = False
            scroll_area.verticalScrollBar().setValue(0)

    def _create_method_combo(self) -> QComboBox:
        combo_box = create_combo_box({method.value: name for method, name in METHOD_NAMES.items()})
        for index, method in enumerate(METHOD_NAMES):
            combo_box.setItemData(index, _METHOD_TOOLTIPS[method], Qt.ItemDataRole.ToolTipRole)
        combo_box.currentIndexChanged.connect(
            lambda: self._segmentation.store_settings({METHOD_SETTING_KEY: combo_box.currentData()})
        )
        return combo_box

    def _create_advanced_button(self) -> QToolButton:
        button = QToolButton()
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        button.setText("Advanced")
        button.setCheckable(True)
        button.setProperty("role", "fold")
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        button.setIcon(get_icon("chevron-right"))
        button.toggled.connect(self._set_advanced_visible)
        return button

    def _set_advanced_visible(self, visible: bool) -> None:
        if self.advanced_form is None:
            import_module_modally("wormtrail.app.panels.segmentation.advanced_settings")
            from wormtrail.app.panels.segmentation.advanced_settings import AdvancedSettingsForm

            self.advanced_form = AdvancedSettingsForm(
                self._session, self._edge_layer, self._segmentation.store_settings
            )
            self._column.insertWidget(self._column.indexOf(self.advanced_button) + 1, self.advanced_form)
        self.advanced_form.setVisible(visible)
        self.advanced_button.setIcon(get_icon("chevron-down" if visible else "chevron-right"))

    def _handle_project_change(self, change: ChangeSet) -> None:
        if change.affects_record_types(RecordType.STRUCTURE, RecordType.PRIOR, RecordType.OUTLINE):
            self._update_controls()

    def _update_controls(self) -> None:
        structure = self._session.selection.structure
        method = structure.settings.get(METHOD_SETTING_KEY) if structure else None
        with QSignalBlocker(self.method_combo):
            self.method_combo.setCurrentIndex(max(self.method_combo.findData(method), 0))
        self._update_buttons()

    def _update_buttons(self) -> None:
        selection = self._session.selection
        structure_id, outline = selection.structure_id, selection.outline
        can_find = bool(
            selection.image and structure_id and self._session.project.priors.get_record(structure_id)
        )
        self.find_button.setEnabled(can_find)
        self.refine_button.setEnabled(
            can_find and outline is not None and outline.status is not ReviewStatus.REJECTED
        )
