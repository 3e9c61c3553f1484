"""Real file system errors are reported in a dialog or a banner, and cause no data loss."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from resource_limits import drop_privileges, limit_file_size, posix_only

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.project import Project

NOISE = np.random.default_rng(0).integers(0, 255, (2, 40, 60), np.uint8)
SHAPES = [create_ellipse((x, 20), (8, 5), vertex_count=2000) for x in (20, 40)]


def draw_outline(driver, shape):
    driver.project.outlines.draw(driver.project.structures.add(), driver.selection.place, [shape])


@pytest.fixture
def project_path(driver, save_image, tmp_path):
    """The path of the open project, which has one outline."""
    driver.open_paths(save_image("study/a.png", NOISE[0]))
    draw_outline(driver, SHAPES[0])
    driver.stub_file_dialog(tmp_path / "livers")
    driver.press_keys("Ctrl+S")
    return tmp_path / "livers.wormtrail"


@posix_only
@pytest.mark.parametrize("button_text", ["Try again", "Save as…"])
def test_full_disk_shows_a_banner_and_loses_no_edit(driver, project_path, tmp_path, button_text):
    banner = driver.window.banners.save_error_banner
    with limit_file_size(project_path.stat().st_size):
        draw_outline(driver, SHAPES[1])
        assert "not saved" in banner.message_label.text()
        assert "full" in banner.message_label.text()
        driver.click_button("Try again")
        assert banner.isVisible()
        driver.stub_dialog_answer("Cancel")
        assert not driver.window.close()
        assert "will be lost" in driver.questions[0]
    driver.stub_file_dialog(tmp_path / "elsewhere")
    driver.click_button(button_text)
    assert not banner.isVisible()
    path = driver.project.path
    driver.window.close()
    with Project.open(path) as reopened_project:
        assert len(reopened_project.outlines) == 2


@posix_only
def test_project_in_a_read_only_directory_opens_as_a_copy(driver, project_path, monkeypatch):
    driver.press_keys("Ctrl+N")
    content = project_path.read_bytes()
    with drop_privileges(), tempfile.TemporaryDirectory() as home_directory:
        monkeypatch.setenv("WORMTRAIL_HOME", home_directory)
        path = Path(home_directory) / "archive" / project_path.name
        path.parent.mkdir()
        path.write_bytes(content)
        path.parent.chmod(0o555)
        driver.stub_dialog_answer("Open a copy")
        driver.window.path_opener.open_paths([path])
        assert "Cannot write in the directory" in driver.questions[0]
        assert (driver.project.is_unnamed, len(driver.project.outlines)) == (True, 1)
        driver.stub_file_dialog(path.with_name("new"))
        driver.trigger_action("Save the project as…")
        assert "Cannot write in the directory" in driver.warnings[-1]
        assert driver.project.is_unnamed
        driver.window.close()


def test_project_locked_by_another_window_opens_as_a_copy(driver, project_path, create_driver):
    second_driver = create_driver()
    second_driver.stub_dialog_answer("Cancel")
    second_driver.open_paths(project_path)
    assert "another Wormtrail window" in second_driver.questions[0]
    assert not second_driver.project.has_user_data
    second_driver.stub_dialog_answer("Open a copy")
    second_driver.open_paths(project_path)
    assert second_driver.project.is_unnamed
    assert second_driver.selection.outline is not None
    second_driver.stub_file_dialog(project_path)
    second_driver.press_keys("Ctrl+S")
    assert "another Wormtrail window" in second_driver.warnings[-1]
    draw_outline(driver, SHAPES[1])
    assert not driver.project.save_error


def test_corrupt_project_opens_as_a_partial_copy(driver, project_path):
    draw_outline(driver, SHAPES[1])
    driver.press_keys("Ctrl+N")
    content = bytearray(project_path.read_bytes())
    content[content.rindex(SHAPES[1][1000:1002].tobytes())] ^= 1
    project_path.write_bytes(content)
    driver.stub_dialog_answer("Open a copy")
    driver.open_paths(project_path)
    assert "is damaged" in driver.questions[0]
    assert "The copy contains all readable records" in driver.window.toast.message_label.text()
    assert len(driver.project.outlines) == 1
    assert project_path.read_bytes() == content


def test_project_from_a_newer_version_is_rejected(driver, project_path):
    newer_path = shutil.copy(project_path, project_path.with_stem("newer"))
    with closing(sqlite3.connect(newer_path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    driver.open_paths(newer_path)
    assert "newer Wormtrail" in driver.window.toast.message_label.text()
    assert driver.project.path == project_path


def test_moved_study_is_relinked_only_to_identical_images(driver, project_path, save_image, tmp_path):
    driver.press_keys("Ctrl+N")
    shutil.move(tmp_path / "study", tmp_path / "elsewhere")
    driver.open_paths(project_path)
    driver.stub_file_dialog(save_image("same name/a.png", NOISE[1]).parent)
    driver.click_button("Relink…")
    driver.wait_until_idle()
    assert "contains 0 of the 1" in driver.warnings[-1]
    assert driver.selection.image is None
    driver.stub_file_dialog(tmp_path / "elsewhere")
    driver.click_button("Relink…")
    driver.wait_until_idle()
    assert np.array_equal(driver.selection.image.pixels, NOISE[0])
    assert driver.selection.outline is not None
    assert not driver.window.banners.study_banner.isVisible()
    assert not driver.window.toast.isVisible()


def test_changed_study_marks_its_outlines_for_review(driver, project_path, save_image):
    driver.press_keys("Ctrl+N")
    save_image("study/a.png", NOISE[1])
    driver.open_paths(project_path)
    assert driver.selection.image is None
    driver.click_button("Use the changed images")
    assert np.array_equal(driver.selection.image.pixels, NOISE[1])
    assert driver.selection.outline.status is ReviewStatus.NEEDS_REVIEW
