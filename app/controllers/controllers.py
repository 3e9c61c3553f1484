"""The controllers, created once for the lifetime of the window."""

from dataclasses import dataclass
from typing import Self

from wormtrail.app.controllers.cardiac_view import CardiacViewController
from wormtrail.app.controllers.heart_segmentation import HeartSegmentationController
from wormtrail.app.controllers.history import HistoryController
from wormtrail.app.controllers.outline_editing import OutlineEditingController
from wormtrail.app.controllers.pacs import PacsController
from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.controllers.projects import ProjectController
from wormtrail.app.controllers.propagation import PropagationController
from wormtrail.app.controllers.proposals import ProposalController
from wormtrail.app.controllers.review import ReviewController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.controllers.stack import StackController
from wormtrail.app.controllers.studies import StudyController
from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.controllers.voxel_editing.threshold import ThresholdController
from wormtrail.app.controllers.worklist import WorklistController
from wormtrail.app.session.session import Session


@dataclass(frozen=True)
class Controllers:
    """A container for the composition root. Each widget receives only the controllers that it uses."""

    projects: ProjectController
    studies: StudyController
    pacs: PacsController
    prior_builder: PriorBuilder
    playback: PlaybackController
    segmentation: SegmentationController
    review: ReviewController
    outline_editing: OutlineEditingController
    voxel_editing: VoxelEditingController
    threshold: ThresholdController
    history: HistoryController
    proposals: ProposalController
    stack: StackController
    propagation: PropagationController
    heart_segmentation: HeartSegmentationController
    worklist: WorklistController
    cardiac_view: CardiacViewController

    @classmethod
    def from_session(cls, session: Session) -> Self:
        prior_builder = PriorBuilder(session.document, session.notifier)
        playback = PlaybackController(session.document)
        segmentation = SegmentationController(session, playback, prior_builder)
        review = ReviewController(session, segmentation, playback)
        stack = StackController(session)
        voxel_editing = VoxelEditingController(session)
        propagation = PropagationController(session, stack)
        heart_segmentation = HeartSegmentationController(session, propagation)
        studies = StudyController(session)
        return cls(
            projects=ProjectController(session),
            studies=studies,
            pacs=PacsController(session, studies),
            prior_builder=prior_builder,
            playback=playback,
            segmentation=segmentation,
            review=review,
            outline_editing=OutlineEditingController(session),
            voxel_editing=voxel_editing,
            threshold=ThresholdController(session, voxel_editing),
            history=HistoryController(session, segmentation),
            proposals=ProposalController(session),
            stack=stack,
            propagation=propagation,
            heart_segmentation=heart_segmentation,
            cardiac_view=CardiacViewController(session, heart_segmentation),
            worklist=WorklistController(session, review),
        )
