import shutil

import numpy as np
import pydicom
import pytest

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.io.scan import scan
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.phantoms.dicom_writer import write_chest_film
from wormtrail.core.project.cases import StudyChangedError, StudyMissingError
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place

SHAPE = create_ellipse((40, 30), (20, 12))


def test_adding_a_duplicate_series_returns_the_existing_case(project, places, tmp_path):
    duplicates = [
        *scan([tmp_path / "work" / "films"]).series,
        project.cases.load_identified_series(places[0].case),
    ]
    assert project.cases.add(duplicates) == [place.case for place in (*places, places[0])]
    assert project.undo_label == "Add structure"


@pytest.mark.parametrize("moved_path", ["work", "work/lungs.wormtrail"])
def test_moved_project_resolves_study_paths(project, lung_id, places, tmp_path, moved_path):
    project.outlines.draw(lung_id, places[0], [SHAPE])
    pixels = project.cases.load_image(places[0]).pixels
    project.close()
    (tmp_path / "far" / "away").mkdir(parents=True)
    shutil.move(tmp_path / moved_path, tmp_path / "far" / "away")
    with Project.open(next((tmp_path / "far").rglob("*.wormtrail"))) as reopened:
        assert np.array_equal(reopened.cases.load_image(places[0]).pixels, pixels)


def test_relink_matches_by_content_instead_of_name(project, lung_id, places, tmp_path, write_random_images):
    project.outlines.draw(lung_id, places[0], [SHAPE])
    pixels = project.cases.load_image(places[0]).pixels
    (tmp_path / "work" / "films").rename(tmp_path / "archive")
    assert project.cases.is_missing(places[0].case)
    with pytest.raises(StudyMissingError, match=r"film0\.png is missing"):
        project.cases.load_image(places[0])
    assert project.cases.relink(write_random_images(tmp_path / "duplicate_names", 1, seed=9)) == []
    (tmp_path / "archive" / "film0.png").rename(tmp_path / "archive" / "renamed.png")
    assert project.cases.relink(scan([tmp_path / "archive"]).series) == [place.case for place in places]
    assert np.array_equal(project.cases.load_image(places[0]).pixels, pixels)


def test_changed_pixels_are_detected_and_require_review(
    project, lung_id, places, tmp_path, write_random_images
):
    for place in places[:2]:
        project.outlines.draw(lung_id, place, [SHAPE])
    write_random_images(tmp_path / "work" / "films", 1, seed=9)
    with pytest.raises(StudyChangedError, match=r"film0\.png has changed"):
        project.cases.load_image(places[0])
    project.cases.accept_changed_images(places[0].case)
    assert project.cases.load_image(places[0]).shape == (60, 80)
    assert project.outlines.get(lung_id, places[0]).status is ReviewStatus.NEEDS_REVIEW
    assert [example.key.place for example in project.examples.list_for_structure(lung_id)] == [places[1]]


def test_changed_spacing_is_detected_and_preserves_review_status(project, lung_id, tmp_path):
    path = tmp_path / "dicom" / "1.dcm"
    write_chest_film(1, path)
    place = Place(project.cases.add(scan([path]).series)[0])
    project.outlines.draw(lung_id, place, [SHAPE])
    dataset = pydicom.dcmread(path)
    dataset.PixelSpacing = [0.125, 0.25]
    dataset.save_as(path)
    with pytest.raises(StudyChangedError):
        project.cases.load_image(place)
    project.cases.accept_changed_images(place.case)
    assert project.cases.load_image(place).spacing.between_rows == 0.125
    assert project.outlines.get(lung_id, place).status is ReviewStatus.ACCEPTED


def test_calibration_applies_to_images_and_examples(project, lung_id, places):
    project.outlines.draw(lung_id, places[0], [SHAPE])
    spacing = Spacing(0.5, 0.5, LengthBasis.USER)
    project.cases.set_calibration(places[0].case, spacing)
    assert (
        project.cases.load_image(places[0]).spacing
        == project.examples.list_for_structure(lung_id)[0].load().image.spacing
        == spacing
    )
    project.undo()
    assert project.cases.load_image(places[0]).spacing is None


def test_project_file_contains_no_patient_identifiers(project, lung_id, tmp_path):
    write_chest_film(1, tmp_path / "dicom" / "1.dcm")
    [series] = scan([tmp_path / "dicom"]).series
    [case_id] = project.cases.add([series])
    project.outlines.draw(lung_id, Place(case_id), [SHAPE])
    project.close()
    for identifier in (series.metadata.patient_name, series.metadata.patient_id):
        assert identifier
        assert identifier.encode() not in project.path.read_bytes()
    with Project.open(project.path) as reopened:
        assert reopened.cases.load_identified_series(case_id).metadata == series.metadata
        assert reopened.cases.load_identified_series(case_id).grid == series.grid


def test_duplicate_detection_compares_pixels_as_well_as_uids(project, tmp_path):
    write_chest_film(1, tmp_path / "a" / "film.dcm")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    dataset = pydicom.dcmread(tmp_path / "a" / "film.dcm")
    dataset.PixelData = dataset.pixel_array[::-1].tobytes()
    (tmp_path / "c").mkdir()
    dataset.save_as(tmp_path / "c" / "film.dcm")
    original_ids, copy_ids, other_ids = (project.cases.add(scan([tmp_path / name]).series) for name in "abc")
    assert original_ids == copy_ids != other_ids
    assert project.cases[original_ids[0]].directory == tmp_path / "a"
