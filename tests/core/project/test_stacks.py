from dataclasses import replace

import numpy as np
import pytest
from measurement_inputs import make_outline, make_rectangle
from pytest import approx
from synthetic_files import write_slice

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import compute_centroid, create_ellipse
from wormtrail.core.geometry.editing.regions import compute_area_outside, compute_enclosed_area
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.outline import OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.project.measurement import update_measurement_options
from wormtrail.core.project.records import Place
from wormtrail.core.project.stacks import ImageRange, OutlineStack, find_corrected_outlines

SLICE_POSITIONS_MM = (0, 2, 4, 10, 12, 14)
FULL_RANGE = ImageRange(range(6), range(1))


@pytest.fixture
def stack(project, lung_id, tmp_path):
    for index, position in enumerate(SLICE_POSITIONS_MM):
        write_slice(tmp_path / "stack" / f"{index}.dcm", position, InstanceNumber=index + 1)
    return OutlineStack(project, lung_id, project.cases.add([open_series(tmp_path / "stack")])[0])


def put_outline(stack, slice_index, outline):
    stack.project.outlines.put(stack.structure_id, Place(stack.case_id, slice_index), outline)


def create_propagated_proposals(stack, slices, status=ReviewStatus.PROPOSED):
    outline = replace(
        make_outline(make_rectangle(1, 1, 5, 5), status=status),
        origin=OutlineOrigin(OutlineSource.PROPAGATED),
    )
    return {
        (z, 0): (outline, stack.project.cases.load_image(Place(stack.case_id, z)).identity) for z in slices
    }


def test_interpolation_uses_slice_positions_and_needs_no_overlap(stack):
    put_outline(stack, 0, make_outline(create_ellipse((10, 10), (4, 2))))
    put_outline(stack, 4, make_outline(create_ellipse((34, 22), (10, 8))))
    assert stack.interpolate_gaps(FULL_RANGE) == 3
    for z in (1, 2, 3):
        fraction, outline = SLICE_POSITIONS_MM[z] / 12, stack.outlines[z, 0]
        expected = create_ellipse(
            (10 + 24 * fraction, 10 + 12 * fraction), (4 + 6 * fraction, 2 + 6 * fraction)
        )
        assert compute_contour_jaccard(outline.contours, [expected]) > 0.99
        assert (outline.status, outline.origin.source) == (ReviewStatus.PROPOSED, OutlineSource.INTERPOLATED)
    stack.project.undo()
    assert stack.outlines.keys() == {(0, 0), (4, 0)}


def test_interpolation_keeps_a_hole_and_needs_a_gap(stack):
    ring = make_outline(create_ellipse((20, 15), (12, 10)), create_ellipse((23, 15), (5, 4)))
    put_outline(stack, 0, ring)
    with pytest.raises(WormtrailError, match="nothing to fill"):
        stack.interpolate_gaps(FULL_RANGE)
    put_outline(stack, 2, ring)
    stack.interpolate_gaps(FULL_RANGE)
    assert compute_enclosed_area(stack.outlines[1, 0].contours) == approx(np.pi * 100, rel=0.01)
    assert compute_centroid(stack.outlines[1, 0].contours[1]) == approx((23, 15), abs=0.1)


def test_propagation_preserves_user_owned_and_rejected_outlines(stack):
    put_outline(stack, 1, make_outline(make_rectangle(0, 0, 9, 9)))
    put_outline(stack, 2, make_outline(make_rectangle(0, 0, 9, 9), status=ReviewStatus.REJECTED))
    before = stack.outlines
    assert stack.store_proposals(create_propagated_proposals(stack, range(6))) == 4
    assert all(stack.outlines[index] is outline for index, outline in before.items())
    assert stack.get_anchors(FULL_RANGE, current_index=(4, 0)).keys() == {(1, 0)}
    stack.project.undo()
    assert stack.outlines == before


def test_accept_proposals_skips_needs_review_and_adds_no_examples(stack):
    stack.store_proposals(
        create_propagated_proposals(stack, range(5))
        | create_propagated_proposals(stack, [5], ReviewStatus.NEEDS_REVIEW)
    )
    assert stack.accept_proposals(ImageRange(range(1, 6), range(1))) == 4
    assert [outline.status.name[0] for _, outline in sorted(stack.outlines.items())] == list("PAAAAN")
    update_measurement_options(stack.project, stack.case_id, "Exclude", excluded_slices=frozenset({0}))
    assert stack.accept_proposals(FULL_RANGE, include_needs_review=True) == 1
    assert stack.outlines[0, 0].status is ReviewStatus.PROPOSED
    assert not stack.project.examples.list_for_structure(stack.structure_id)


