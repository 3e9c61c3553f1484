"""The stored names of the preferences. A member may be renamed; its value must not change."""

from enum import StrEnum

TOOLBAR_NAME = "Tools"
"""The object name that identifies the toolbar in the stored window layout."""


class PreferenceKey(StrEnum):
    WINDOW_GEOMETRY = "geometry"
    WINDOW_LAYOUT = "layout"
    PLAYBACK_SPEED = "pace"
    EXPORT_DIRECTORY = "export folder"
    EXPORT_WITH_IMAGE_NAMES = "export image names"
    PROPOSE_AUTOMATICALLY = "propose"
    FOLLOW_CORRECTIONS = "follow corrections"
    HIDE_IDENTITY = "hide identity"
    REPORT_AUTHOR = "report author"
    PACS_SERVER = "pacs server"


class DockName(StrEnum):
    """The object names that identify the docks in the stored window layout."""

    STUDIES = "Studies"
    STRUCTURES = "Structures"
    WORKLIST = "Worklist"
    STACK = "Stack"


class PlaybackSpeed(StrEnum):
    """The values of `PreferenceKey.PLAYBACK_SPEED`."""

    OFF = "No animation"
    BRIEF = "Brief animation"
    SLOW = "Slow animation"
    VERY_SLOW = "Very slow"
    STEP_BY_STEP = "Step by step"
