"""The inputs of one segmentation of the heart."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from wormtrail.core.geometry.arrays import Contour, Point
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.project.stacks import ImageRange


class HeartPart(Enum):
    """The values are the default structure names."""

    ENDOCARDIUM = "LV endocardium"
    EPICARDIUM = "LV epicardium"
    RIGHT_VENTRICLE = "RV endocardium"


type ContoursByImage = Mapping[ImageIndex, tuple[Contour, ...]]
type HeartOutlines = dict[HeartPart, dict[ImageIndex, Outline]]


@dataclass(frozen=True, eq=False)
class HeartPartInput:
    prior: PriorSnapshot = field(default_factory=lambda: PriorSnapshot(lambda: None))
    anchors: ContoursByImage = field(default_factory=dict)
    """The outlines to start from. They get no result."""


@dataclass(frozen=True, eq=False)
class HeartSegmentationJob:
    """It refers to no mutable state, so any thread may pass it to `segment_heart`."""

    series: Series
    inputs: Mapping[HeartPart, HeartPartInput]
    click: tuple[ImageIndex, Point] | None = None
    """An image, and an (x, y) point in its left ventricular cavity. Required without endocardial anchors."""
    required_range: ImageRange | None = None
    """If given, exactly these images are segmented, and the ends of the ventricles are not detected."""
    parts: frozenset[HeartPart] = frozenset(HeartPart)
    """The parts to segment. The anchors of the others only constrain them."""
