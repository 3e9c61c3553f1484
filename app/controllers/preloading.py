"""Loading kernels, priors and slow modules in the background, so that their first use has no delay."""

from collections.abc import Callable, Sequence
from importlib import import_module

from PySide6.QtCore import QObject, QTimer, Signal

from wormtrail.app.session.document import Document
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import RecordType

# Decoding the image that the user has opened takes priority.
_DELAY_MS = 400


class Preloader(QObject):
    """Runs at start-up, and again when a prior changes, because some kernels run only with a prior.

    It imports `module_names` after the kernels, and does not start while `should_defer` returns True.
    """

    first_run_finished = Signal()

    def __init__(
        self,
        document: Document,
        module_names: Sequence[str] = (),
        should_defer: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(document)
        self._document, self._module_names, self._should_defer = document, module_names, should_defer
        self.loaded_variants: set[bool] = set()
        """Contains True once the kernels have run with a prior, and False once they have run without one."""
        self._has_finished_once = False
        self.worker = Worker(self)
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MS)
        self._timer.timeout.connect(self._start_preloading)
        self._timer.start()
        document.replaced.connect(self._restart_preloading)
        document.changed.connect(self._handle_project_change)

    def _restart_preloading(self) -> None:
        self.worker.cancel()
        self._timer.start()

    def _handle_project_change(self, change: ChangeSet) -> None:
        if change.affects_record_types(RecordType.PRIOR):
            self._timer.start()

    def _start_preloading(self) -> None:
        if self._should_defer():
            self._timer.start()
            return
        project, loaded_variants = self._document.project, set(self.loaded_variants)
        snapshots = [
            project.priors.create_snapshot(structure.id) for structure in project.structures.list_all()
        ]

        def preload_code(task: TaskThread) -> None:
            from wormtrail.core.imaging.warmup import warm_up_view_kernels
            from wormtrail.core.segment.warmup import warm_up_kernels

            priors = [snapshot.load() for snapshot in snapshots if snapshot.id]
            for prior in (*priors, None):
                if (has_prior := prior is not None) not in loaded_variants:
                    warm_up_kernels(prior)
                    loaded_variants.add(has_prior)
                    task.send_item(has_prior)
            for module_name in self._module_names:
                task.raise_if_cancelled()
                import_module(module_name)
            task.raise_if_cancelled()
            warm_up_view_kernels()

        self.worker.start(preload_code, self._handle_completion, self.loaded_variants.add)

    def _handle_completion(self, _: None) -> None:
        if not self._has_finished_once:
            self._has_finished_once = True
            self.first_run_finished.emit()
