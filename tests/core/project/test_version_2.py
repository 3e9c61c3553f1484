"""The migration to format 2, and its fixture from a synthetic ramp. Never regenerate the fixture."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import astuple
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from wormtrail.core.model.outline import Method, OutlineSource, ReviewStatus
from wormtrail.core.progress import ignore_progress
from wormtrail.core.project.examples import load_volume_examples
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, VolumeKey

SHAPE = (6, 16, 20)
Z, Y, X = np.indices(SHAPE)
RAMP = 100 * Z + 3 * Y + X
WEDGE = (Z % 2 == 1) & (Y >= 4) & (Y < 11) & (X >= 5) & (X < 10 + Z)


def read_database(path):
    with closing(sqlite3.connect(path)) as connection:
        queries = "PRAGMA user_version", "SELECT * FROM records", "SELECT * FROM blobs"
        return [connection.execute(query).fetchall() for query in queries]


@pytest.mark.parametrize("name", ["version-1.wormtrail", "version-1-all-fields.wormtrail"])
def test_migration_keeps_every_row_and_a_backup(tmp_path, name):
    fixture_path = Path(__file__).with_name(name)
    path = Path(shutil.copy(fixture_path, tmp_path))
    version, *tables = read_database(path)
    Project.open(path).close()
    assert version == [(1,)]
    assert read_database(path) == [[(2,)], *tables]
    assert Path(f"{path}.version-1.backup").read_bytes() == fixture_path.read_bytes()


def test_version_2_project_is_read(tmp_path):
    with Project.open(shutil.copy(Path(__file__).with_name("version-2.wormtrail"), tmp_path)) as project:
        (volume_case, film_case), [structure] = project.cases.list_all(), project.structures.list_all()
        segmentation = project.volumes.get(VolumeKey(structure.id, volume_case.id))
        assert np.array_equal(segmentation.labels.to_dense(SHAPE), WEDGE)
        assert astuple(segmentation)[1:] == (
            ReviewStatus.ACCEPTED,
            (OutlineSource.SEGMENTED, Method.AUTO, "0123456789abcdef", None, (), (), None),
            0.75,
            "Low contrast",
            True,
            (((6, 7, 3), 2.5, 40),),
            "user",
            datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
            ((6, 5, 1),),
            ((1, 2, 3),),
            (3,),
        )
        assert project.outlines.get(structure.id, Place(film_case.id)).is_voxel_based
        [crop] = load_volume_examples(project.examples.list_included(structure.id), ignore_progress)
        assert np.array_equal(crop.volume.values, RAMP)
        assert crop.volume.geometry.spacing == pytest.approx((2.5, 1.25, 1))
        assert crop.labeled_slices == {1, 3, 5}
        assert crop.labels.to_dense(SHAPE)[WEDGE].all()
