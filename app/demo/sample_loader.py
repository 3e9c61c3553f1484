"""Opening the sample project, and generating it in the background on first use."""

from PySide6.QtCore import QObject, Signal

from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.controllers.studies import StudyController
from wormtrail.app.demo import sample
from wormtrail.app.dialogs.projects import ProjectPrompts
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.messages import Message
from wormtrail.core.phantoms.structure_names import RIGHT_LUNG
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project
from wormtrail.core.project.state import is_sample_complete


class SampleLoader(QObject):
    generation_started = Signal()
    first_study_ready = Signal()
    closed = Signal()
    """The project was replaced, or generation failed."""

    def __init__(
        self,
        session: Session,
        prior_builder: PriorBuilder,
        studies: StudyController,
        project_prompts: ProjectPrompts,
    ) -> None:
        super().__init__(session.document)
        self._session, self._prior_builder, self._project_prompts = session, prior_builder, project_prompts
        self._has_study = False
        self.worker = Worker(self)
        self.worker.failed.connect(self._handle_failure)
        studies.about_to_open.connect(self._replace_sample_project)
        session.document.replaced.connect(self._reset_state)

    def open_sample(self) -> None:
        path = sample.get_sample_path()
        if not path.exists():
            Project.create(path).close()
        if not self._project_prompts.open_project(path):
            return
        if is_sample_complete(self._session.project):
            self.first_study_ready.emit()
            self._build_missing_priors()
            return
        sample.add_structures(self._session.project)
        self._has_study = False
        self.generation_started.emit()
        self._announce_priors(RIGHT_LUNG, *sample.PREBUILT_STRUCTURES)
        self.worker.start(_generate_sample, self._finish_generation, self._store_item)

    def _store_item(self, item: sample.SampleStudy | SerializedPrior) -> None:
        if isinstance(item, SerializedPrior):
            sample.store_bundled_prior(self._session.project, item)
            self._announce_priors(*sample.PREBUILT_STRUCTURES)
            return
        sample.add_study(self._session.project, item)
        if not self._has_study:
            self._has_study = True
            self.first_study_ready.emit()

    def _finish_generation(self, bundled_prior: SerializedPrior) -> None:
        sample.finalize_sample(self._session.project, bundled_prior)
        self._build_missing_priors()
        self._announce_priors()

    def _announce_priors(self, *structure_names: str) -> None:
        project = self._session.project
        self._prior_builder.announce_priors(
            {sample.get_or_create_structure(project, name) for name in structure_names}
        )

    def _build_missing_priors(self) -> None:
        project = self._session.project
        for structure in filter(None, map(project.structures.find_by_name, sample.PREBUILT_STRUCTURES)):
            if not project.priors.get_record(structure.id) and project.examples.has_included(structure.id):
                self._prior_builder.build_prior(structure.id, sample.TRAINING_SCALE)

    def _replace_sample_project(self) -> None:
        """Start a new project for real studies, because the sample's priors are trained on phantoms only."""
        if self._session.project.path == sample.get_sample_path():
            self._project_prompts.create_project()

    def _handle_failure(self, message: Message) -> None:
        self._reset_state()
        self._session.notifier.show_warning(message)

    def _reset_state(self) -> None:
        self.worker.cancel()
        self._announce_priors()
        self.closed.emit()


def _generate_sample(task: TaskThread) -> SerializedPrior:
    """Send the first study, then the bundled prior, then the other studies. Return the prior."""
    studies = sample.generate_studies(sample.get_sample_path().parent / "studies")
    first_study = next(studies)
    task.send_item_and_wait(first_study)
    # These import numba, which is slow.
    from wormtrail.app.demo.bundled_prior import load_bundled_prior
    from wormtrail.core.segment.methods import segment_image

    bundled_prior = load_bundled_prior()
    task.send_item(bundled_prior)
    # numba compiles under a global lock, so the kernels that the first click needs are loaded first.
    segment_image(first_study.series.image(), bundled_prior.prior)
    for study in studies:
        task.send_item_and_wait(study)
    return bundled_prior
