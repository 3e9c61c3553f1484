"""packaging/run.py, which runs before any dependency is installed."""

import ast
import importlib.util
import sys
from pathlib import Path

import pytest

LAUNCHER_PATH = Path(__file__).parents[1] / "packaging" / "run.py"


@pytest.fixture
def launcher():
    spec = importlib.util.spec_from_file_location("launcher", LAUNCHER_PATH)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_old_python_gets_a_message_instead_of_a_syntax_error(launcher, monkeypatch):
    ast.parse(LAUNCHER_PATH.read_text(encoding="utf-8"), feature_version=(3, 6))
    monkeypatch.setattr(launcher, "_MIN_LAUNCHER_VERSION", (sys.version_info.major + 1, 0))
    with pytest.raises(SystemExit, match=f"requires Python {launcher.PYTHON_VERSION}"):
        launcher.main(["demo"])


def test_unavailable_python_version_gets_a_message(launcher, monkeypatch):
    monkeypatch.setattr(launcher, "find_uv", lambda: "uv")
    monkeypatch.setattr(launcher.subprocess, "call", lambda *_, **__: 1)
    with pytest.raises(SystemExit, match="was not found or downloaded"):
        launcher.find_python()


@pytest.mark.skipif(sys.platform != "linux", reason="the check applies only to Linux")
def test_qt_check_exits_only_if_no_window_can_open(launcher, monkeypatch, capfd):
    monkeypatch.setattr(launcher, "find_python", lambda: sys.executable)
    launcher.check_qt_libraries(QT_QPA_PLATFORM="offscreen")
    with pytest.raises(SystemExit):
        launcher.check_qt_libraries(QT_QPA_PLATFORM="xcb", DISPLAY="")
    error_output = capfd.readouterr().err
    assert error_output
    assert "Traceback" not in error_output
