"""The user-adjustable parameters of ShRAC."""

from dataclasses import dataclass
from enum import StrEnum

from wormtrail.core.errors import check_range

MAX_CANDIDATES = 20
IMAGE_WEIGHT_RANGE = (0.01, 100.0)


class SearchMode(StrEnum):
    """The layout of each control point's candidate positions."""

    NORMAL = "normal"
    RADIAL = "radial"
    FIXED = "fixed"
    """On parallel lines at the angle `ShracSettings.direction`."""
    LEVEL_SETS = "level-sets"


class Polarity(StrEnum):
    """The sign of the edges that lower the image energy."""

    LEARNED = "learned"
    ABSOLUTE = "absolute"
    BRIGHT_INSIDE = "bright-inside"
    DARK_INSIDE = "dark-inside"


class StartShape(StrEnum):
    """The initial shape if the user gives no contour."""

    TYPICAL = "typical"
    BOUNDING_POLYGON = "bounding-polygon"
    LUNG_CENTERLINE = "lung-centerline"
    """An ellipse on the intensity valley of a lung in a frontal chest radiograph."""


@dataclass(frozen=True)
class ShracSettings:
    search: SearchMode = SearchMode.NORMAL
    direction: float = 90.0
    """For `SearchMode.FIXED`, in degrees from the horizontal of the canonical view."""
    candidates: int = 5
    image_weight: float | None = None
    """w in eq. 1. None selects the learned value."""
    polarity: Polarity = Polarity.LEARNED
    """A fixed polarity selects the edge cost, because the learned cost has none."""
    start_shape: StartShape = StartShape.TYPICAL
    varied_steps: bool = True
    """Whether the search lines are longer where the examples vary more."""
    orientation_pruning: bool = True
    cluster_pruning: bool = True
    iqn: bool = False
    """Whether to run the paper's baseline: iterative quasi-Newton refinement without MSDP."""

    def __post_init__(self) -> None:
        check_range("direction", self.direction, -360, 360)
        check_range("candidates", self.candidates, 1, MAX_CANDIDATES)
        check_range("image_weight", self.image_weight, *IMAGE_WEIGHT_RANGE)
