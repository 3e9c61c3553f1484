"""The sample project's tutorial: a banner that advances as the user completes each step."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import Qt

from wormtrail.app.controllers.playback import REPLAY_DURATION_SECONDS, PlaybackController
from wormtrail.app.controllers.proposals import ProposalController
from wormtrail.app.demo.sample import get_or_create_structure, get_sample_path
from wormtrail.app.demo.sample_loader import SampleLoader
from wormtrail.app.session.session import Session
from wormtrail.app.tools.segmentation import SegmentTool
from wormtrail.app.widgets.notifications import Banner
from wormtrail.core.model.outline import Method, Outline, ReviewStatus
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, LEFT_LUNG, LIVER, RIGHT_LUNG
from wormtrail.core.project.records import Case, Place
from wormtrail.core.project.schema import METHOD_SETTING_KEY


@dataclass(frozen=True)
class TutorialStep:
    text: str
    is_done: Callable[[], bool] = lambda: False
    structure_name: str = ""
    """The structure to select when the step starts."""
    case_filter: Callable[[Case], bool] | None = None
    """The step starts by opening the first case that passes this filter."""
    shows_worm: bool = False
    ends_with_export: bool = False
    button_title: str = "Skip"


class TutorialBanner(Banner):
    """`select_tool` activates a tool by its name."""

    def __init__(
        self,
        session: Session,
        sample_loader: SampleLoader,
        proposals: ProposalController,
        playback: PlaybackController,
        select_tool: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._session, self._proposals, self._select_tool = session, proposals, select_tool
        self._playback, self._is_worm_shown = playback, False
        self.step_index: int | None = None
        self._steps = self._create_steps()
        self._first_case_id: str | None = None
        # A fixed height prevents the image from shifting between steps.
        self.message_label.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 2)
        self.dismiss_action.triggered.connect(self._end_tutorial)
        sample_loader.generation_started.connect(self._show_generation_notice)
        sample_loader.first_study_ready.connect(self._start_tutorial)
        sample_loader.closed.connect(self._reset_tutorial)
        # Queued, because a step can change the project, which a listener must not do during a notification.
        session.document.changed.connect(self._skip_completed_steps, Qt.ConnectionType.QueuedConnection)

    def handle_export_finished(self) -> None:
        if self.step_index is not None and self._steps[self.step_index].ends_with_export:
            self._advance_step()

    def _create_steps(self) -> tuple[TutorialStep, ...]:
        return (
            TutorialStep(
                "Click inside the right lung, the dark field on the left of the screen, and watch the worm "
                "trace its border.",
                lambda: self._get_outline(RIGHT_LUNG) is not None,
                RIGHT_LUNG,
                shows_worm=True,
            ),
            TutorialStep(
                "The worm follows the edges, guided by the shapes of five examples. Space replays it. "
                "When it has finished, press Enter to accept the outline.",
                lambda: self._is_accepted(RIGHT_LUNG),
                shows_worm=True,
            ),
            TutorialStep(
                "The left lung has no prior yet. Click inside it: the worm can also work without one.",
                lambda: self._get_outline(LEFT_LUNG) is not None,
                LEFT_LUNG,
            ),
            TutorialStep(
                "If this is not the lung, press A for the next candidate, or Shift+click the wrong region. "
                "Press Ctrl+Enter to accept it.",
                lambda: self._is_accepted(LEFT_LUNG),
            ),
            TutorialStep(
                "A prior makes the next click more accurate. Build one from the left lung's examples with "
                "the button on the right.",
                lambda: self._has_current_prior(LEFT_LUNG),
            ),
            TutorialStep(
                "Press Page Down for the next case. Each structure with a prior is proposed as it opens.",
                lambda: (
                    self._get_outline(LEFT_LUNG) is not None
                    and self._session.selection.case_id != self._first_case_id
                ),
            ),
            TutorialStep(
                "Press Enter for each outline that you agree with, then Ctrl+E to export them.",
                ends_with_export=True,
            ),
            TutorialStep("The same click works on a slice of a volume.", button_title="Show the CT"),
            TutorialStep(
                "Click inside the liver, the large organ on the left of the screen.",
                lambda: self._get_outline(LIVER) is not None,
                LIVER,
                case_filter=lambda case: len(case.grid) > 1 and len(case.grid[0]) == 1,
            ),
            TutorialStep(
                "Press G to propagate the outline through the slices, and scroll to check them.",
                button_title="Show the heart",
            ),
            TutorialStep(
                "Press G to propagate the left ventricle through all slices and phases of this cine.",
                structure_name=ENDOCARDIUM,
                case_filter=lambda case: len(case.grid[0]) > 1,
                button_title="Finish",
            ),
            TutorialStep("Tutorial complete. Drop your own studies here to start a project."),
        )

    def _show_generation_notice(self) -> None:
        self.show_message("Generating the synthetic studies. This happens only once.")

    def _start_tutorial(self) -> None:
        """Open the first case whose right lung the user has not yet accepted or edited."""
        project = self._session.project
        lung_id = get_or_create_structure(project, RIGHT_LUNG)
        case_ids = [case.id for case in project.cases.list_all()]
        if not case_ids:
            return
        unprotected_ids = (
            case_id for case_id in case_ids if not project.outlines.is_protected(lung_id, Place(case_id))
        )
        self._first_case_id = self._proposals.excluded_case_id = next(unprotected_ids, case_ids[0])
        self._session.navigator.open_case(self._first_case_id)
        self._select_tool(SegmentTool.name)
        self._show_step(0)

    def _show_step(self, step_index: int) -> None:
        project, step, last_index = self._session.project, self._steps[step_index], len(self._steps) - 1
        self._set_worm_shown(step.shows_worm)
        if structure := project.structures.find_by_name(step.structure_name):
            self._session.selection.select_structure(structure.id)
        if step.case_filter and (case := next(filter(step.case_filter, project.cases.list_all()), None)):
            self._session.navigator.open_case(case.id)
            self._select_tool(SegmentTool.name)
        self.step_index = step_index
        if step_index == last_index:
            self.show_message(step.text)
        else:
            text = f"{step_index + 1} of {last_index}.  {step.text}"
            self.show_message(text, {step.button_title: self._advance_step})

    def _set_worm_shown(self, is_shown: bool) -> None:
        """Select the worm for the right lung and slow its animation, or restore the defaults."""
        if is_shown == self._is_worm_shown:
            return
        self._is_worm_shown, project = is_shown, self._session.project
        self._playback.min_duration_seconds = REPLAY_DURATION_SECONDS if is_shown else 0
        if project.path == get_sample_path() and (lung := project.structures.find_by_name(RIGHT_LUNG)):
            with project.step("Change settings", undoable=False):
                project.structures.set_setting(
                    lung.id, METHOD_SETTING_KEY, Method.WORM.value if is_shown else None
                )

    def _advance_step(self) -> None:
        if self.step_index is not None:
            self._show_step(self.step_index + 1)

    def _skip_completed_steps(self) -> None:
        while self.step_index is not None and self._steps[self.step_index].is_done():
            self._advance_step()

    def _end_tutorial(self) -> None:
        self.step_index = None
        self._set_worm_shown(False)
        self.hide()

    def _reset_tutorial(self) -> None:
        self._end_tutorial()
        self._first_case_id = self._proposals.excluded_case_id = None

    def _get_outline(self, structure_name: str) -> Outline | None:
        project, place = self._session.project, self._session.selection.place
        structure = project.structures.find_by_name(structure_name)
        return project.outlines.get(structure.id, place) if structure and place else None

    def _is_accepted(self, structure_name: str) -> bool:
        outline = self._get_outline(structure_name)
        return outline is not None and outline.status is ReviewStatus.ACCEPTED

    def _has_current_prior(self, structure_name: str) -> bool:
        priors = self._session.project.priors
        structure = self._session.project.structures.find_by_name(structure_name)
        return bool(structure and priors.get_record(structure.id) and not priors.is_out_of_date(structure.id))
