"""The first release wrote version-1.wormtrail from synthetic images. Never regenerate it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import PIL.Image

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.outline import Method, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.priors.file import compute_prior_id
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place

RAMP = np.add.outer(2 * np.arange(40), 3 * np.arange(50)).astype(np.uint8)
BOX = np.array([(10, 8), (40.5, 8), (40.5, 30.25), (10, 30.25)])


def test_version_1_project_is_read(tmp_path):
    (tmp_path / "films").mkdir()
    PIL.Image.fromarray(RAMP).save(tmp_path / "films" / "ramp.png")
    with Project.open(shutil.copy(Path(__file__).with_name("version-1.wormtrail"), tmp_path)) as project:
        (film, stack), (outer, inner) = project.cases.list_all(), project.structures.list_all()
        assert (outer.name, outer.color) == ("Outer", "#112233")
        assert (inner.parent_id, inner.auto_add_examples, inner.settings) == (
            outer.id,
            False,
            {"alpha": 0.25},
        )

        image, series = project.cases.load_image(Place(film.id)), project.cases.get_stored_series(stack.id)
        assert np.array_equal(image.pixels, RAMP)
        assert image.spacing == Spacing(0.5, 0.5, LengthBasis.USER)
        assert (series.slice_positions, series.metadata.thickness_mm) == ((0, 8), 8)
        assert series.get_image_info(1).plane == ImagePlane((1, 2, 8), (0.5, 0, 0), (0, 0.75, 0))
        assert (series.get_image_info(1).reference.zip_member, series.get_image_info(1).reference.uid) == (
            "1.dcm",
            "2.25.1",
        )
        assert project.get_attribute(stack.id, "excluded slices", list[int]) == [0]

        outline = project.outlines.get(inner.id, Place(film.id))
        assert np.array_equal(outline.contours, [BOX, BOX / 4 + 15])
        assert outline.origin == OutlineOrigin(
            OutlineSource.SEGMENTED, Method.AUTO, "abc", (20, 21), ((10, 9),)
        )
        assert (outline.status, outline.reason, outline.edited) == (ReviewStatus.NEEDS_REVIEW, "Doubt", True)
        assert (outline.confidence, outline.vertex_confidence) == (0.5, (0.1, 0.2, 0.3, 0.4))
        assert (outline.author, outline.modified_at) == ("reader", datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC))

        [mirror] = [example.load().image for example in project.examples.list_included(inner.id)]
        assert np.array_equal(mirror.pixels, RAMP[:, ::-1])
        assert (mirror.inverted, mirror.spacing) == (True, Spacing(0.75, 0.5))
        assert not project.priors.is_out_of_date(outer.id)
        assert len(project.priors.get(outer.id).shapes) == 2


def test_prior_id_and_example_fingerprints_keep_their_values(tmp_path):
    with Project.open(shutil.copy(Path(__file__).with_name("version-1.wormtrail"), tmp_path)) as project:
        outer, inner = project.structures.list_all()
        examples = [
            *project.examples.list_for_structure(outer.id),
            *project.examples.list_for_structure(inner.id),
        ]
        assert [example.fingerprint for example in examples] == [
            "9ca862ab596406a369be862eb96bda6e",
            "cf95b1c0502bb703c5ac7159e72f7bc6",
            "7f464650ac32a6c7551a544daa6ad57a",
            "67d4b4644e2ef2e4f342e4e3901a9ac0",
        ]
        assert compute_prior_id(project.priors.get(outer.id)) == "cfd3bf19798ad754"
