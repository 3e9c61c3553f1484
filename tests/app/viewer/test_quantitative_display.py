"""Opening quantitative images: the default window, and the readouts of SUV and magnification."""

import nrrd
import numpy as np
import pydicom
import pytest
import tifffile
from dicom_objects import write_gated_spect
from synthetic_files import make_ramp, write_dicom

from wormtrail.app.viewer.readouts import format_length, format_pixel_value
from wormtrail.app.viewer.windowing import compute_default_window
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.image import Image, LengthBasis, Spacing


@pytest.mark.parametrize(("padding_value", "is_declared"), [(-32768, True), (-32768, False), (32767, True)])
def test_default_window_ignores_padding(tmp_path, padding_value, is_declared):
    pixels = np.pad(make_ramp().astype(np.int16), 10, constant_values=padding_value)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", pixels))
    if is_declared:
        dataset.add_new("PixelPaddingValue", "SS", padding_value)
    dataset.save_as(tmp_path / "a")
    window = compute_default_window(open_series(tmp_path).image())
    assert (window.center, window.width) == pytest.approx((645, 1290), rel=0.02)


def test_ruler_shows_length_corrected_for_magnification():
    image = Image(make_ramp(), Spacing(0.5, 0.3, LengthBasis.DETECTOR), magnification_factor=1.5)
    expected = "6.0 mm at the detector, 4.0 mm corrected for magnification 1.5"
    assert format_length(image, np.array([(0.0, 0), (20, 0)])) == expected


def test_pixel_readout_shows_suv():
    image = Image(make_ramp(5000), unit="Bq/ml", suv_factor=1 / 2500)
    assert format_pixel_value(image, (0, 0)) == "x 0  y 0   5000 Bq/ml   SUV 2.00"


def test_window_opens_nrrd_hyperstack_and_spect(driver, tmp_path):
    pixels = np.array([make_ramp(7)] * 3)
    nrrd.write(str(tmp_path / "a.nrrd"), pixels.T, {"space": "RAS", "space directions": np.diag([1.0, 2, 3])})
    tifffile.imwrite(tmp_path / "b.tif", np.array([pixels + 1] * 2), imagej=True, metadata={"axes": "TZYX"})
    write_gated_spect(tmp_path / "c.dcm")
    for name, phase_count, first_pixel in (("a.nrrd", 1, 7), ("b.tif", 2, 8), ("c.dcm", 2, 0)):
        driver.open_paths(tmp_path / name)
        series = driver.session.selection.loaded_image.series
        assert (series.slice_count, series.phase_count) == (3, phase_count)
        assert series.image().pixels[0, 0] == first_pixel
