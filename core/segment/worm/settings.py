"""The user-adjustable parameters of the worm."""

from dataclasses import dataclass

from wormtrail.core.errors import check_range

MAX_ALPHA = 5.0
BODY_LENGTH_RANGE = (3, 16)


@dataclass(frozen=True)
class WormSettings:
    """The worm's parameters. The fixed defaults are those of the paper."""

    alpha: float | None = None
    """The weight of the shape force in eq. 8. None selects the learned value; 0 ignores the prior."""
    body_length: int = 8
    """The number of look-ahead steps."""
    stiffness_on_edges: float = 0.1
    """Gamma 1 of eq. 10."""
    stiffness_in_gaps: float = 1.0
    """Gamma 2 of eq. 10."""
    trail_weight: float = 0.1
    """Lambda 1 of eq. 16: the weight of the trail in the shape estimate."""
    edge_weight: float = 0.5
    """Lambda 2 of eq. 16: the weight of the edges in the shape estimate."""

    def __post_init__(self) -> None:
        check_range("Alpha", self.alpha, 0, MAX_ALPHA)
        check_range("body_length", self.body_length, *BODY_LENGTH_RANGE)
        check_range("stiffness_on_edges", self.stiffness_on_edges, 0, 10)
        check_range("stiffness_in_gaps", self.stiffness_in_gaps, 0, 10)
        check_range("trail_weight", self.trail_weight, 0, 10)
        check_range("edge_weight", self.edge_weight, 0, 10)
