"""The panels that are created on first display. Each factory imports its module, to shorten start-up."""

from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from wormtrail.app.actions.action_set import ActionSet
from wormtrail.app.controllers.controllers import Controllers
from wormtrail.app.panels.lazy_panel import LazyPanel
from wormtrail.app.runtime.preference_schema import DockName
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.viewer import Viewer

_MEASUREMENT_MODULE = "wormtrail.app.panels.measure.panel"
_TRAINING_MODULE = "wormtrail.app.panels.training.panel"
_PRIOR_MODULE = "wormtrail.app.panels.prior.panel"
_CARDIAC_MODULE = "wormtrail.app.panels.cardiac.view"
_STACK_MODULE = "wormtrail.app.panels.stack.panel"

PANEL_MODULES = (_STACK_MODULE, _PRIOR_MODULE, _MEASUREMENT_MODULE, _TRAINING_MODULE)
"""The panel modules that are slow to import."""


@dataclass(frozen=True)
class PanelCatalog:
    session: Session
    controllers: Controllers
    viewer: Viewer
    actions: ActionSet

    def create_tabs(self) -> dict[str, LazyPanel]:
        """Return the tabs that follow the Segment tab, by title."""
        return {
            "Measure": LazyPanel(self._create_measurement_panel, _MEASUREMENT_MODULE),
            "Edit": LazyPanel(self._create_edit_panel),
            "Examples": LazyPanel(self._create_training_panel, _TRAINING_MODULE),
            "Prior": LazyPanel(self._create_prior_panel, _PRIOR_MODULE),
        }

    def create_dock_widgets(self) -> dict[DockName, QWidget]:
        return {
            DockName.WORKLIST: LazyPanel(self._create_worklist_panel, is_scrollable=False),
            DockName.STACK: LazyPanel(self._create_stack_panel, _STACK_MODULE, is_scrollable=False),
        }

    def create_cardiac_page(self) -> LazyPanel:
        return LazyPanel(self._create_cardiac_view, _CARDIAC_MODULE)

    def _create_cardiac_view(self) -> QWidget:
        from wormtrail.app.panels.cardiac.view import CardiacView

        return CardiacView(self.controllers.cardiac_view, self.viewer)

    def _create_measurement_panel(self) -> QWidget:
        from wormtrail.app.panels.measure.panel import MeasurementPanel

        actions = self.actions.measure
        return MeasurementPanel(self.session, actions.results_table_action, actions.report_action)

    def _create_edit_panel(self) -> QWidget:
        from wormtrail.app.panels.edit.panel import EditPanel

        actions = self.actions.voxel_editing
        return EditPanel(
            self.session,
            self.controllers.voxel_editing,
            self.controllers.threshold,
            draft_action=actions.draft_action,
            interpolate_action=actions.interpolate_action,
            cleanup_actions=actions.cleanup_actions,
        )

    def _create_training_panel(self) -> QWidget:
        from wormtrail.app.panels.training.panel import TrainingPanel

        return TrainingPanel(self.session, self.controllers.prior_builder)

    def _create_prior_panel(self) -> QWidget:
        from wormtrail.app.panels.prior.panel import PriorPanel

        return PriorPanel(self.session, self.controllers.prior_builder, self.viewer.layers)

    def _create_worklist_panel(self) -> QWidget:
        from wormtrail.app.panels.worklist.panel import WorklistPanel

        return WorklistPanel(
            self.session,
            self.controllers.worklist,
            self.controllers.prior_builder,
            self.actions.measure.results_table_action,
        )

    def _create_stack_panel(self) -> QWidget:
        from wormtrail.app.panels.stack.panel import StackPanel

        actions = self.actions.stack
        return StackPanel(
            self.session,
            self.controllers.stack,
            self.controllers.propagation,
            propagate_action=actions.propagate_action,
            interpolate_action=actions.interpolate_action,
            next_to_review_action=actions.next_to_review_action,
            accept_all_action=actions.accept_all_action,
            slice_actions=actions.slice_actions,
            segment_heart_action=actions.segment_heart_action,
            cardiac_view_action=self.actions.measure.cardiac_view_action,
        )