@pytest.mark.parametrize("interrupted", [False, True])
def test_merged_step_is_undone_with_its_correction(stack, interrupted):
    project, changes = stack.project, []
    project.add_listener(changes.append)
    put_outline(stack, 1, make_outline(make_rectangle(0, 0, 9, 9)))
    assert [key.place.slice for key in find_corrected_outlines(project, changes[0])] == [1]
    if interrupted:
        project.structures.add("Other")
    with project.step("Propagate", merge_with=changes[0]):
        stack.store_proposals(create_propagated_proposals(stack, [2]))
    project.undo()
    assert list(stack.outlines) == ([(1, 0)] if interrupted else [])
    assert find_corrected_outlines(project, project.redo()) == []


@pytest.fixture
def store_nested_outlines(project, lung_id, places):
    """A function that stores the outlines of a nodule and its parent lung, and returns the results."""
    nodule_id = project.structures.add("Nodule")
    project.outlines.nest_structure(nodule_id, lung_id)

    def store_outlines(inner, outer, last_edited):
        order = [(nodule_id, inner), (lung_id, outer)]
        for structure_id, outline in order if last_edited == "outer" else order[::-1]:
            project.outlines.put(structure_id, places[0], outline)
        return project.outlines.get(nodule_id, places[0]), project.outlines.get(lung_id, places[0])

    return store_outlines


ACCEPTED, PROPOSED = ReviewStatus.ACCEPTED, ReviewStatus.PROPOSED


@pytest.mark.parametrize(
    ("inner", "outer", "last_edited", "expected_reshaped"),
    [
        (PROPOSED, ACCEPTED, "inner", "inner"),
        (PROPOSED, ACCEPTED, "outer", "inner"),
        (ACCEPTED, PROPOSED, "inner", "outer"),
        (ACCEPTED, PROPOSED, "outer", "outer"),
        (ACCEPTED, ACCEPTED, "inner", "inner"),
        (ACCEPTED, ACCEPTED, "outer", "outer"),
        (PROPOSED, PROPOSED, "outer", "inner"),
    ],
)
def test_nested_outlines_never_cross(store_nested_outlines, inner, outer, last_edited, expected_reshaped):
    stored = store_nested_outlines(
        make_outline(make_rectangle(10, 5, 30, 15), status=inner),
        make_outline(make_rectangle(0, 0, 20, 20), status=outer),
        last_edited,
    )
    assert compute_area_outside(stored[0].contours, stored[1].contours) == 0
    assert [compute_enclosed_area(outline.contours) for outline in stored] == (
        [100, 400] if expected_reshaped == "inner" else [200, 500]
    )
    reshaped, original_status = (stored[0], inner) if expected_reshaped == "inner" else (stored[1], outer)
    assert reshaped.status is (ACCEPTED if original_status is ACCEPTED else ReviewStatus.NEEDS_REVIEW)


def test_hole_of_the_parent_counts_as_inside(store_nested_outlines):
    inner, _ = store_nested_outlines(
        make_outline(make_rectangle(6, 6, 14, 14)),
        make_outline(make_rectangle(0, 0, 20, 20), make_rectangle(5, 5, 15, 15)),
        "inner",
    )
    assert compute_enclosed_area(inner.contours) == 64


def test_disjoint_child_outline_is_rejected_or_raises(store_nested_outlines):
    disjoint_contour, outer = make_rectangle(40, 40, 50, 50), make_outline(make_rectangle(0, 0, 20, 20))
    assert (
        store_nested_outlines(make_outline(disjoint_contour, status=PROPOSED), outer, "inner")[0].status
        is ReviewStatus.REJECTED
    )
    with pytest.raises(WormtrailError, match="their outlines do not overlap"):
        store_nested_outlines(make_outline(disjoint_contour), outer, "inner")


def test_nest_structure_clips_existing_outlines_in_one_step(project, lung_id, places):
    nodule_id = project.structures.add("Nodule")
    for place in places:
        project.outlines.draw(lung_id, place, [make_rectangle(0, 0, 20, 20)])
        project.outlines.draw(nodule_id, place, [make_rectangle(10, 5, 30, 15)])
    assert project.outlines.nest_structure(nodule_id, lung_id) == 3
    assert compute_enclosed_area(project.outlines.get(nodule_id, places[2]).contours) == 100
    project.undo()
    assert compute_enclosed_area(project.outlines.get(nodule_id, places[2]).contours) == 200
    assert project.structures[nodule_id].parent_id is None
