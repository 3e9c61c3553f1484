import nibabel
import numpy as np
import PIL.Image
import pytest

from wormtrail.core.io.scan import scan
from wormtrail.core.project.codec import encode_value
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, VolumeKey


@pytest.fixture(scope="session")
def write_random_images():
    def write_images(directory, image_count=3, seed=0, shape=(60, 80)):
        directory.mkdir(parents=True, exist_ok=True)
        for index in range(image_count):
            pixels = np.random.default_rng([seed, index]).integers(0, 256, shape, np.uint8)
            PIL.Image.fromarray(pixels).save(directory / f"film{index}.png")
        return scan([directory]).series

    return write_images


@pytest.fixture
def project(tmp_path, write_random_images):
    """A project in work/ with one structure and three images in work/films/."""
    project = Project.create(tmp_path / "work" / "lungs.wormtrail")
    project.cases.add(write_random_images(tmp_path / "work" / "films"))
    project.structures.add("Lung")
    yield project
    project.close(discard=True)


@pytest.fixture
def lung_id(project):
    return project.structures.find_by_name("Lung").id


@pytest.fixture
def places(project):
    return [Place(case.id) for case in project.cases.list_all()]


@pytest.fixture(scope="session")
def snapshot_project():
    """A function that returns all public state of a project, for exact comparison."""

    def take_snapshot(project):
        cases, structures = project.cases.list_all(), project.structures.list_all()
        structure_ids = [structure.id for structure in structures]
        return (
            cases,
            structures,
            {
                (structure_id, case.id): encode_value(
                    sorted(project.outlines.get_for_series(structure_id, case.id).items())
                )
                for structure_id in structure_ids
                for case in cases
            },
            len(project.outlines),
            [
                (project.volumes.get_record(key), labels.offset, labels.mask.shape, labels.mask.tobytes())
                for key in (
                    VolumeKey(structure_id, case.id) for structure_id in structure_ids for case in cases
                )
                for labels in [project.volumes.get_labels(key)]
            ],
            [
                (example.key, example.record, example.load().image.pixels.tobytes())
                for structure_id in structure_ids
                for example in project.examples.list_for_structure(structure_id)
            ],
            [project.priors.get_record(structure_id) for structure_id in structure_ids],
            [project.get_attribute(case.id, "excluded slices", list[int]) for case in cases],
        )

    return take_snapshot


@pytest.fixture(scope="session")
def write_random_volume():
    def write_volume(directory, seed=0, shape=(12, 60, 80)):
        directory.mkdir(parents=True, exist_ok=True)
        values = np.random.default_rng(seed).integers(0, 256, shape, np.int16)
        nibabel.save(nibabel.Nifti1Image(values.T, np.diag([-0.9, -0.7, 2, 1])), directory / "volume.nii")
        return scan([directory]).series

    return write_volume


@pytest.fixture
def volume_key(project, lung_id, tmp_path, write_random_volume):
    """The lung on a volume of 12 slices in work/volume/, which is added to `project`."""
    [case_id] = project.cases.add(write_random_volume(tmp_path / "work" / "volume"))
    return VolumeKey(lung_id, case_id)
