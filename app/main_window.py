"""The main window's layout: the viewer in the center, studies on the left and outline panels on the right."""

from pathlib import Path
from typing import override

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QTabWidget, QWidget

from wormtrail.app.actions.action_set import ActionSet
from wormtrail.app.actions.context_menu import create_context_menu
from wormtrail.app.actions.menus import MainMenus
from wormtrail.app.actions.navigation import NavigationActions
from wormtrail.app.actions.shortcut_override import is_key_used_by_widget
from wormtrail.app.actions.toolbar import create_toolbar
from wormtrail.app.controllers.controllers import Controllers
from wormtrail.app.demo.sample_loader import SampleLoader
from wormtrail.app.demo.tutorial import TutorialBanner
from wormtrail.app.dialogs.paths import PathOpener
from wormtrail.app.dialogs.projects import ProjectPrompts
from wormtrail.app.dialogs.studies import StudyPrompts
from wormtrail.app.panel_catalog import PanelCatalog
from wormtrail.app.panels.banners import BannerArea
from wormtrail.app.panels.browser.panel import StudyBrowser
from wormtrail.app.panels.docks import DockManager
from wormtrail.app.panels.lazy_panel import LazyPanel
from wormtrail.app.panels.retrieval_status import RetrievalStatus
from wormtrail.app.panels.segmentation.panel import SegmentationPanel
from wormtrail.app.panels.status_bar import StatusBar
from wormtrail.app.panels.structures import StructurePanel
from wormtrail.app.panels.welcome import WelcomePage
from wormtrail.app.runtime.preference_schema import DockName
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import find_busy_workers
from wormtrail.app.viewer.layers.edges import EdgeLayer
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets.layouts import create_column
from wormtrail.app.widgets.notifications import Toast


