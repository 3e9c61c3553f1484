import shutil
from pathlib import Path

import numpy as np
import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import compute_signed_area, create_ellipse
from wormtrail.core.geometry.overlap import compute_jaccard
from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageInfo, ImageReference, Outlined, Series, SourceFormat
from wormtrail.core.project.image_copy import TARGET_RADIUS_PIXELS
from wormtrail.core.project.outline_import import apply_import, prepare_import
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place

SHAPE = create_ellipse((30, 28), (20, 12), 0.5)
PROPOSAL = Outline((SHAPE,), ReviewStatus.PROPOSED, OutlineOrigin(OutlineSource.SEGMENTED))


def add_example(project, lung_id, image, contour):
    image_info = ImageInfo(ImageReference(Path("in memory").absolute()), spacing=image.spacing)
    [case_id] = project.cases.add(
        [Series("made", SourceFormat.RASTER, *image.shape, ((image_info,),), lambda _: image)]
    )
    project.outlines.draw(lung_id, Place(case_id), [contour])
    return project.examples.list_for_structure(lung_id)[0]


def build_and_store_prior(project, structure_id):
    project.priors.store(
        structure_id,
        SerializedPrior.from_examples(project.examples.list_included(structure_id), include_appearance=False),
    )


def test_only_accepted_outlines_become_examples(project, lung_id, places):
    project.outlines.propose(lung_id, places[0], PROPOSAL)
    project.outlines.edit(lung_id, places[0], [SHAPE + 1])
    with pytest.raises(WormtrailError, match="Only an accepted outline"):
        project.examples.add(lung_id, places[0])
    assert not project.examples.list_for_structure(lung_id)
    project.outlines.accept(lung_id, places[0])
    assert np.allclose(project.examples.list_for_structure(lung_id)[0].load().contours[0], SHAPE + 1)
    project.outlines.reject(lung_id, places[0])
    assert not project.examples.list_for_structure(lung_id)
    project.structures.update(lung_id, auto_add_examples=False)
    project.outlines.accept(lung_id, places[0])
    assert not project.examples.list_for_structure(lung_id)


def test_small_image_copy_is_lossless(project, lung_id):
    pixels = np.random.default_rng(0).integers(-1024, 30000, (60, 80)).astype(np.float32)
    copy = (
        add_example(project, lung_id, Image(pixels, inverted=True, header_aspect_ratio=1.5), SHAPE)
        .load()
        .image
    )
    assert np.array_equal(copy.pixels, pixels)
    assert (copy.inverted, copy.aspect_ratio) == (True, 1.5)


def test_large_image_copy_is_downsampled_and_preserves_geometry(project, lung_id):
    contour = create_ellipse((500, 700), (420, 300), 0.7)
    image = Image(rasterise([contour], (1301, 1100)) * 0.37, Spacing(0.2, 0.1))
    stored = add_example(project, lung_id, image, contour)
    copy, scaled_contour = stored.load().image, stored.load().boundary
    assert np.sqrt(compute_signed_area(scaled_contour) / np.pi) == pytest.approx(
        TARGET_RADIUS_PIXELS, rel=0.05
    )
    assert compute_jaccard(copy.pixels > 0.185, rasterise([scaled_contour], copy.shape)) > 0.998
    area = compute_signed_area(scaled_contour) * copy.spacing.between_rows * copy.spacing.between_columns
    assert area == pytest.approx(compute_signed_area(contour) * 0.02)
    assert np.allclose(stored.to_source(scaled_contour), contour)
    project.outlines.edit(lung_id, stored.key.place, [SHAPE])
    assert project.examples.list_for_structure(lung_id)[0].load().image.shape == image.shape


