"""Building a prior file from image files and outline files.

Training is delegated to `training.build.build_prior`, which the Python API and a project's priors also use.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from wormtrail.core.appearance.volume.example import VolumeExample
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.export import OutputExistsError
from wormtrail.core.io.annotations.pairing import AnnotationPair, PairingResult
from wormtrail.core.io.annotations.selection import select_structures
from wormtrail.core.io.tables.cases import CohortCase
from wormtrail.core.messages import Message
from wormtrail.core.model.example import Example
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.model.volume import Volume, is_volume
from wormtrail.core.priors.file import save_prior
from wormtrail.core.progress import ProgressCallback, iter_with_progress
from wormtrail.core.project.label_blocks import DecodedBlocks, encode_block
from wormtrail.core.training.build import build_prior
from wormtrail.core.training.volume_examples import create_cropped_example, select_training_slices
from wormtrail.core.workflows.cohort import CohortSource, MessageCallback, report_unreadable_files


def build_prior_file(
    source: CohortSource,
    outline_paths: Sequence[Path],
    output_path: Path,
    *,
    structure_names: Sequence[str] = (),
    include_unreviewed: bool = False,
    include_appearance: bool = True,
    overwrite: bool = False,
    progress: ProgressCallback,
    on_error: MessageCallback,
) -> tuple[int, int]:
    """Build one prior from all `outline_paths`, save it, and return the numbers of images and volumes used.

    Each path must contain one structure, unless `structure_names` selects a subset. Unusable outlines are
    passed to `on_error` and skipped. If none is usable, no file is written.
    """
    if output_path.is_dir():
        raise WormtrailError(t"{output_path} is a directory. Specify a file, such as lung.prior.")
    if output_path.exists() and not overwrite:
        raise OutputExistsError([output_path])
    cohort = source.load_cohort(progress, on_error)
    cohort.check_outputs([output_path])
    pairings = [source.load_outlines(cohort, [path], progress) for path in outline_paths]
    examples = _collect_examples(
        cohort.cases, pairings, structure_names, include_unreviewed, include_appearance, progress, on_error
    )
    image_count = sum(isinstance(example, Example) for example in examples)
    if image_count:
        save_prior(build_prior(examples, progress, include_appearance=include_appearance), output_path)
    return image_count, len(examples) - image_count


def _collect_examples(
    cases: Sequence[CohortCase],
    pairings: Iterable[PairingResult],
    structure_names: Sequence[str],
    include_unreviewed: bool,
    include_volumes: bool,
    progress: ProgressCallback,
    on_error: MessageCallback,
) -> list[Example | VolumeExample]:
    cases_by_series = {case.series: case for case in cases}
    unpaired_series = set(cases_by_series)
    examples: list[Example | VolumeExample] = []
    for pairing in pairings:
        report_unreadable_files(pairing.unreadable_files, on_error)
        unpaired_series.intersection_update(pairing.unpaired_series)
        pairs = select_structures(pairing.pairs, structure_names)
        for pair in iter_with_progress(pairs, progress, "Reading the examples"):
            try:
                # If an image cannot be decoded, `extend` keeps the examples that preceded it.
                case, outlines = (
                    cases_by_series[pair.series],
                    _select_outlines(pair, include_unreviewed, on_error),
                )
                if include_volumes and is_volume(case.series):
                    volume_examples, outlines = _create_volume_examples(case, outlines)
                    examples += volume_examples
                examples.extend(_iter_image_examples(case, outlines, pair.file, on_error))
            except WormtrailError as error:
                on_error(Message(t"{pair.file}: {error}"))
    for case in cases:
        if case.series in unpaired_series:
            on_error(Message(t"{case.series.first_image_info.reference.full_path}: This image has no mask."))
    return examples


def _select_outlines(
    pair: AnnotationPair, include_unreviewed: bool, on_error: MessageCallback
) -> dict[ImageIndex, Outline]:
    """Return the outlines of the pair's only structure whose status allows learning from them."""
    allowed_statuses = {ReviewStatus.ACCEPTED}
    if include_unreviewed:
        allowed_statuses |= {ReviewStatus.PROPOSED, ReviewStatus.NEEDS_REVIEW}
    all_outlines = pair.structures[0].outlines
    outlines = {
        index: outline
        for index, outline in sorted(all_outlines.items())
        if outline.status in allowed_statuses
    }
    if skipped_count := len(all_outlines) - len(outlines):
        on_error(
            Message(t"{pair.file}: {skipped_count} of its outlines have not been accepted, and were skipped.")
        )
    return outlines


def _create_volume_examples(
    case: CohortCase, outlines: Mapping[ImageIndex, Outline]
) -> tuple[list[VolumeExample], dict[ImageIndex, Outline]]:
    """Return an example for each phase that is labeled as a volume, and the outlines for the 2D models."""
    series, examples = case.series, []
    image_outlines: dict[ImageIndex, Outline] = {}
    for phase in sorted({phase for _, phase in outlines}):
        indices = [slice_index for slice_index, outline_phase in outlines if outline_phase == phase]
        if len(indices) > 1 and all(row[phase] for row in series.grid):
            blocks = {
                index: encode_block(rasterise(outlines[index, phase].contours, series.shape))
                for index in indices
            }
            labels = DecodedBlocks({index: block for index, block in blocks.items() if block}).labels
            training_indices = select_training_slices(labels)
            if training_indices and (
                example := create_cropped_example(Volume.from_series(series, phase), labels, case.patient)
            ):
                examples.append(example)
                indices = training_indices
        image_outlines |= {(index, phase): outlines[index, phase] for index in indices}
    return examples, dict(sorted(image_outlines.items()))


def _iter_image_examples(
    case: CohortCase, outlines: Mapping[ImageIndex, Outline], file: Path, on_error: MessageCallback
) -> Iterator[Example]:
    series = case.series
    is_single_image = series.slice_count * series.phase_count == 1
    for (slice_index, phase), outline in outlines.items():
        name = case.name if is_single_image else f"{case.name}, slice {slice_index}, phase {phase}"
        example = Example(series.image(slice_index, phase), outline.contours, case.patient, name)
        try:
            # Validate each example separately, so that one unusable outline does not fail the build.
            TrainingSet.from_examples([example])
        except WormtrailError as error:
            on_error(Message(t"{file}: {error}"))
        else:
            yield example