class MainWindow(QMainWindow):
    """Use `application.create_main_window`, which also creates and connects the services."""

    def __init__(
        self, session: Session, controllers: Controllers, viewer: Viewer, edge_layer: EdgeLayer
    ) -> None:
        super().__init__()
        self.session, self.controllers, self.viewer = session, controllers, viewer
        self.project_prompts = ProjectPrompts(session, controllers.projects, self)
        study_prompts = StudyPrompts(session.redactor, controllers.studies, self)
        self.path_opener = PathOpener(session.notifier, self.project_prompts, controllers.studies)
        self.sample_loader = SampleLoader(
            session, controllers.prior_builder, controllers.studies, self.project_prompts
        )
        self.action_set = ActionSet.from_controllers(
            session,
            controllers,
            viewer,
            project_prompts=self.project_prompts,
            study_prompts=study_prompts,
            open_sample=self.sample_loader.open_sample,
            parent=self,
        )
        self.tools = self.action_set.tools
        self.browser = StudyBrowser(session, controllers.studies)
        self.structure_panel = StructurePanel(session)
        self.segmentation_panel = SegmentationPanel(
            session,
            controllers.segmentation,
            controllers.playback,
            controllers.review,
            controllers.prior_builder,
            edge_layer,
            self.action_set.export.save_mask_action,
        )
        self.tutorial = TutorialBanner(
            session, self.sample_loader, controllers.proposals, controllers.playback, self.tools.select_tool
        )
        self.action_set.export.outlines_exported.connect(self.tutorial.handle_export_finished)
        self.banners = BannerArea(session, controllers.studies, self.project_prompts, study_prompts)
        self.retrieval_status = RetrievalStatus(session.redactor, controllers.pacs)
        self._welcome_page = WelcomePage(
            session.redactor, self.project_prompts, study_prompts, self.sample_loader.open_sample
        )
        catalog = PanelCatalog(session, controllers, viewer, self.action_set)
        self._cardiac_page = catalog.create_cardiac_page()
        self._create_central_widget()
        self._create_docks(catalog)
        self._create_bars()
        self.setAcceptDrops(True)
        for signal in (session.document.changed, session.document.replaced, session.redactor.changed):
            signal.connect(self._update_title_and_page)
        controllers.cardiac_view.open_changed.connect(self._show_cardiac_view)
        self._update_title_and_page()
        self.dock_manager.restore_layout()
        self.tools.select_default_tool()

    @override
    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.setAccepted(is_key_used_by_widget(self.focusWidget(), event.key()))
            return True
        return super().event(event)

    @override
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _list_local_paths(event):
            _accept_as_copy(event)

    @override
    def dropEvent(self, event: QDropEvent) -> None:
        _accept_as_copy(event)
        self.path_opener.open_paths(_list_local_paths(event))

    @override
    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.project_prompts.confirm_closing():
            event.ignore()
            return
        self.viewer.cine_bar.stop_playback()
        for worker in find_busy_workers(self):
            worker.cancel()
        self.dock_manager.save_layout()
        self.controllers.projects.close_project()

    def _create_central_widget(self) -> None:
        self._pages = QStackedWidget()
        self._pages.addWidget(self._welcome_page)
        self._pages.addWidget(self.viewer)
        self._pages.addWidget(self._cardiac_page)
        self.toast = Toast(self._pages)
        self.session.notifier.warning_posted.connect(self.toast.show_message)
        layout = create_column(self.tutorial, self.retrieval_status, self.banners, self._pages)
        layout.setSpacing(0)
        layout.setStretchFactor(self._pages, 1)
        central_widget = QWidget()
        central_widget.setLayout(layout)
        self.setCentralWidget(central_widget)

    def _create_docks(self, catalog: PanelCatalog) -> None:
        segment_tab = LazyPanel(lambda: self.segmentation_panel)
        # The window must own the panel even if its dock starts hidden.
        segment_tab.create_content()
        self.tabs = QTabWidget()
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.TabFocus)
        tabs_by_title = {"Segment": segment_tab} | catalog.create_tabs()
        self._measure_tab = tabs_by_title["Measure"]
        for title, tab in tabs_by_title.items():
            self.tabs.addTab(tab, title)
        self.tools.voxel_tool_selected.connect(lambda: self.tabs.setCurrentWidget(tabs_by_title["Edit"]))
        self.structure_panel.setContentsMargins(8, 0, 8, 0)
        layout = create_column(self.structure_panel, self.tabs)
        layout.setStretchFactor(self.tabs, 1)
        structures_widget = QWidget()
        structures_widget.setLayout(layout)
        self.dock_manager = DockManager(
            self,
            self.session.selection,
            {
                DockName.STUDIES: self.browser,
                DockName.STRUCTURES: structures_widget,
                **catalog.create_dock_widgets(),
            },
        )
        self.session.document.replaced.connect(self.dock_manager.close_worklist)
        self.dock_manager.heights_changed.connect(self.browser.scroll_to_selected_case)

    def _create_bars(self) -> None:
        panel = self.segmentation_panel
        self.menus = MainMenus(
            self.action_set,
            NavigationActions(self.session.navigator, self.browser, self.structure_panel),
            self.dock_manager,
            remove_series_action=self.browser.remove_action,
            play_cine_action=self.viewer.cine_bar.play_action,
            search_actions=[*panel.playback_controls.actions(), panel.candidate_selector.next_action],
        )
        self.setMenuBar(self.menus)
        self.addAction(self.action_set.stack.cancel_action)
        self.addToolBar(create_toolbar(self.action_set, self.dock_manager.worklist_action))
        self.context_menu = create_context_menu(self.action_set, self)
        self.viewer.context_menu_requested.connect(self.context_menu.popup)
        self.setStatusBar(StatusBar(self.session.document, self.session.notifier, self.viewer))

    def _update_title_and_page(self) -> None:
        project = self.session.project
        self.setWindowTitle(
            "Wormtrail" if self.session.redactor.is_enabled else f"{project.name} \N{EN DASH} Wormtrail"
        )
        page = self._cardiac_page if self.controllers.cardiac_view.is_open else self.viewer
        self._pages.setCurrentWidget(page if len(project.cases) else self._welcome_page)
        self.toast.raise_()

    def _show_cardiac_view(self, is_open: bool) -> None:
        self._update_title_and_page()
        if is_open:
            self.tabs.setCurrentWidget(self._measure_tab)
            self._cardiac_page.setFocus()
        else:
            self.session.view_state.focus_requested.emit()


def _list_local_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def _accept_as_copy(event: QDropEvent) -> None:
    # After a move action, the file manager would delete the source.
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
