"""The session's services, created together."""

from dataclasses import dataclass
from typing import Self

from PySide6.QtCore import QObject

from wormtrail.app.session.case_names import CaseNames
from wormtrail.app.session.crosshair import Crosshair
from wormtrail.app.session.document import Document
from wormtrail.app.session.navigation import Navigator
from wormtrail.app.session.notifications import Notifier
from wormtrail.app.session.prefetch import Prefetcher
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.session.selection import Selection
from wormtrail.app.session.view_state import ViewState
from wormtrail.app.session.volume_loader import VolumeLoader
from wormtrail.core.project.project import Project


@dataclass(frozen=True)
class Session:
    """A parameter object with no behavior. A class that uses one or two services receives them directly."""

    document: Document
    selection: Selection
    navigator: Navigator
    view_state: ViewState
    redactor: Redactor
    notifier: Notifier
    volume_loader: VolumeLoader
    crosshair: Crosshair
    case_names: CaseNames

    @classmethod
    def from_project(cls, project: Project, parent: QObject | None = None) -> Self:
        """Create the services. All of them are descendants of `document`, whose parent is `parent`."""
        document = Document(project, parent)
        selection, redactor = Selection(document), Redactor(document)
        volume_loader, view_state = VolumeLoader(document, selection), ViewState(document, selection)
        navigator = Navigator(document, selection)
        crosshair = Crosshair(selection, navigator, volume_loader)
        Prefetcher(selection)
        redactor.changed.connect(view_state.repaint_requested)
        return cls(
            document,
            selection,
            navigator,
            view_state,
            redactor,
            Notifier(redactor),
            volume_loader,
            crosshair,
            CaseNames(document, redactor),
        )

    @property
    def project(self) -> Project:
        return self.document.project
