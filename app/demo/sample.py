"""The sample project's content, which is generated once, one study at a time. It uses no Qt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.phantoms.structure_names import (
    ENDOCARDIUM,
    EPICARDIUM,
    HEART,
    LEFT_LUNG,
    LESION,
    LIVER,
    RIGHT_LUNG,
)
from wormtrail.core.project.database import PROJECT_SUFFIX
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.project.state import mark_sample_complete
from wormtrail.core.project.user_data import get_user_data_directory

STRUCTURE_COLORS = {
    RIGHT_LUNG: "#4fc3f7",
    LEFT_LUNG: "#81e08a",
    HEART: "#f48fb1",
    ENDOCARDIUM: "#ff7f6e",
    EPICARDIUM: "#4dd9c6",
    LIVER: "#ffb74d",
    LESION: "#ce93d8",
}
PREBUILT_STRUCTURES = (HEART, ENDOCARDIUM, EPICARDIUM)
"""Structures with automatically built priors. The right lung's is bundled; the user builds the left's."""
TRAINING_SCALE = 0.2
"""The fraction of the default training workload, which suffices for the low-variance phantoms."""
EXAMPLE_FILM_SEEDS = range(4, 9)
_PRACTICE_FILM_SEEDS = range(1, 4)
_EXAMPLE_CINE_SEEDS = range(2, 5)
_PRACTICE_CINE_SEED = 1
_PRACTICE_CT_SEED = 1
_STEP_LABEL = "Create the sample"


@dataclass(frozen=True, eq=False)
class SampleStudy:
    series: Series
    examples: Mapping[ImageIndex, Mapping[str, Contour]]
    """The ground truth to store as examples, by (slice, phase) and structure name."""


def get_sample_path() -> Path:
    return get_user_data_directory() / "sample" / f"Synthetic sample{PROJECT_SUFFIX}"


def generate_studies(directory: Path) -> Iterator[SampleStudy]:
    """Write each study to `directory` and yield it. The output is deterministic, so a restart is safe."""
    from wormtrail.core.io.scan import open_series
    from wormtrail.core.phantoms.dicom_writer import write_abdominal_ct, write_chest_film, write_heart_cine
    from wormtrail.core.phantoms.heart import HeartCine

    for seed in (*_PRACTICE_FILM_SEEDS, *EXAMPLE_FILM_SEEDS):
        path = directory / f"chest-{seed:02}.dcm"
        ground_truth = write_chest_film(seed, path).ground_truth
        yield SampleStudy(open_series(path), {(0, 0): ground_truth} if seed in EXAMPLE_FILM_SEEDS else {})
    for cine in (HeartCine(_PRACTICE_CINE_SEED), *(HeartCine(seed, 4, 2) for seed in _EXAMPLE_CINE_SEEDS)):
        path = directory / f"heart-{cine.seed:02}"
        examples = {index: frame.ground_truth for index, frame in write_heart_cine(cine, path).items()}
        yield SampleStudy(open_series(path), examples if cine.seed in _EXAMPLE_CINE_SEEDS else {})
    path = directory / f"abdomen-{_PRACTICE_CT_SEED:02}"
    write_abdominal_ct(_PRACTICE_CT_SEED, path)
    yield SampleStudy(open_series(path), {})


def add_structures(project: Project) -> None:
    with project.step(_STEP_LABEL, undoable=False):
        id_by_name = {name: get_or_create_structure(project, name) for name in STRUCTURE_COLORS}
        project.structures.update(id_by_name[ENDOCARDIUM], parent_id=id_by_name[EPICARDIUM])


def get_or_create_structure(project: Project, name: str) -> str:
    """Return the id of `name`, a key of `STRUCTURE_COLORS`. Add the structure again if it was deleted."""
    structure = project.structures.find_by_name(name)
    return structure.id if structure else project.structures.add(name, STRUCTURE_COLORS[name])


def add_study(project: Project, study: SampleStudy) -> str:
    """Add `study` with its examples, keeping any existing outlines. Return its case id."""
    with project.step(_STEP_LABEL, undoable=False):
        (case_id,) = project.cases.add([study.series])
        for index, contours_by_name in study.examples.items():
            for name, contour in contours_by_name.items():
                key = get_or_create_structure(project, name), Place(case_id, *index)
                if project.outlines.get(*key) is None:
                    outline = Outline(
                        (contour,), ReviewStatus.ACCEPTED, OutlineOrigin(OutlineSource.IMPORTED)
                    )
                    project.outlines.put(*key, outline)
                    project.outlines.accept(*key, as_example=True)
    return case_id


def store_bundled_prior(project: Project, bundled_prior: SerializedPrior) -> None:
    with project.step(_STEP_LABEL, undoable=False):
        project.priors.store(get_or_create_structure(project, RIGHT_LUNG), bundled_prior)


def finalize_sample(project: Project, bundled_prior: SerializedPrior) -> None:
    """Mark the sample as complete, and link `bundled_prior` to its examples so that it can become stale."""
    lung_id = get_or_create_structure(project, RIGHT_LUNG)
    record = project.priors.get_record(lung_id)
    source_examples = tuple(
        example
        for example in project.examples.list_included(lung_id)
        if (outline := project.outlines.get(*example.key.outline_key))
        and outline.origin.source is OutlineSource.IMPORTED
    )
    with project.step(_STEP_LABEL, undoable=False):
        if record and record.id == bundled_prior.id:
            project.priors.store(lung_id, replace(bundled_prior, source_examples=source_examples))
        mark_sample_complete(project)
