"""The anatomical role of a structure in measurements that combine several structures."""

import re
from enum import StrEnum


class StructureRole(StrEnum):
    CAVITY = "cavity"
    """A ventricle's blood pool, within the endocardium."""
    WALL = "wall"
    """The area within the epicardium, or the myocardial ring alone."""
    LUNG = "lung"
    HEART = "heart"
    NONE = "none"


_NAME_PATTERNS = {
    StructureRole.WALL: (
        r"epicard(ium|ial (border|contour))|myocard\w*|[lr]v (epi|myo|wall)|^(epi|myo)$|ocontour"
    ),
    StructureRole.CAVITY: (
        r"endocard\w*|[lr]v (endo|cavity|blood pool)|^(endo|[lr]v|(left|right) ventricle)$|icontour"
    ),
    StructureRole.LUNG: r"^((left|right|both|l|r) )?lungs?( fields?)?( (left|right|l|r))?$",
    StructureRole.HEART: r"^(heart|cardiac)( silhouette| shadow)?$",
}


def is_right_ventricle_name(name: str) -> bool:
    return not {"rv", "right"}.isdisjoint(_split_name(name))


def infer_role(name: str) -> StructureRole:
    """Return the role that `name` conventionally denotes. "Lung nodule", for example, has no role."""
    normalized_name = " ".join(_split_name(name))
    return next(
        (role for role, pattern in _NAME_PATTERNS.items() if re.search(rf"\b({pattern})\b", normalized_name)),
        StructureRole.NONE,
    )


def _split_name(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
