import numpy as np
import pytest

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.segment.propagation import cycle
from wormtrail.core.segment.propagation.candidates import Candidate
from wormtrail.core.segment.propagation.continuity import ContourTrack, select_continued_phases
from wormtrail.core.segment.propagation.intensity import RegionIntensity

CONTRACTION = np.sin(np.linspace(0, np.pi, 12)) ** 2
VENTRICLE_RADII = 20 - 5 * CONTRACTION


def create_disk_candidate(radius, absence_probability=0, interior=100, enclosed_fraction=1):
    intensity = RegionIntensity(interior, interior - 20, enclosed_fraction)
    return Candidate(create_ellipse((50, 50), (radius, radius)), 2, absence_probability, intensity)


def detect_structure_change(previous_radii, radii, **evidence):
    tracks = {
        phase: ContourTrack([create_disk_candidate(radius)]) for phase, radius in enumerate(previous_radii)
    }
    candidates = {phase: create_disk_candidate(radius, **evidence) for phase, radius in enumerate(radii)}
    phases = select_continued_phases(candidates, tracks)
    assert phases in (set(), set(tracks))
    return not phases


OPEN_RING = {"absence_probability": 0.1, "enclosed_fraction": 0.85}


@pytest.mark.parametrize(
    ("previous_radii", "radii", "evidence", "expected"),
    [
        pytest.param(VENTRICLE_RADII, 15 + 3 * CONTRACTION, {}, True, id="an atrium fills in systole"),
        pytest.param(
            VENTRICLE_RADII, VENTRICLE_RADII - 3, OPEN_RING, False, id="an uncertain slice contracts in phase"
        ),
        pytest.param(VENTRICLE_RADII, 7 + CONTRACTION, OPEN_RING, False, id="a tapered apex"),
        pytest.param(
            20 - CONTRACTION, 18 + 2 * CONTRACTION, {}, False, id="an aneurysm beyond a hypokinetic wall"
        ),
        pytest.param([20], [19], {"absence_probability": 0.4}, True, id="uncertainty jump in a stack"),
        pytest.param([20], [10], {"absence_probability": 0.4}, False, id="uncertainty jump at an apex"),
        pytest.param([20], [16], OPEN_RING, True, id="an open ring that narrows is the aortic root"),
        pytest.param([20], [22], OPEN_RING, False, id="an open ring that widens is the outflow tract"),
        pytest.param([10], [15], {"interior": 40}, True, id="a contour leaks into the wall"),
    ],
)
def test_structure_change_is_detected_from_phase_and_uncertainty(previous_radii, radii, evidence, expected):
    assert detect_structure_change(previous_radii, radii, **evidence) == expected


def test_atrium_is_detected_despite_an_outlier_contour():
    radii = 15 + 3 * CONTRACTION
    radii[0] = 30
    assert detect_structure_change(VENTRICLE_RADII, radii, absence_probability=0.02)


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ("111101111111", "111111111111"),
        ("101110000111", "111110000111"),
        ("000011111000", "000000000000"),
        ("000000000010", "000000000000"),
    ],
)
def test_slice_is_present_in_one_diastolic_interval(evidence, expected):
    is_present = {phase: flag == "1" for phase, flag in enumerate(evidence)}
    phases = cycle.select_present_phases(is_present, dict(enumerate(VENTRICLE_RADII)))
    assert "".join(str(int(phase in phases)) for phase in range(12)) == expected


def test_temporal_filter_replaces_an_outlier_and_preserves_the_extrema():
    radii = 20 - 6 * np.sin(np.arange(20) * np.pi / 20) ** 2
    contours = {phase: create_ellipse((0, 0), (radius, radius)) for phase, radius in enumerate(radii)}
    contours[4] = 1.5 * contours[4]
    outliers = cycle.find_temporal_outliers(contours, 20)
    assert list(outliers) == [4]
    smoothed = cycle.smooth_over_phases(contours | outliers, 20)
    smoothed_radii = np.array([np.linalg.norm(smoothed[phase], axis=1).mean() for phase in range(20)])
    assert smoothed_radii == pytest.approx(radii, abs=0.5)
    assert smoothed_radii[[0, 10]] == pytest.approx([20, 14], abs=0.02)
