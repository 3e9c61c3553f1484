"""The tool that segments the whole heart from one click."""

from typing import override

from wormtrail.app.controllers.heart_segmentation import HeartSegmentationController
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.tool import PointerEvent, Tool


class HeartTool(Tool):
    name = "Segment the heart from a click"
    icon_name = "auto-fix"
    hint = "Click inside the left ventricle on a mid-ventricular slice."

    def __init__(self, session: Session, heart_segmentation: HeartSegmentationController) -> None:
        super().__init__(session)
        self._heart_segmentation = heart_segmentation

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        self._heart_segmentation.segment_heart(pointer.point)
