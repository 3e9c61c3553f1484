"""Building the report of a case. It is safe in any thread, and needs a `QGuiApplication` for fonts."""

from wormtrail.app.reports.content import (
    iter_titled_groups,
    list_conventions,
    select_key_results,
)
from wormtrail.app.reports.key_images import KeyImageRenderer, select_cardiac_images
from wormtrail.app.reports.report import Report
from wormtrail.app.viewer import corner_annotations
from wormtrail.app.viewer.canvas import DisplayState
from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.inputs import SourceState
from wormtrail.core.measure.summary import summarize_structure
from wormtrail.core.measure.ventricle import analyze_ventricles
from wormtrail.core.measure.volume_curve import VolumeCurve
from wormtrail.core.progress import ProgressCallback, ignore_progress
from wormtrail.core.project.measurement import build_measurement_input, verify_sources
from wormtrail.core.project.project import Project
from wormtrail.core.project.results import format_case_label
from wormtrail.core.project.state import get_calipers, get_report_signature

_UNREADABLE_IMAGE_NOTE = "The key images cannot be read."


def render_report_pdf(
    project: Project, case_id: str, *, include_identity: bool, progress: ProgressCallback = ignore_progress
) -> bytes:
    """Return the case's report as a PDF, with its stored name and comments.

    Raises `WormtrailError` if the case has no outlines.
    """
    heading = format_report_heading(project, case_id, include_identity=include_identity)
    return build_report(project, case_id, progress).render_pdf(
        heading, get_report_signature(project, case_id)
    )


def build_report(
    project: Project,
    case_id: str,
    progress: ProgressCallback = ignore_progress,
    display_state: DisplayState | None = None,
) -> Report:
    """Measure the case and render its key images, in the window and orientation of `display_state`.

    Raises `WormtrailError` if the case has no outlines.
    """
    case_input = verify_sources(build_measurement_input(project, case_id), progress)
    structures = [structure for structure in case_input.structures if structure.outlines]
    if not structures:
        raise WormtrailError("The current case has no outlines to report. Segment or draw one first.")
    analyses = analyze_ventricles(case_input)
    cardiac_titles = select_cardiac_images(analyses)
    summaries = {
        structure: summarize_structure(
            case_input,
            structure,
            next((index for index in cardiac_titles if index in structure.outlines), None),
        )
        for structure in structures
    }
    groups = [group for summary in summaries.values() for group in summary.measurement_groups]
    series, notes = case_input.series, case_input.list_notes(*structures)
    try:
        display_state = display_state or DisplayState.from_image(
            series.image(*summaries[structures[0]].key_image_index), series.source_format
        )
        renderer = KeyImageRenderer(
            case_input, summaries, cardiac_titles, get_calipers(project, case_id), display_state
        )
        key_images = renderer.render_key_images(progress)
    except WormtrailError:
        key_images = []
        notes.append(_UNREADABLE_IMAGE_NOTE)
    curve_structures = [analysis.ventricle.cavity for analysis in analyses] or structures
    curves = (
        (curve, structure.name)
        for structure in curve_structures
        if (curve := VolumeCurve.from_structure(case_input, structure))
    )
    key_results = select_key_results(summaries)
    return Report(
        key_results=key_results,
        key_images=key_images,
        colors_by_name={structure.name: structure.color for structure in structures},
        curve=next(curves, None),
        wall_segments=next(filter(None, (analysis.wall_segments for analysis in analyses)), None),
        conventions=list_conventions(summaries, key_results),
        groups=list(iter_titled_groups(case_input, summaries)),
        notes=notes,
        is_provisional=case_input.source_state is SourceState.CHANGED
        or any(group.provisional for group in groups),
    )


def format_report_heading(project: Project, case_id: str, *, include_identity: bool) -> list[str]:
    """Return one line for the case and one for the study. Identifiers are read from the case's files."""
    case, cases = project.cases[case_id], project.cases
    series = cases.load_identified_series(case_id) if include_identity else cases.get_stored_series(case_id)
    case_items = [format_case_label(case)]
    if include_identity:
        case_items += corner_annotations.format_patient_lines(
            series.metadata, case.name, identity_hidden=False
        )
    study_items = corner_annotations.format_study_lines(series, identity_hidden=not include_identity)
    return [corner_annotations.join_nonempty(*items, separator=" · ") for items in (case_items, study_items)]
