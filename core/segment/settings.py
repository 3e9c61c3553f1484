"""The selected method and the parameters of each method. This module does not import numba."""

from dataclasses import dataclass, field
from enum import StrEnum

from wormtrail.core.model.outline import Method
from wormtrail.core.segment.shrac.settings import ShracSettings
from wormtrail.core.segment.worm.settings import WormSettings


class BoundaryCost(StrEnum):
    """The image term of the worm and ShRAC."""

    LEARNED = "learned"
    """The boundary networks of the prior's appearance model, or the edges if it has none."""
    EDGES = "edges"
    """The edge cost of each method's paper."""


@dataclass(frozen=True)
class Settings:
    method: Method = Method.AUTO
    worm: WormSettings = field(default_factory=WormSettings)
    shrac: ShracSettings = field(default_factory=ShracSettings)
    boundary_cost: BoundaryCost = BoundaryCost.LEARNED
