"""The first release wrote the fixture from a phantom, with no field at its default. Never regenerate it.

Expected values are passed by position, so that they do not depend on the field names that are under test.
"""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import astuple
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.measure.inputs import MeasurementOptions
from wormtrail.core.model import series
from wormtrail.core.model.image import ImageIdentity, LengthBasis, Spacing
from wormtrail.core.model.outline import Method, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.role import StructureRole
from wormtrail.core.model.series import ImageInfo, ImageReference, SeriesMetadata
from wormtrail.core.priors.file import compute_prior_id
from wormtrail.core.project import state
from wormtrail.core.project.codec import decode_value, encode_value
from wormtrail.core.project.image_copy import ImageCopy
from wormtrail.core.project.measurement import get_measurement_options, update_measurement_options
from wormtrail.core.project.method_settings import parse_method_settings
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import (
    Case,
    ExampleKey,
    ExampleRecord,
    Place,
    PriorRecord,
    Ruler,
    StoredCase,
    Structure,
)
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.shrac.settings import Polarity, SearchMode, ShracSettings, StartShape
from wormtrail.core.segment.worm.settings import WormSettings

FIXTURE_PATH = Path(__file__).with_name("version-1-all-fields.wormtrail")
CASE_ID, OUTER_ID, INNER_ID, PRIOR_ID = "0123456789ab", "0e04a5bd", "92632488", "985a6c7b9228991f"
PLACE = Place(CASE_ID, 1, 1)
TIME = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
BOX = np.array([(10, 8), (40.5, 8), (40.5, 30.25), (10, 30.25)])


@pytest.fixture
def project(tmp_path):
    with Project.open(shutil.copy(FIXTURE_PATH, tmp_path)) as project:
        yield project


