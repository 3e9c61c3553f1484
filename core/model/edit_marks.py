"""The gestures that the user has made on one structure, from which a 3D draft is computed."""

from dataclasses import dataclass, field

import numpy as np

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.label_volume import LabelVolume


@dataclass(eq=False)
class EditMarks:
    """Transient marks, excluded from undo. A mark applies only while it is consistent with the labels."""

    painted: list[LabelVolume] = field(default_factory=list)
    erased: list[LabelVolume] = field(default_factory=list)
    sections: dict[ImagePlane, LabelVolume] = field(default_factory=dict)
    """The voxels inside the outline that was drawn in each reformatted plane."""
    drafted: LabelVolume = field(default_factory=lambda: LabelVolume(np.zeros((0, 0, 0), np.bool_)))
    """The voxels that earlier drafts added, which the next draft may remove."""
