"""The public names and import paths, and the examples in docs/python-api.md."""

import importlib.util
import pkgutil
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from shell_studies import compute_shell_dice, find_wall_voxel, write_shell_study

import wormtrail.core
from wormtrail.core.geometry.contour import compute_centroid
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.phantoms.dicom_writer import write_heart_cine
from wormtrail.core.phantoms.heart import ENDOCARDIUM, HeartCine
from wormtrail.core.phantoms.shell import SHAPE, create_shell_example
from wormtrail.core.training import build
from wormtrail.core.workflows import segmentation

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
PUBLIC_NAMES = {
    "BoundaryCost",
    "Example",
    "Image",
    "LabelVolume",
    "Method",
    "Outlined",
    "Prior",
    "Result",
    "SegmentationFailed",
    "Series",
    "Settings",
    "ShracSettings",
    "Spacing",
    "Volume",
    "VolumeExample",
    "WormSettings",
    "WormtrailError",
    "build_prior",
    "evaluate_outlines",
    "export_outlines",
    "find_outline",
    "find_volume",
    "load_prior",
    "measure_outlines",
    "open_series",
    "pair_outlines",
    "rasterise",
    "save_prior",
    "scan",
    "trace",
}


def test_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wormtrail.core, "build_prior", partial(build.build_prior, training_scale=0.1))
    training_frames = [HeartCine(seed, slice_count=3, phase_count=1).render_frame(1, 0) for seed in range(8)]
    test_frame = write_heart_cine(HeartCine(99, slice_count=3, phase_count=1), tmp_path / "study")[1, 0]
    expected_contour = test_frame.ground_truth[ENDOCARDIUM]
    namespace = {
        "pictures": [frame.image.pixels for frame in training_frames],
        "masks": [
            rasterise([frame.ground_truth[ENDOCARDIUM]], frame.image.shape) for frame in training_frames
        ],
        "new_picture": test_frame.image.pixels,
        "click": tuple(compute_centroid(expected_contour)),
        "study": "study",
        "labeled_studies": [(write_shell_study(tmp_path, 0), create_shell_example(0).labels.to_dense(SHAPE))],
        "new_study": write_shell_study(tmp_path, 1),
        "voxel": find_wall_voxel(1),
    }
    for example in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(example, namespace)
    assert compute_jaccard(namespace["found"], rasterise([expected_contour], test_frame.image.shape)) > 0.8
    assert compute_contour_jaccard(namespace["contours"], [expected_contour]) > 0.8
    assert compute_shell_dice(namespace["mask"], 1) > 0.8
    assert namespace["row"]["area_mm2"] > 0 and namespace["score"]["dice"] == 1
    assert "outside the image" in namespace["message"]


def test_exports_and_manual_list_exactly_the_public_names():
    documented_names = re.findall(r"`(\w+)`", MANUAL.partition("## Names")[2])
    assert len(PUBLIC_NAMES) == 30
    assert set(documented_names) == set(wormtrail.core.__all__) == PUBLIC_NAMES


@pytest.mark.parametrize("name", sorted(PUBLIC_NAMES))
def test_public_name_resolves_to_definition_of_same_name(name):
    assert getattr(wormtrail.core, name).__name__ == name


def test_find_outline_is_the_shared_workflow():
    assert wormtrail.core.find_outline is segmentation.find_outline


@pytest.mark.parametrize(
    "qualified_name",
    [
        "wormtrail.core.io.scan:scan",
        "wormtrail.core.project.project:Project",
        "wormtrail.core.project.records:Place",
        "wormtrail.core.training.validation:cross_validate",
    ],
)
def test_documented_import_path_resolves(qualified_name):
    assert callable(pkgutil.resolve_name(qualified_name))


def test_documented_warm_up_module_is_executable():
    source = Path(importlib.util.find_spec("wormtrail.core.training.warm").origin).read_text(encoding="utf-8")
    assert 'if __name__ == "__main__":' in source


def test_public_names_import_lazily_and_without_qt():
    script = """
import sys, wormtrail.core
assert "numpy" not in sys.modules
from wormtrail.core import *
assert "PySide6" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
