"""The batch job that segments one case and encodes its output files."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Self

from wormtrail.core.batch.job import BatchOutcome
from wormtrail.core.batch.records import BatchResultRow
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import (
    ExportFormat,
    build_structure_prefixes,
    encode_outlines,
    get_unsupported_reason,
)
from wormtrail.core.io.files import open_stream, translate_read_errors
from wormtrail.core.io.images.voxel_formats import read_layout
from wormtrail.core.io.tables.cases import ClickRecord, CohortCase
from wormtrail.core.model.series import ImageReference, Outlined, Series
from wormtrail.core.progress import ProgressCallback, iter_with_subprogress
from wormtrail.core.workflows.batch_segmentation.resume_key import encode_case_inputs, encode_config_inputs
from wormtrail.core.workflows.batch_segmentation.series import BatchAttempt, collect_outlines, segment_series
from wormtrail.core.workflows.batch_segmentation.targets import BatchTarget
from wormtrail.core.workflows.batch_segmentation.volumes import can_use_volume_model, segment_volumes
from wormtrail.core.workflows.structured_report import measure_for_report

_HASH_BLOCK_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class CaseSegmentationTask:
    case: CohortCase
    clicks: tuple[ClickRecord, ...] = ()

    def replace_case(self, case: CohortCase) -> Self:
        return replace(self, case=case)


@dataclass(frozen=True, eq=False)
class BatchSegmentationJob:
    """Implements `BatchJob` for `CaseSegmentationTask`."""

    targets: tuple[BatchTarget, ...]
    output_format: ExportFormat
    propagate: bool = False
    defers_encoding: bool = False

    def __call__(self, task: CaseSegmentationTask, progress: ProgressCallback) -> BatchOutcome:
        case = task.case
        if reason := get_unsupported_reason(case.series, self.output_format):
            raise WormtrailError(reason)
        resume_key = self.compute_resume_key(task)
        rows: list[BatchResultRow] = []
        structures: list[Outlined] = []
        for target, subprogress in iter_with_subprogress(self.targets, progress, "Segmenting"):
            clicks = [
                click for click in task.clicks if click.structure.casefold() in ("", target.name.casefold())
            ]
            if clicks or not target.requires_click:
                if self.propagate and can_use_volume_model(target, case.series):
                    attempts = segment_volumes(target, case.series, clicks, subprogress)
                else:
                    attempts = segment_series(target, case.series, clicks, self.propagate, subprogress)
                rows += [_create_row(case.name, target.name, attempt) for attempt in attempts]
                structures.append(Outlined(target.name, collect_outlines(attempts)))
        if not rows:
            raise WormtrailError("The --clicks table has no row for this case.")
        outcome = BatchOutcome(case.name, resume_key, tuple(rows), {}, structures=tuple(structures))
        return outcome if self.defers_encoding else self.complete_outcome(task, outcome)

    def defer_identifying_outputs(self) -> Self:
        return replace(self, defers_encoding=self.output_format.is_dicom)

    def complete_outcome(self, task: CaseSegmentationTask, outcome: BatchOutcome) -> BatchOutcome:
        if not outcome.structures:
            return outcome
        case = task.case
        files = encode_outlines(
            case.series,
            outcome.structures,
            self.output_format,
            case.name,
            self._structure_prefixes,
            measure=measure_for_report,
        )
        return replace(outcome, files=files, structures=())

    def compute_resume_key(self, task: CaseSegmentationTask) -> str:
        """Hash the version, priors, settings, clicks and spacing, and the content of the case's files."""
        image_infos = [info for _, info in task.case.series.iter_image_infos()]
        digest = hashlib.sha256(
            encode_case_inputs(self._config_digest, task.clicks, image_infos[0].spacing, len(image_infos))
        )
        files = dict.fromkeys(
            ImageReference(info.reference.path, info.reference.zip_member) for info in image_infos
        )
        for file in (*files, *_list_data_files(task.case.series)):
            with (
                translate_read_errors("A file of this case cannot be read"),
                open_stream(file) as (stream, _),
            ):
                while block := stream.read(_HASH_BLOCK_BYTES):
                    digest.update(block)
        return digest.hexdigest()[:32]

    @property
    def output_prefixes(self) -> tuple[str, ...]:
        return tuple(self._structure_prefixes.values()) if self.output_format.is_single_structure else ("",)

    @property
    def output_extension(self) -> str:
        return self.output_format.extension

    @cached_property
    def _config_digest(self) -> str:
        inputs = encode_config_inputs(version("wormtrail"), self.targets, self.output_format, self.propagate)
        return hashlib.sha256(inputs).hexdigest()

    @cached_property
    def _structure_prefixes(self) -> dict[str, str]:
        return build_structure_prefixes([target.name for target in self.targets])


def _list_data_files(series: Series) -> tuple[ImageReference, ...]:
    if not series.source_format.is_voxel_grid:
        return ()
    with translate_read_errors("A file of this case cannot be read"):
        return read_layout(series.first_image_info.reference).data_files


def _create_row(case_name: str, structure_name: str, attempt: BatchAttempt) -> BatchResultRow:
    slice_index, phase = attempt.index or (None, None)
    outline = attempt.outline
    if outline is None:
        return BatchResultRow(case_name, structure_name, slice_index, phase, reason=attempt.error_message)
    return BatchResultRow(
        case_name,
        structure_name,
        slice_index,
        phase,
        status=outline.status.value,
        confidence=round(outline.confidence or 0, 4),
        milliseconds=round(attempt.elapsed_ms or 0, 3),
        reason=outline.reason,
    )
