"""The arrangement of the menus, which list every action."""

from collections.abc import Sequence

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QMenuBar

from wormtrail.app.actions.action_set import ActionSet
from wormtrail.app.actions.navigation import NavigationActions
from wormtrail.app.dialogs.help import create_shortcuts_dialog
from wormtrail.app.panels.docks import DockManager


class MainMenus(QMenuBar):
    """The keyword arguments are the actions that belong to widgets."""

    def __init__(
        self,
        actions: ActionSet,
        navigation: NavigationActions,
        dock_manager: DockManager,
        *,
        remove_series_action: QAction,
        play_cine_action: QAction,
        search_actions: Sequence[QAction],
    ) -> None:
        super().__init__()
        self.menus_by_title: dict[str, QMenu] = {}
        file, edit, view, review, stack = (
            actions.file,
            actions.edit,
            actions.view,
            actions.review,
            actions.stack,
        )
        self._add_menu(
            "File",
            file.open_actions,
            file.project_actions,
            [file.relink_action, remove_series_action],
            actions.export.all_actions,
            [actions.pacs.search_action, actions.pacs.send_action],
            [file.quit_action],
        )
        self._add_menu(
            "Edit",
            [edit.undo_action, edit.redo_action],
            edit.outline_actions,
            actions.voxel_editing.all_actions,
            [edit.remove_rulers_action, edit.remove_calibration_action],
        )
        self._add_menu(
            "View",
            [view.presets_menu.menuAction(), view.invert_action],
            [*view.zoom_actions, view.fit_action, *view.orientation_actions, view.reset_action],
            [
                view.hide_outlines_action,
                view.hide_annotations_action,
                view.hide_identity_action,
                view.header_action,
            ],
            [*actions.volume_view.layout_actions, view.link_scrolling_action],
            [
                actions.volume_view.crosshair_action,
                actions.volume_view.slab_action,
                actions.volume_view.fill_action,
            ],
            [
                *(dock.toggleViewAction() for dock in dock_manager.docks.values()),
                dock_manager.reset_layout_action,
            ],
        )
        self._add_menu(
            "Go",
            [*navigation.image_actions, play_cine_action],
            [*navigation.case_actions, dock_manager.worklist_action],
            navigation.structure_actions,
        )
        self._add_menu("Tools", *actions.tools.actions_by_group.values())
        self._add_menu(
            "Outline",
            [review.accept_action, *review.decision_actions],
            [review.build_all_action],
            [review.find_all_action, review.auto_propose_action, review.uncertain_region_action],
            [
                stack.propagate_action,
                stack.segment_heart_action,
                stack.interpolate_action,
                stack.auto_propagate_action,
            ],
            [stack.next_to_review_action, stack.accept_all_action],
            stack.slice_actions,
            search_actions,
        )
        self._add_menu(
            "Measure",
            [actions.measure.cardiac_view_action],
            [actions.measure.results_table_action, actions.measure.report_action],
            [actions.measure.spacing_action],
        )
        self._add_menu(
            "Help",
            [actions.help.shortcuts_action, actions.help.open_sample_action],
            [actions.help.about_action],
        )
        actions.help.shortcuts_requested.connect(self._show_shortcuts)

    def list_actions(self) -> list[QAction]:
        return [action for menu in self.menus_by_title.values() for action in menu.actions()]

    def _add_menu(self, title: str, *action_groups: Sequence[QAction]) -> None:
        self.menus_by_title[title] = menu = self.addMenu(f"&{title}")
        for action_group in action_groups:
            menu.addSeparator()
            menu.addActions(action_group)

    def _show_shortcuts(self) -> None:
        actions_by_title = {title: menu.actions() for title, menu in self.menus_by_title.items()}
        create_shortcuts_dialog(self.window(), actions_by_title).show()
