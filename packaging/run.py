"""Run Wormtrail from this checkout, with the Python version named in .python-version.

  python3 packaging/run.py demo                open the window on a synthetic sample project
  python3 packaging/run.py test [ARGS]         run the tests; ARGS go to pytest
  python3 packaging/run.py test-runtime [ARGS] run the I/O tests with only the runtime dependencies
  python3 packaging/run.py test-bounds [ARGS]  run the kernel tests with array bounds checking
  python3 packaging/run.py lint                check style, types and import layers
  python3 packaging/run.py bundle              build the standalone program in dist/
  python3 packaging/run.py [ARGS]              run `wormtrail ARGS`

Packages are installed into .uv/, .venv/ and build/. If that Python version is missing, uv downloads it.
"""

# This file uses only Python 3.6 syntax, so that an old interpreter reaches the version check in main().

import os
import shlex
import shutil
import signal
import subprocess
import sys
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
_UV_DIRECTORY = ROOT / ".uv"
_DEV_ENVIRONMENT = ROOT / ".venv"
_UV_REQUIREMENT = "uv>=0.14"
_MIN_LAUNCHER_VERSION = (3, 8)  # required by uv's wheel
_LINT_COMMANDS = ("ruff check .", "ruff format --check .", "mypy", "mypy packaging", "lint-imports")
# Every other directory under tests/core counts as kernel tests, so a new one is included by default.
_NON_KERNEL_TESTS = ("tests/core/io", "tests/core/project")
_QT_CHECK_SCRIPT = (
    "import runpy, sys; sys.exit(runpy.run_path(sys.argv[1])['diagnose_qt_environment']() or 0)"
)

_MISSING_INSTALLER_MESSAGE = """This Python has neither pip nor ensurepip, so it cannot install uv.
  Debian or Ubuntu: sudo apt install python3-venv
  Other systems:    install uv, then run this command again"""
_MISSING_PYTHON_MESSAGE = f"""Python {PYTHON_VERSION} (from .python-version) was not found or downloaded.
Install it so that python{PYTHON_VERSION} is on PATH, then run this command again."""
_MISSING_COMPILER_MESSAGE = """The test dependency pyjpegls is built from source and needs a C++ compiler.
  Debian or Ubuntu: sudo apt install g++"""


def main(argv: "list[str]") -> None:
    if sys.version_info < _MIN_LAUNCHER_VERSION:
        sys.exit(
            f"Wormtrail requires Python {PYTHON_VERSION}, and Python {sys.version.split()[0]} is too old "
            f"to install it. Run this command with python{PYTHON_VERSION}."
        )
    # The child process also receives SIGINT, and this process exits with its exit code.
    signal.signal(signal.SIGINT, lambda *_: None)
    command, arguments = (argv[0] if argv else None), argv[1:]
    if command in ("-h", "--help"):
        print(__doc__)
    elif command == "demo":
        check_qt_libraries()
        sync_dev_environment()
        precompile_kernels()
        _run_command(_get_executable("wormtrail"), "--demo", *arguments)
    elif command == "test":
        run_tests(arguments)
    elif command == "test-runtime":
        python = create_release_environment(ROOT / "build" / "runtime-tests", "pytest")
        _run_command(python, "-m", "pytest", "tests/core/io", *arguments, cwd=ROOT)
    elif command == "test-bounds":
        os.environ["NUMBA_BOUNDSCHECK"] = "1"
        run_tests(["tests/core", *(f"--ignore={path}" for path in _NON_KERNEL_TESTS), *arguments])
    elif command == "lint":
        sync_dev_environment(include_dev_group=True)
        for program, *options in map(shlex.split, _LINT_COMMANDS):
            _run_command(_get_executable(program), *options, cwd=ROOT)
    elif command == "bundle":
        # The build copies the xcb libraries but opens no window, so DISPLAY is a placeholder.
        check_qt_libraries(QT_QPA_PLATFORM="xcb", DISPLAY="unused")
        python = create_release_environment(ROOT / "build" / "release", "pyinstaller")
        _run_command(python, str(ROOT / "packaging" / "bundle.py"))
    else:
        sync_dev_environment()
        _run_command(_get_executable("wormtrail"), *argv)


def run_tests(pytest_arguments: "list[str]") -> None:
    check_qt_libraries(QT_QPA_PLATFORM=os.environ.get("QT_QPA_PLATFORM", "offscreen"))
    sync_dev_environment(include_dev_group=True)
    precompile_kernels()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # xdist already runs one process per core
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Every subprocess would compile the source again.
    xdist_options = ["--numprocesses", "auto", "--maxprocesses", "8"]
    # One process per module builds its priors once. Collection order starts the slow window tests first.
    xdist_options += ["--dist", "loadfile", "--no-loadscope-reorder"]
    _run_command(_get_executable("pytest"), *xdist_options, *pytest_arguments, cwd=ROOT)


