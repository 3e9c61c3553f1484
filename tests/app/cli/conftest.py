import csv

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from synthetic_files import write_raster_image

from wormtrail.app.cli.main import main
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise


class EllipseCohort:
    """PNG images of one bright ellipse each, with their masks and a clicks table."""

    def __init__(self, directory, case_count):
        self.images = directory / "images"
        self.masks = directory / "masks"
        self.clicks = directory / "clicks.csv"
        self.ground_truth = {}
        click_rows = ["case,x,y"]
        for index in range(case_count):
            name = f"c{index}"
            pixels, mask, (x, y) = self.render_case(index)
            self.ground_truth[name] = mask
            write_raster_image(self.images / f"{name}.png", pixels)
            write_raster_image(self.masks / f"{name}.png", mask)
            click_rows.append(f"{name},{x:.0f},{y:.0f}")
        self.clicks.write_text("\n".join(click_rows))

    @staticmethod
    def render_case(seed):
        """Return the pixels, the mask and the ellipse's (x, y) center."""
        rng = np.random.default_rng(seed)
        center = rng.uniform((50, 40), (60, 50))
        mask = rasterise([create_ellipse(center, rng.uniform((24, 15), (28, 18)), 0.4)], (90, 112))
        pixels = 60 + 120 * gaussian_filter(mask.astype(float), 1) + rng.normal(0, 3, mask.shape)
        return pixels.astype(np.uint8), mask, center


@pytest.fixture
def cohort(tmp_path):
    return EllipseCohort(tmp_path, 4)


@pytest.fixture(scope="session")
def prior_path(tmp_path_factory):
    training = EllipseCohort(tmp_path_factory.mktemp("training"), 6)
    path = training.images.parent / "ellipse.prior"
    argv = ["build", "--images", training.images, "--masks", training.masks, "--shape-only", "-o", path]
    assert main([str(argument) for argument in argv]) == 0
    return path


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command, asserts its exit code, and returns its stdout and stderr."""

    def run_command(*argv, exit_code=0):
        try:
            actual_exit_code = main([str(argument) for argument in argv])
        except SystemExit as system_exit:
            actual_exit_code = system_exit.code
        output = "".join(capsys.readouterr())
        assert actual_exit_code == exit_code, output
        return output

    return run_command


@pytest.fixture
def read_rows():
    def read_csv_rows(path):
        with path.open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    return read_csv_rows
