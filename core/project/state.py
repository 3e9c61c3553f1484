"""Typed access to the application state that a project stores: rulers, review progress and signatures."""

from collections.abc import Iterable
from typing import NamedTuple

from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Caliper, Ruler
from wormtrail.core.project.schema import (
    CALIPERS_KEY,
    COMPLETE_STRUCTURES_KEY,
    REPORT_AUTHOR_KEY,
    REPORT_COMMENTS_KEY,
    RULERS_KEY,
    SAMPLE_COMPLETE_KEY,
    WORKLIST_LAST_CASE_KEY,
    WORKLIST_SORT_KEY,
)

_PROJECT_SCOPE = ""
"""The case ID of a value that belongs to the whole project."""


class ReportSignature(NamedTuple):
    """The plain text that the user adds to a case's report."""

    author: str = ""
    comments: str = ""


def get_report_signature(project: Project, case_id: str) -> ReportSignature:
    return ReportSignature(
        project.get_attribute(case_id, REPORT_AUTHOR_KEY, str, ""),
        project.get_attribute(case_id, REPORT_COMMENTS_KEY, str, ""),
    )


def set_report_signature(project: Project, case_id: str, signature: ReportSignature) -> None:
    with project.step("Change the report's name and comments"):
        project.set_attribute(case_id, REPORT_AUTHOR_KEY, signature.author or None)
        project.set_attribute(case_id, REPORT_COMMENTS_KEY, signature.comments or None)


def get_complete_structures(project: Project, case_id: str) -> list[str]:
    """Return the IDs of the structures that the user has marked as completely outlined in the case."""
    return project.get_attribute(case_id, COMPLETE_STRUCTURES_KEY, list[str], [])


def mark_structures_complete(project: Project, case_id: str, structure_ids: Iterable[str]) -> None:
    complete_ids = sorted({*get_complete_structures(project, case_id), *structure_ids})
    with project.step("Mark as complete"):
        project.set_attribute(case_id, COMPLETE_STRUCTURES_KEY, complete_ids)


def get_rulers(project: Project, case_id: str) -> list[Ruler]:
    return project.get_attribute(case_id, RULERS_KEY, list[Ruler], [])


def set_rulers(project: Project, case_id: str, rulers: list[Ruler]) -> None:
    project.set_attribute(case_id, RULERS_KEY, rulers or None)


def get_calipers(project: Project, case_id: str) -> list[Caliper]:
    """Return all rulers and angles of a case."""
    rulers = [
        Caliper(ruler.slice, ruler.phase, ((ruler.x0, ruler.y0), (ruler.x1, ruler.y1)))
        for ruler in get_rulers(project, case_id)
    ]
    return rulers + project.get_attribute(case_id, CALIPERS_KEY, list[Caliper], [])


def set_calipers(project: Project, case_id: str, calipers: list[Caliper]) -> None:
    """Store `calipers` in one undo step. The distances on acquired images are stored as `Ruler` records."""
    rulers, others = [], []
    for caliper in calipers:
        match caliper:
            case Caliper(int(slice_index), phase, ((x0, y0), (x1, y1))):
                rulers.append(Ruler(slice_index, phase, x0, y0, x1, y1))
            case _:
                others.append(caliper)
    with project.step("Change rulers and angles"):
        set_rulers(project, case_id, rulers)
        project.set_attribute(case_id, CALIPERS_KEY, others or None)


def is_sorted_by_uncertainty(project: Project) -> bool:
    """Return True if the worklist lists the most uncertain cases first."""
    return project.get_attribute(_PROJECT_SCOPE, WORKLIST_SORT_KEY, bool, False)


def set_sorted_by_uncertainty(project: Project, enabled: bool) -> None:
    project.set_attribute(_PROJECT_SCOPE, WORKLIST_SORT_KEY, enabled or None)


def get_last_reviewed_case(project: Project) -> str | None:
    """Return the ID of the case that was last accepted in the worklist, or None if there is none."""
    return project.get_attribute(_PROJECT_SCOPE, WORKLIST_LAST_CASE_KEY, str)


def set_last_reviewed_case(project: Project, case_id: str) -> None:
    project.set_attribute(_PROJECT_SCOPE, WORKLIST_LAST_CASE_KEY, case_id)


def is_sample_complete(project: Project) -> bool:
    """Return True if this is the sample project and all its studies have been generated."""
    return project.get_attribute(_PROJECT_SCOPE, SAMPLE_COMPLETE_KEY, bool, False)


def mark_sample_complete(project: Project) -> None:
    project.set_attribute(_PROJECT_SCOPE, SAMPLE_COMPLETE_KEY, True)
