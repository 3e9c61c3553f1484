"""Build the standalone program and its archive in dist/. `run.py bundle` runs this in build/release."""

import filecmp
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
ROOT = PACKAGING_DIRECTORY.parent
DIST_DIRECTORY = ROOT / "dist"
OUTPUT_DIRECTORY = DIST_DIRECTORY / "wormtrail"
BUILD_DIRECTORY = ROOT / "build" / "bundle"
KERNEL_DIRECTORY = BUILD_DIRECTORY / "kernels"
ICON_PATH = BUILD_DIRECTORY / "icon.png"
NOTICES_PATH = BUILD_DIRECTORY / "THIRD-PARTY-NOTICES.txt"
_LOGO_PATH = ROOT / "resources" / "wormtrail.svg"
_OS_NAME = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
_EXECUTABLE_BY_OS = {"windows": "wormtrail.exe", "macos": "Wormtrail.app/Contents/MacOS/wormtrail"}


def main() -> None:
    for directory in (BUILD_DIRECTORY, OUTPUT_DIRECTORY):
        shutil.rmtree(directory, ignore_errors=True)
    BUILD_DIRECTORY.mkdir(parents=True)
    for description, step in (
        ("Compiling the kernels", compile_kernels),
        ("Rendering the icon", render_icon),
        ("Running PyInstaller", run_pyinstaller),
        ("Adding the notices and the manual", finalize_output_directory),
        ("Running the self-test", run_self_test),
        ("Creating the archive", create_archive),
    ):
        print(f"{description}.", flush=True)
        step()


def compile_kernels() -> None:
    """Fill KERNEL_DIRECTORY with kernels compiled for the baseline CPU."""
    from wormtrail.core.jit.compiler import detect_baseline_cpu

    if not (cpu_name := detect_baseline_cpu()):
        sys.exit("The build requires a CPU with AVX2, which the bundled kernels use.")
    numba_variables = {
        "NUMBA_CPU_NAME": cpu_name,
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(BUILD_DIRECTORY),
    }
    _run_command(sys.executable, "-m", "wormtrail.core.training.warm", **numba_variables)
    entry_script = PACKAGING_DIRECTORY / "entry.py"
    _run_command(sys.executable, entry_script, "selftest", QT_QPA_PLATFORM="offscreen", **numba_variables)


def render_icon() -> None:
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    image_reader = QImageReader(str(_LOGO_PATH))
    image_reader.setScaledSize(QSize(1024, 1024))
    if not image_reader.read().save(str(ICON_PATH)):
        sys.exit(f"Cannot render {_LOGO_PATH}: {image_reader.errorString()}")


def run_pyinstaller() -> None:
    options = ("--noconfirm", "--log-level=WARN", "--distpath", DIST_DIRECTORY, "--workpath", BUILD_DIRECTORY)
    _run_command(sys.executable, "-m", "PyInstaller", *options, PACKAGING_DIRECTORY / "wormtrail.spec")


def finalize_output_directory() -> None:
    """Reduce the libraries' size, and add the desktop files, license, notices and manual."""
    if _OS_NAME == "macos":
        shutil.rmtree(OUTPUT_DIRECTORY)
        OUTPUT_DIRECTORY.mkdir()
        (DIST_DIRECTORY / "Wormtrail.app").rename(OUTPUT_DIRECTORY / "Wormtrail.app")
    if _OS_NAME == "linux":
        _strip_libraries()
        _deduplicate_libraries()
        shutil.copy(_LOGO_PATH, OUTPUT_DIRECTORY)
        for name in ("wormtrail.desktop", "add-to-menu"):
            shutil.copy(PACKAGING_DIRECTORY / name, OUTPUT_DIRECTORY)
    shutil.copy(ROOT / "LICENSE", OUTPUT_DIRECTORY / "LICENSE.txt")
    shutil.copy(NOTICES_PATH, OUTPUT_DIRECTORY)
    ignore_scripts = shutil.ignore_patterns("*.py", "__pycache__")
    shutil.copytree(ROOT / "docs", OUTPUT_DIRECTORY / "manual", ignore=ignore_scripts)


def _strip_libraries() -> None:
    """Strip symbols, except in `*.libs`: `strip` can corrupt libraries that auditwheel has patched."""
    for path in _list_output_files():
        if ".so" in path.suffixes and not any(component.endswith(".libs") for component in path.parts):
            _run_command("strip", path)


def _deduplicate_libraries() -> None:
    """Replace identical vendored libraries, such as NumPy's and SciPy's libgfortran, with symlinks."""
    original_by_name: dict[str, Path] = {}
    for path in sorted(OUTPUT_DIRECTORY.glob("_internal/*.libs/*")):
        original = original_by_name.setdefault(path.name, path)
        if original != path and filecmp.cmp(original, path, shallow=False):
            path.unlink()
            path.symlink_to(Path("..", original.parent.name, original.name))


def run_self_test() -> None:
    """Exit if the bundle fails its self-test or has to compile a kernel during it."""
    executable = OUTPUT_DIRECTORY / _EXECUTABLE_BY_OS.get(_OS_NAME, "wormtrail")
    with tempfile.TemporaryDirectory() as cache_directory:
        _run_command(executable, "selftest", NUMBA_CACHE_DIR=cache_directory, QT_QPA_PLATFORM="offscreen")
        if missing_kernels := [path.name for path in Path(cache_directory).glob("*/*")]:
            sys.exit(f"The bundle lacks these precompiled kernels: {', '.join(missing_kernels)}")


def create_archive() -> None:
    base_path = DIST_DIRECTORY / f"wormtrail-{version('wormtrail')}-{_OS_NAME}-{platform.machine().lower()}"
    # ZIP does not preserve symlinks or the executable bit.
    archive_format = "zip" if _OS_NAME == "windows" else "gztar"
    archive = Path(shutil.make_archive(str(base_path), archive_format, DIST_DIRECTORY, OUTPUT_DIRECTORY.name))
    unpacked_bytes = sum(path.stat().st_size for path in _list_output_files())
    print(f"{archive}: {archive.stat().st_size / 1e6:.0f} MB ({unpacked_bytes / 1e6:.0f} MB unpacked).")


def _list_output_files() -> list[Path]:
    return [path for path in OUTPUT_DIRECTORY.rglob("*") if path.is_file() and not path.is_symlink()]


def _run_command(*command: str | Path, **environment_overrides: str) -> None:
    if exit_code := subprocess.call(command, env=os.environ | environment_overrides):
        sys.exit(exit_code)


if __name__ == "__main__":
    main()