@pytest.mark.parametrize(("directions", "axis"), [(None, 1), (((0.0, 0.0, -1.0), (1.0, 0.0, 0.0)), 0)])
def test_mirroring_swaps_the_patients_left_and_right(project, lung_id, directions, axis):
    mask = rasterise([SHAPE], (60, 80))
    original = add_example(project, lung_id, Image(mask * 1.0, directions=directions), SHAPE)
    other_id = project.structures.add("Other lung")
    assert (
        project.examples.add_mirrored(lung_id, other_id),
        project.examples.add_mirrored(lung_id, other_id),
    ) == (
        1,
        0,
    )
    [stored] = project.examples.list_for_structure(other_id)
    mirror = stored.load()
    assert np.array_equal(mirror.image.pixels, np.flip(mask, axis))
    assert np.array_equal(rasterise(mirror.contours, mask.shape), np.flip(mask, axis))
    assert np.allclose(stored.to_source(mirror.boundary), SHAPE)
    assert mirror.patient == original.patient
    project.outlines.delete(lung_id, original.key.place)
    assert not project.examples.list_for_structure(other_id)


def test_prior_is_out_of_date_only_while_its_examples_differ(project, lung_id, places):
    for place in places[:2]:
        project.outlines.draw(lung_id, place, [SHAPE])
    accepted = project.outlines.get(lung_id, places[0])
    build_and_store_prior(project, lung_id)
    assert project.outlines.get(lung_id, places[0]) is accepted
    project.outlines.propose(lung_id, places[2], PROPOSAL)
    for change in (
        lambda: project.outlines.accept(lung_id, places[2]),
        lambda: project.outlines.edit(lung_id, places[0], [SHAPE + 0.1]),
        lambda: project.examples.set_included(project.examples.list_for_structure(lung_id)[0].key, False),
    ):
        assert not project.priors.is_out_of_date(lung_id)
        change()
        assert project.priors.is_out_of_date(lung_id)
        project.undo()
    project.close()
    with Project.open(project.path) as reopened:
        assert not reopened.priors.is_out_of_date(lung_id)
        assert len(reopened.priors.get(lung_id).shapes) == 2


def test_prior_rebuilds_identically_without_study_files(project, lung_id, places, tmp_path):
    for index, place in enumerate(places):
        project.outlines.draw(lung_id, place, [SHAPE * (1 + index / 10, 1)])
    build_and_store_prior(project, lung_id)
    original_record = project.priors.get_record(lung_id)
    project.close()
    shutil.rmtree(tmp_path / "work" / "films")
    with Project.open(project.path) as reopened:
        reopened.priors.remove(lung_id)
        build_and_store_prior(reopened, lung_id)
        assert reopened.priors.get_record(lung_id).id == original_record.id


def test_import_merges_labels_and_preserves_user_outlines_in_one_step(
    project, lung_id, places, snapshot_project
):
    project.outlines.draw(lung_id, places[0], [SHAPE])
    before = snapshot_project(project)
    outer_mask, cavity_mask = (
        rasterise([create_ellipse((40, 30), radii)], (60, 80)) for radii in ((22, 18), (12, 9))
    )
    labels = {"wall": outer_mask & ~cavity_mask, "cavity": cavity_mask, "unmapped": ~outer_mask}
    outlined_series = [
        (
            project.cases.get_stored_series(place.case),
            Outlined(name, {(0, 0): Outline(trace(mask), status, OutlineOrigin(OutlineSource.IMPORTED))}),
        )
        for place, status in zip(
            places, (ReviewStatus.ACCEPTED, ReviewStatus.ACCEPTED, ReviewStatus.PROPOSED), strict=True
        )
        for name, mask in labels.items()
    ]
    summary = apply_import(project, prepare_import(outlined_series, {"wall": "Lung", "cavity": "Lung"}))
    assert (summary.added, summary.skipped_count) == ([(lung_id, place) for place in places[1:]], 1)
    [contour] = project.outlines.get(lung_id, places[1]).contours
    assert np.array_equal(rasterise([contour], outer_mask.shape), outer_mask)
    assert [example.key.place for example in project.examples.list_for_structure(lung_id)] == places[:2]
    project.undo()
    assert snapshot_project(project) == before
