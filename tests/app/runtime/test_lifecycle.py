import subprocess
import sys
import threading

import pytest

from wormtrail.app import application
from wormtrail.app.controllers.preloading import Preloader
from wormtrail.app.dialogs.help import create_about_box
from wormtrail.app.launcher import launch_application
from wormtrail.app.runtime import qt_requirements
from wormtrail.app.runtime.preference_schema import DockName

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lacks Qt's libraries")

_START_AND_QUIT = """
import sys
from PySide6.QtCore import QTimer
from wormtrail.app import application
from wormtrail.app.launcher import launch_application

def report_imports(window, *_):
    is_painted = window.isVisible() and not window.grab().isNull()
    slow_modules = {"numba", "llvmlite", "scipy", "pydicom", "skimage", "nibabel", "pyqtgraph", "highdicom"}
    print(is_painted, sorted(slow_modules & set(sys.modules)))
    QTimer.singleShot(0, window.close)

application._open_initial_content = report_imports
sys.exit(launch_application([], False))
"""


@pytest.mark.parametrize("has_saved_layout", [False, True])
def test_first_paint_precedes_all_slow_imports(create_driver, has_saved_layout):
    if has_saved_layout:
        driver = create_driver()
        driver.window.dock_manager.docks[DockName.STACK].show()
        driver.press_keys("Ctrl+L")
        driver.window.close()
    process = subprocess.run(
        [sys.executable, "-c", _START_AND_QUIT], capture_output=True, text=True, timeout=120
    )
    assert (process.returncode, process.stdout.strip()) == (0, "True []"), process.stderr


_QUIT_DURING_ENDLESS_TASK = """
import threading
from PySide6.QtCore import QTimer
from wormtrail.app import application
from wormtrail.app.tasks.worker import Worker

def start_endless_task(window, *_):
    Worker(window).start(lambda _: threading.Event().wait())
    QTimer.singleShot(0, window.close)

application._open_initial_content = start_endless_task
raise SystemExit(application.run_application([], False))
"""


def test_quitting_does_not_wait_for_an_uninterruptible_task():
    assert subprocess.run([sys.executable, "-c", _QUIT_DURING_ENDLESS_TASK], timeout=120).returncode == 0


def test_kernels_are_preloaded_at_start_and_for_the_first_prior(driver, heart_prior):
    preloader = Preloader(driver.document)
    driver.wait_until(lambda: preloader.loaded_variants)
    assert preloader.loaded_variants == {False}
    driver.add_prior(heart_prior)
    driver.wait_until(lambda: True in preloader.loaded_variants)


@linux_only
def test_missing_library_is_reported_with_its_package(monkeypatch, capsys):
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setattr(qt_requirements, "_can_load_library", lambda library: "icccm" not in library)
    assert launch_application([], False) == 1
    assert "sudo apt install libxcb-icccm4\n" in capsys.readouterr().err


@linux_only
def test_missing_display_is_reported(monkeypatch):
    monkeypatch.setattr(qt_requirements, "_can_load_library", lambda _: True)
    assert "no display" in qt_requirements.diagnose_qt_environment({})
    assert qt_requirements.diagnose_qt_environment({"DISPLAY": ":0"}) == ""


def test_about_box_has_the_medical_device_disclaimer(driver):
    assert "not a certified medical device" in create_about_box(driver.window).text()


def test_preloaded_modules_exist_and_include_the_plots(driver):
    module_names = application._PRELOADED_MODULES
    preloader = Preloader(driver.document, module_names)
    finished = threading.Event()
    preloader.first_run_finished.connect(finished.set)
    driver.wait_until(finished.is_set)
    assert {*module_names, "pyqtgraph"} <= sys.modules.keys()


_ACCESS_QT_CLASSES_CONCURRENTLY = """
import sys
from concurrent.futures import ThreadPoolExecutor
import wormtrail.app
from PySide6 import QtCore, QtGui, QtWidgets

def access_classes(_):
    return [getattr(module, name) for module in (QtCore, QtGui, QtWidgets) for name in dir(module)]

sys.setswitchinterval(1e-5)
list(ThreadPoolExecutor(2).map(access_classes, range(2)))
"""


def test_two_threads_can_use_a_qt_class_for_the_first_time(monkeypatch):
    monkeypatch.delenv("PYSIDE6_OPTION_LAZY")
    process = subprocess.run([sys.executable, "-c", _ACCESS_QT_CLASSES_CONCURRENTLY], timeout=120)
    assert process.returncode == 0
