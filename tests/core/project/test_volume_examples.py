from dataclasses import replace

import numpy as np
import pytest
from shell_studies import TRAINING_SCALE, get_wall_mask, write_shell_study

from wormtrail.core.appearance.volume.example import crop_example
from wormtrail.core.geometry.raster import trace
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import Outlined
from wormtrail.core.phantoms.dicom_writer import write_heart_cine
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.shell import SHAPE, create_shell_example
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.progress import ignore_progress
from wormtrail.core.project.examples import load_volume_examples
from wormtrail.core.project.outline_import import apply_import, prepare_import
from wormtrail.core.project.priors import SerializedPrior, compute_fingerprint
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, VolumeKey


@pytest.fixture
def wall_key(project, lung_id, tmp_path):
    """A painted and accepted label volume, which is therefore an example."""
    [case_id] = project.cases.add([open_series(write_shell_study(tmp_path, 0))])
    key = VolumeKey(lung_id, case_id)
    project.volumes.edit(key, create_shell_example(0).labels)
    assert project.examples.list_for_structure(lung_id) == []
    project.volumes.accept(key)
    return key


def load_crops(project, structure_id):
    return load_volume_examples(project.examples.list_included(structure_id), ignore_progress)


@pytest.mark.usefixtures("minimal_2d_training")
def test_prior_is_rebuilt_from_the_crop_without_the_study(project, wall_key, lung_id, tmp_path):
    project.close()
    (tmp_path / "shell0.nii.gz").unlink()
    with Project.open(project.path) as reopened:
        [crop], expected = load_crops(reopened, lung_id), crop_example(create_shell_example(0))
        assert np.array_equal(crop.volume.values, expected.volume.values)
        assert np.array_equal(crop.labels.to_dense(SHAPE), expected.labels.to_dense(SHAPE))
        assert crop.volume.geometry.affine == pytest.approx(expected.volume.geometry.affine)
        assert crop.tissue_centroid == pytest.approx(expected.tissue_centroid)
        examples = reopened.examples.list_included(lung_id)
        reopened.priors.store(
            lung_id, SerializedPrior.from_examples(examples, training_scale=TRAINING_SCALE / 4)
        )
        assert reopened.priors.get_record(lung_id).volume_count == 1
        assert not reopened.priors.is_out_of_date(lung_id)


def test_example_follows_edits_of_any_slice(project, wall_key, lung_id):
    fingerprint = compute_fingerprint(project.examples.list_included(lung_id))
    slice_index = int(np.flatnonzero(get_wall_mask(0).any(axis=(1, 2)))[-1]) + 1
    project.volumes.paint(wall_key, np.ones((1, 2, 3), np.bool_), (slice_index, 20, 25))
    assert compute_fingerprint(project.examples.list_included(lung_id)) != fingerprint
    assert load_crops(project, lung_id)[0].labels.voxel_count == get_wall_mask(0).sum() + 6


def test_slices_of_a_volume_are_excluded_and_removed_together(project, wall_key, lung_id):
    examples = project.examples.list_included(lung_id)
    assert len(examples) == 6
    assert not project.examples.can_add(*examples[0].key.outline_key)
    project.examples.set_included(examples[0].key, False)
    assert not project.examples.has_included(lung_id)
    project.examples.remove(examples[1].key)
    assert project.examples.list_for_structure(lung_id) == []
    project.undo()
    project.volumes.reject(wall_key)
    assert project.examples.list_for_structure(lung_id) == []


def test_mirrored_volume_is_reflected_in_patient_space(project, wall_key, lung_id):
    other_id = project.structures.add()
    project.examples.add_mirrored(lung_id, other_id)
    [original], [mirrored] = load_crops(project, lung_id), load_crops(project, other_id)
    points = [crop.volume.geometry.voxel_to_patient((3, 4, 5)) for crop in (original, mirrored)]
    assert points[1] == pytest.approx(points[0] * (-1, 1, 1))
    assert mirrored.tissue_centroid == pytest.approx(np.multiply(original.tissue_centroid, (-1, 1, 1)))


@pytest.mark.parametrize("is_voxel_based", [True, False])
def test_imported_outlines_become_one_volume_example(project, lung_id, tmp_path, is_voxel_based):
    template = Outline(
        (), ReviewStatus.ACCEPTED, OutlineOrigin(OutlineSource.IMPORTED), is_voxel_based=is_voxel_based
    )
    outlines = {
        (index, 0): replace(template, contours=trace(mask))
        for index, mask in enumerate(get_wall_mask(0))
        if mask.any()
    }
    series = open_series(write_shell_study(tmp_path, 0))
    summary = apply_import(project, prepare_import([(series, Outlined("1", outlines))], {"1": "Lung"}))
    key = VolumeKey(lung_id, summary.added[0][1].case)
    assert (key in project.volumes) == is_voxel_based
    assert (len(summary.added), summary.skipped_count) == (len(outlines), 0)
    assert np.array_equal(project.volumes.get_labels(key).to_dense(SHAPE), get_wall_mask(0))
    assert len(load_crops(project, lung_id)) == 1
    project.outlines.propose(
        *key.get_outline_key(0),
        replace(template, contours=trace(get_wall_mask(0)[9]), status=ReviewStatus.PROPOSED),
    )
    assert load_crops(project, lung_id) == []


@pytest.mark.parametrize(("interval", "volume_count"), [(1, 1), (3, 1), (9, 0)])
def test_drawn_contours_become_a_volume_example(project, lung_id, tmp_path, interval, volume_count):
    [case_id] = project.cases.add([open_series(write_shell_study(tmp_path, 0))])
    key, mask = VolumeKey(lung_id, case_id), get_wall_mask(0)
    indices = np.flatnonzero(mask.any(axis=(1, 2)))[1:-1:interval].tolist()
    for index in indices:
        project.outlines.draw(*key.get_outline_key(index), trace(mask[index]))
    project.examples.link_stacks(lung_id)
    assert len(project.examples.list_included(lung_id)) == len(indices)
    (tmp_path / "shell0.nii.gz").unlink()
    crops = load_crops(project, lung_id)
    assert len(crops) == volume_count
    assert not project.examples.list_unlinked_stacks(lung_id)
    for crop in crops:
        actual = crop.labels.to_dense(SHAPE)
        assert np.array_equal(actual[indices], mask[indices])
        assert (actual & mask).sum() > 0.85 * mask.sum()


@pytest.mark.parametrize(("phase_count", "stack_count"), [(1, 1), (2, 0)])
def test_contours_on_a_cine_stay_slice_examples(project, lung_id, tmp_path, phase_count, stack_count):
    frames = write_heart_cine(HeartCine(0, 3, phase_count), tmp_path / "cine")
    [case_id] = project.cases.add([open_series(tmp_path / "cine")])
    for index, frame in frames.items():
        project.outlines.draw(lung_id, Place(case_id, *index), [frame.ground_truth[ENDOCARDIUM]])
    assert len(project.examples.list_included(lung_id)) == len(frames)
    assert len(project.examples.list_unlinked_stacks(lung_id)) == stack_count