def check_qt_libraries(**environment_overrides: str) -> None:
    """Exit if Qt's system libraries or display are missing, before the dependencies are downloaded."""
    command = [find_python(), "-c", _QT_CHECK_SCRIPT, str(ROOT / "app" / "runtime" / "qt_requirements.py")]
    if subprocess.call(command, env={**os.environ, **environment_overrides}):
        sys.exit(1)


def sync_dev_environment(include_dev_group: bool = False) -> None:
    """Create or update .venv. uv recreates it if it has a different Python version."""
    find_python()
    os.environ.pop("VIRTUAL_ENV", None)
    os.environ["UV_PROJECT_ENVIRONMENT"] = str(_DEV_ENVIRONMENT)
    command = [find_uv(), "sync", "--python", PYTHON_VERSION, "--inexact", "--no-default-groups"]
    # --no-binary-package exempts a package from --no-build. pyjpegls has no wheel for this Python.
    command += ["--no-build", "--no-binary-package", "wormtrail", "--no-binary-package", "pyjpegls"]
    if include_dev_group:
        command += ["--group", "dev"]
    if _DEV_ENVIRONMENT.exists():
        command.append("--quiet")
    exit_code = subprocess.call(command, cwd=ROOT)
    if exit_code:
        needs_compiler = include_dev_group and not shutil.which("c++")
        sys.exit(_MISSING_COMPILER_MESSAGE if needs_compiler else exit_code)


def create_release_environment(directory: Path, extra_requirement: str) -> str:
    """Install Wormtrail's wheel, its pinned dependencies and `extra_requirement`. Return the interpreter."""
    python = _get_executable("python", directory)
    shutil.rmtree(ROOT / "build" / "lib", ignore_errors=True)  # setuptools keeps deleted files there
    _run_command(find_uv(), "venv", "--quiet", "--clear", "--python", find_python(), str(directory))
    options = ["--quiet", "--python", python, "--constraints", "packaging/constraints.txt"]
    options += ["--no-compile-bytecode", "--refresh-package", "wormtrail"]
    options += ["--only-binary", ":all:", "--no-binary", "wormtrail"]
    _run_command(find_uv(), "pip", "install", *options, ".", extra_requirement, cwd=ROOT)
    return python


def precompile_kernels() -> None:
    """Compile once per environment, so that neither the first click nor each test worker has to."""
    has_bounds_check = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
    stamp_file = _DEV_ENVIRONMENT / ("compiled-boundscheck" if has_bounds_check else "compiled")
    if not stamp_file.exists():
        print("Compiling the kernels for this CPU (first run only, about a minute).", flush=True)
        _run_command(_get_executable("python"), "-m", "wormtrail.core.training.warm")
        stamp_file.touch()


@lru_cache(maxsize=None)
def find_python() -> str:
    """Return the path of a PYTHON_VERSION interpreter, downloading one if none is installed."""
    find_command = [find_uv(), "python", "find", "--system", "--no-project", PYTHON_VERSION]
    if subprocess.call(find_command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=ROOT):
        install_command = [find_uv(), "python", "install", "--no-bin", "--no-registry", PYTHON_VERSION]
        if subprocess.call(install_command, cwd=ROOT):
            sys.exit(_MISSING_PYTHON_MESSAGE)
    return subprocess.check_output(find_command, stderr=subprocess.DEVNULL, cwd=ROOT).decode().strip()


def find_uv() -> str:
    """Return the uv in .uv/, installing it if needed. One on PATH may be outdated and is the fallback."""
    search_path = os.pathsep.join(str(_UV_DIRECTORY / name) for name in ("bin", "Scripts"))
    if not shutil.which("uv", path=search_path):
        _install_uv()
    return shutil.which("uv", path=search_path) or shutil.which("uv") or sys.exit(_MISSING_INSTALLER_MESSAGE)


def _install_uv() -> None:
    pip_arguments = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", _UV_REQUIREMENT]
    if find_spec("ensurepip"):
        _run_command(sys.executable, "-m", "venv", "--clear", str(_UV_DIRECTORY))
        _run_command(_get_executable("python", _UV_DIRECTORY), *pip_arguments)
    elif find_spec("pip"):  # Debian packages pip and ensurepip separately
        _run_command(sys.executable, *pip_arguments, "--target", str(_UV_DIRECTORY))


def _get_executable(name: str, environment_directory: Path = _DEV_ENVIRONMENT) -> str:
    return str(environment_directory / ("Scripts" if os.name == "nt" else "bin") / name)


def _run_command(*command: str, cwd: "Path | None" = None) -> None:
    exit_code = subprocess.call(command, cwd=cwd)
    if exit_code:
        sys.exit(exit_code)


if __name__ == "__main__":
    main(sys.argv[1:])
