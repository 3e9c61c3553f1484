"""Preparing the results of a project's case, or result files, to be sent to a PACS."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import is_reviewed
from wormtrail.core.io.annotations.export import ExportFormat, encode_outlines, find_format_limitation
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import read_header
from wormtrail.core.io.files import (
    InputRoots,
    UnreadableFile,
    iter_files,
    open_stream,
    read_source_format,
    translate_read_errors,
)
from wormtrail.core.io.pacs.sending import RESULT_TITLES, ResultFormat, ResultObject
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import ImageReference, Outlined, Series, SourceFormat
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.project.project import Project
from wormtrail.core.project.state import get_report_signature
from wormtrail.core.text import format_count
from wormtrail.core.workflows.export import check_sources_unchanged, create_case_measurer

type PdfRenderer = Callable[[Project, str, ProgressCallback], bytes]
"""Renders the report of a project's case, given its ID, with the patient's identity."""


@dataclass(frozen=True, eq=False)
class CaseResults:
    """The outlined structures of one case. `project` is a snapshot, so any thread may use it.

    A structure with an unreviewed outline is withheld entirely, because the remainder would appear complete.
    """

    project: Project
    case_id: str
    series: Series
    """With the patient's identifiers."""
    structures: Sequence[Outlined]

    @classmethod
    def from_case(cls, project: Project, case_id: str) -> Self:
        structures = []
        for structure in project.structures.list_all():
            all_outlines = project.outlines.get_for_series(structure.id, case_id)
            if outlines := Outlined("", all_outlines).active_outlines:
                structures.append(Outlined(structure.name, outlines, structure.color))
        return cls(project, case_id, project.cases.load_identified_series(case_id), structures)

    @property
    def unreviewed_structures(self) -> list[Outlined]:
        return [structure for structure in self.structures if not is_reviewed(structure)]

    def describe_unreviewed_structures(self) -> list[str]:
        """Return a text such as "Liver (3 of 40 outlines)" for each structure with unreviewed outlines."""
        descriptions = []
        for structure in self.unreviewed_structures:
            outlines = structure.outlines.values()
            count = sum(outline.status is not ReviewStatus.ACCEPTED for outline in outlines)
            descriptions.append(f"{structure.name} ({count:,} of {format_count(len(outlines), 'outline')})")
        return descriptions

    def select_structures(self, *, include_unreviewed: bool) -> list[Outlined]:
        return [structure for structure in self.structures if include_unreviewed or is_reviewed(structure)]

    def find_unavailable_reason(self, result_format: ResultFormat, *, include_unreviewed: bool) -> str:
        """Return why `result_format` cannot be sent, or "" if it can."""
        if self.series.source_format is not SourceFormat.DICOM:
            return "Only results on DICOM images can be sent to a PACS."
        if not self.select_structures(include_unreviewed=include_unreviewed):
            return "No structure is fully reviewed." if self.structures else "The series has no outlines."
        if result_format is not ResultFormat.PDF:
            return find_format_limitation(self.series, ExportFormat(result_format))
        if self.unreviewed_structures and not include_unreviewed:
            return "The PDF report would show unreviewed outlines."
        return find_format_limitation(self.series, ExportFormat.SR)

    def build_objects(
        self,
        formats: Collection[ResultFormat],
        render_pdf: PdfRenderer,
        progress: ProgressCallback,
        *,
        include_unreviewed: bool,
    ) -> list[ResultObject]:
        """Encode the results in `formats`. A structured report adds the SEG to which it refers.

        The same results always get the same UIDs. Raise `WormtrailError` if a format is unavailable.
        """
        for result_format in formats:
            if reason := self.find_unavailable_reason(result_format, include_unreviewed=include_unreviewed):
                raise WormtrailError(reason)
        structures = self.select_structures(include_unreviewed=include_unreviewed)
        check_sources_unchanged(self.project, self.case_id, structures)
        objects = []
        if ResultFormat.SR in formats or ResultFormat.PDF in formats:
            *segs, report = self._encode_objects(structures, ExportFormat.SR, progress)
            if ResultFormat.SR in formats:
                objects += [*segs, report]
            elif ResultFormat.SEG in formats:
                objects += segs
            if ResultFormat.PDF in formats:
                pdf = render_pdf(self.project, self.case_id, progress)
                objects.append(self._encapsulate_pdf(structures, pdf, report))
        elif ResultFormat.SEG in formats:
            objects += self._encode_objects(structures, ExportFormat.SEG, progress)
        if ResultFormat.RTSTRUCT in formats:
            objects += self._encode_objects(structures, ExportFormat.RTSTRUCT, progress)
        return objects

    def _encode_objects(
        self, structures: Sequence[Outlined], export_format: ExportFormat, progress: ProgressCallback
    ) -> list[ResultObject]:
        measure = create_case_measurer(self.project, self.case_id)
        case_name = self.project.cases[self.case_id].name
        files = encode_outlines(
            self.series, structures, export_format, case_name, None, progress, measure=measure
        )
        return [ResultObject.from_content(content) for content in files.values()]

    def _encapsulate_pdf(
        self, structures: Sequence[Outlined], pdf: bytes, report: ResultObject
    ) -> ResultObject:
        from wormtrail.core.io.dicom.pdf_writer import encode_pdf  # Deferred: pydicom is slow to import.

        # The structured report's UID is a hash of the outlines and the measurements.
        content_key = ascii((report.instance_uid, *get_report_signature(self.project, self.case_id)))
        return ResultObject.from_content(encode_pdf(self.series, structures, pdf, content_key))


def load_result_files(paths: Sequence[Path]) -> list[ResultObject]:
    """Read the distinct result objects under `paths`. Other files are skipped, unless `paths` names them."""
    roots = InputRoots(paths)
    objects_by_uid = {}
    for file in (file for root in roots for file in iter_files(root)):
        if isinstance(file, UnreadableFile):
            raise WormtrailError(file.message)
        with translate_read_errors(t"{file.full_path}"):
            if content := _read_result_file(file):
                result = ResultObject.from_content(content)
                objects_by_uid[result.instance_uid] = result
            elif file.full_path in roots:
                raise WormtrailError("The file is not a DICOM SEG, RTSTRUCT, structured report or PDF.")
    return list(objects_by_uid.values())


def _read_result_file(file: ImageReference) -> bytes:
    """Return the content of `file`, or b"" if it is not a result object."""
    if read_source_format(file) is not SourceFormat.DICOM:
        return b""
    with open_stream(file) as (stream, size):
        modality = read_header(stream, size).elements.get_string(tags.MODALITY)
    if modality not in RESULT_TITLES:
        return b""
    with open_stream(file) as (stream, _):
        return stream.read()