def read_rows(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def create_image_info(slice_index, phase_index):
    suffix = f"{slice_index}{phase_index}"
    return ImageInfo(
        ImageReference(
            Path("disc.zip"), f"{suffix}.dcm", 3 + slice_index, f"2.25.{slice_index + 1}{phase_index}"
        ),
        ImagePlane((1, 2, 8 * slice_index), (0.5, 0, 0), (0, 0.75, 0)),
        Spacing(0.75, 0.5, LengthBasis.DETECTOR),
        5 + 2 * slice_index + phase_index,
        10 + 40 * phase_index,
    )


def test_case_is_read(project):
    patient = ("Synthetic disc", "SYN-1", "1970-01-02", "O", "A1", "Phantom lab")
    study = ("2.25.1", "2026-01-02", "Synthetic study")
    metadata = SeriesMetadata(
        *patient, *study, "2.25.2", 7, "Disc cine", "MR", "HEART", "2.25.3", 6.5, 40, "AP", True
    )
    grid = ((create_image_info(0, 0), None), (create_image_info(1, 0), create_image_info(1, 1)))
    assert project.cases.list_all() == [
        Case(
            *(
                CASE_ID,
                1,
                "studies Disc cine",
                Path("/tmp/phantoms/studies"),
                series.SourceFormat.DICOM,
                40,
                50,
                grid,
            ),
            *(metadata, (0, 8), ("An image is missing.",), "e8acb48383ebafb3"),
            Spacing(1.5, 1.25, LengthBasis.USER),
        )
    ]


def test_relative_directory_is_read(tmp_path):
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies" / "disc.zip").touch()
    with Project.open(shutil.copy(FIXTURE_PATH, tmp_path)) as project:
        assert project.cases[CASE_ID].directory == tmp_path.resolve() / "studies"


def test_image_identity_is_read(project):
    [(content,)] = read_rows(project.path, "SELECT value FROM records WHERE kind = 'image'")
    assert decode_value(content, ImageIdentity) == ImageIdentity(
        "2.25.21", 4, "822e1bbebe16b2c9ca8eaf804f075979"
    )


def test_structures_and_method_settings_are_read(project):
    outer, inner = project.structures.list_all()
    assert outer == Structure(OUTER_ID, 0, "Outer", "#112233")
    assert inner == Structure(
        INNER_ID, 1, "Inner", "#445566", inner.settings, OUTER_ID, False, StructureRole.CAVITY
    )
    shrac_switches = (False, False, False, True)
    assert parse_method_settings(inner.settings) == Settings(
        Method.SHRAC,
        WormSettings(1.5, 5, 0.25, 2, 0.35, 0.75),
        ShracSettings(
            SearchMode.LEVEL_SETS,
            45,
            7,
            3,
            Polarity.DARK_INSIDE,
            StartShape.BOUNDING_POLYGON,
            *shrac_switches,
        ),
    )


def test_outline_is_read(project):
    outline = project.outlines.get(INNER_ID, PLACE)
    contours, status, origin, *other_fields = astuple(outline)
    assert np.array_equal(contours, [BOX, BOX / 4 + 15])
    assert status is ReviewStatus.NEEDS_REVIEW
    click, correction_points = (20.5, 21.5), ((10, 9), (11, 12))
    assert origin == (OutlineSource.SEGMENTED, Method.SHRAC, PRIOR_ID, click, correction_points, (), None)
    assert other_fields == [0.5, (0.1, 0.2, 0.3, 0.4), "Low contrast", True, "user", TIME, False]
    assert project.outlines.get(OUTER_ID, PLACE).origin == OutlineOrigin(OutlineSource.DRAWN)


def test_examples_are_read_and_keep_their_fingerprints(project):
    [excluded], [mirrored] = (
        project.examples.list_for_structure(OUTER_ID),
        project.examples.list_for_structure(INNER_ID),
    )
    assert (excluded.key, mirrored.key) == (
        ExampleKey(OUTER_ID, PLACE),
        ExampleKey(INNER_ID, PLACE, OUTER_ID),
    )
    assert excluded.record == ExampleRecord("55dc198d927501f94e92f91c94c03bdd", 0.5, False)
    assert excluded.fingerprint == "a9e1ed852312a97191d40072803383f4"
    assert mirrored.fingerprint == "4db42b6fc0b8b9983d8e39606cf6110c"

    content = excluded.read_blob(excluded.record.blob_id)
    image_copy = decode_value(content, ImageCopy)
    source_shape, shape, _, *other_fields = astuple(image_copy)
    assert (source_shape, shape) == ((40, 50), (20, 25))
    assert other_fields == [
        7.1785712242126465,
        0.0015479732780313933,
        1.5,
        True,
        ((1, 0, 0), (0, 1, 0)),
        "MR",
    ]
    assert excluded.load().image.pixels[9, 12] == pytest.approx(100.5 + 24.5 / 4, abs=0.01)
    assert encode_value(image_copy) == content


def test_prior_is_read_and_is_up_to_date(project):
    assert project.priors.get_record(INNER_ID) == PriorRecord(
        "f02bf7be63d3edde0e797c0274f33178",
        PRIOR_ID,
        16,
        "ff9423b1f8ce3aa2d2f926ea61a2351e",
        TIME,
        (ExampleKey(INNER_ID, PLACE, OUTER_ID),),
    )
    assert compute_prior_id(project.priors.get(INNER_ID)) == PRIOR_ID
    assert not project.priors.is_out_of_date(INNER_ID)


def test_rulers_measurement_options_and_worklist_state_are_read(project):
    assert state.get_rulers(project, CASE_ID) == [Ruler(1, 1, 5, 10, 20.5, 15), Ruler(1, 0, 1, 2, 3, 4)]
    assert get_measurement_options(project, CASE_ID) == MeasurementOptions(
        frozenset({0}), 1, 0, ((1, 2), (3, 4)), ((5, 6), (7, 8)), "PA"
    )
    assert state.is_sorted_by_uncertainty(project)
    assert state.get_last_reviewed_case(project) == CASE_ID
    assert state.is_sample_complete(project)


def test_records_are_written_back_unchanged(project, tmp_path):
    """The case record holds a path relative to the project file, so it is compared separately."""
    query = "SELECT kind, key, value FROM records WHERE kind != 'case' ORDER BY kind, key"
    expected_rows = read_rows(project.path, query)
    [(case_content,)] = read_rows(project.path, "SELECT value FROM records WHERE kind = 'case'")
    assert encode_value(decode_value(case_content, StoredCase)) == case_content

    state.set_rulers(project, CASE_ID, state.get_rulers(project, CASE_ID))
    state.set_sorted_by_uncertainty(project, True)
    state.set_last_reviewed_case(project, CASE_ID)
    state.mark_sample_complete(project)
    update_measurement_options(project, CASE_ID, "Rewrite the options")
    project.save_as(tmp_path / "copy.wormtrail")
    assert read_rows(project.path, query) == expected_rows
