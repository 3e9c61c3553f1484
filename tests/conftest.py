import gc
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
import shared_results

import wormtrail.app  # noqa: F401  # Configures PySide before pytest-qt imports it.

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

TESTS_DIRECTORY = Path(__file__).parent


def pytest_configure(config):
    """Turn deprecation warnings into errors when they are attributed to Wormtrail or its tests."""
    support_modules = [path.stem for path in (TESTS_DIRECTORY / "support").iterdir()]
    module_pattern = rf"({'|'.join(['wormtrail', 'tests', 'conftest', *support_modules])})(\.|$)"
    for category in ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning"):
        config.addinivalue_line("filterwarnings", f"error::{category}:{module_pattern}")


def pytest_collection_finish():
    """Exclude the imported modules and the collected tests from all later garbage collections."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def share_results_between_workers(request, tmp_path_factory):
    # Only in a worker is the parent of the base directory specific to this run.
    if hasattr(request.config, "workerinput"):
        shared_results.shared_directory = tmp_path_factory.getbasetemp().parent


@pytest.fixture
def minimal_2d_training(monkeypatch):
    """Reduce the sample counts that `training_scale` does not, for tests that assert no 2D accuracy."""
    monkeypatch.setattr("wormtrail.core.appearance.training.pose._BATCH_SIZE", 60)
    monkeypatch.setattr("wormtrail.core.training.tuning.parameters._MAX_TRIAL_COUNT", 2)
    monkeypatch.setattr("wormtrail.core.training.tuning.templates._MAX_PATCH_COUNT", 24)
    monkeypatch.setattr("wormtrail.core.training.tuning.templates._MAX_SEARCH_COUNT", 6)


@pytest.fixture(scope="session")
def real_data():
    """The directory of real studies, which may not be redistributed and so is not in the repository."""
    directory = Path(os.environ.get("WORMTRAIL_DATA", TESTS_DIRECTORY.parents[1] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("set WORMTRAIL_DATA to the directory of real studies")
    return directory


@pytest.fixture(scope="session")
def homes_directory(tmp_path_factory):
    """The parent of all home directories. `mktemp` lists the base directory, so that must stay small."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def isolated_home(homes_directory, monkeypatch):
    """Isolate each test from the user's preferences, recent files, autosaved projects and keyring."""
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setenv("WORMTRAIL_HOME", tempfile.mkdtemp(dir=homes_directory))


@pytest.fixture
def run_program():
    """A function that runs a third-party program and returns its output, or skips if it is not installed."""

    def run_executable(name, *arguments, check=True):
        program = shutil.which(
            name, path=os.pathsep.join((sysconfig.get_path("scripts"), *os.get_exec_path()))
        )
        if not program:
            pytest.skip(f"{name} is not installed")
        process = subprocess.run(
            [program, *map(str, arguments)], capture_output=True, text=True, errors="replace"
        )
        assert not (check and process.returncode), process.stdout + process.stderr
        return process.stdout + process.stderr

    return run_executable


@pytest.fixture(scope="session")
def orthanc(tmp_path_factory):
    """A running Orthanc that tests share. Each test uploads its own study."""
    from orthanc_server import OrthancServer

    with OrthancServer(tmp_path_factory.mktemp("orthanc")) as server:
        yield server
