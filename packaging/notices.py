"""Generate the third-party notices from the files that the standalone program includes."""

import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path

from contents import is_system_library

_LICENSE_DIRECTORY = Path(__file__).with_name("licenses")
# License texts for libraries that an interpreter ships outside any Debian package, named by library.
_LIBRARY_LICENSE_DIRECTORY = _LICENSE_DIRECTORY / "libraries"
_NOTICE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice|copyright", re.IGNORECASE)
_NOT_GPL_ONLY_PATTERN = re.compile(r"LGPL|Lesser|\bOR\b|exception")
# These wheels may contain no license file. The preface and LGPL-3.0.txt are their notice.
_PACKAGES_IN_PREFACE = {"pyside6_essentials", "shiboken6"}


def write_notices(output_path: Path, source_paths: Iterable[str]) -> None:
    """Write the notices for the bundled `source_paths`. Exit if one is GPL-only or has no license text."""
    bundled_paths = {str(path) for path in source_paths}
    packages = _find_bundled_packages(bundled_paths)
    # The library texts are always included, because some interpreters link these libraries statically.
    license_files = sorted(_LICENSE_DIRECTORY.rglob("*.txt"))
    sections = [
        _format_section(f"Python {platform.python_version()}", _read_python_license()),
        *map(format_package_section, packages),
        *format_debian_sections(filter(is_system_library, bundled_paths)),
        *(_format_section(path.stem, _read_text(path)) for path in license_files),
    ]
    preface = _read_text(_LICENSE_DIRECTORY / "preface.template").format(
        packages="\n".join(
            f"  {package.name} {package.version}: {_get_license_name(package)}" for package in packages
        ),
        qt=distribution("PySide6-Essentials").version,
        geos=_get_geos_version(),
    )
    output_path.write_text("\n".join([preface, *sections]), encoding="utf-8")


def format_package_section(package: Distribution) -> str:
    """Return the license texts of a Python package. Exit if it is GPL-only or has none."""
    license_name = _get_license_name(package)
    package_name = package.name.lower().replace("-", "_")
    # PyInstaller's bootloader and hooks are GPL with an exception for the programs that it builds.
    is_gpl_only = "GPL" in license_name and not _NOT_GPL_ONLY_PATTERN.search(license_name)
    if is_gpl_only and not package_name.startswith("pyinstaller"):
        sys.exit(f"Cannot bundle {package.name}: its license is {license_name}.")
    texts = dict.fromkeys(
        _read_text(Path(str(file.locate())))
        for file in package.files or ()
        if _NOTICE_FILE_PATTERN.search(str(file)) and file.suffix not in (".py", ".pyc")
    )
    if not texts and package_name not in _PACKAGES_IN_PREFACE:
        sys.exit(f"Cannot bundle {package.name}: it contains no license file.")
    return _format_section(f"{package.name} {package.version}", "\n".join(texts) or "See the preface.")


def format_debian_sections(library_paths: Iterable[str]) -> list[str]:
    """Return the copyright files of the Debian packages that own `library_paths`.

    Exit if a library has no such package and no text in licenses/libraries either.
    """
    debian_packages = set()
    for path in map(Path, library_paths):
        if path.name.startswith("libpython3"):
            continue
        license_path = _LIBRARY_LICENSE_DIRECTORY / f"{path.name.partition('.')[0]}.txt"
        if debian_package := _find_debian_package(path):
            debian_packages.add(debian_package)
        elif not license_path.exists():
            sys.exit(f"Cannot bundle {path}: no Debian package owns it, and {license_path} does not exist.")
    return [
        _format_section(name, _read_text(Path("/usr/share/doc", name, "copyright")))
        for name in sorted(debian_packages)
    ]


def _find_debian_package(library_path: Path) -> str | None:
    if not shutil.which("dpkg"):
        return None
    # dpkg may record the file under /lib or /usr/lib, so search by name and compare the resolved paths.
    resolved_path = library_path.resolve()
    command = ["dpkg", "--search", f"*/{resolved_path.name}"]
    for line in subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines():
        owner, _, owned_path = line.rpartition(": ")
        if Path(owned_path).resolve() == resolved_path:
            return owner.partition(":")[0]
    return None


def _find_bundled_packages(bundled_paths: set[str]) -> list[Distribution]:
    package_by_name = {
        package.name.lower(): package
        for package in distributions()
        if any(str(file.locate()) in bundled_paths for file in package.files or ())
    }
    return [package_by_name[name] for name in sorted(package_by_name) if name != "wormtrail"]


def _get_license_name(package: Distribution) -> str:
    metadata = package.metadata
    declared = metadata.get_all("License-Expression") or metadata.get_all("License") or []
    # Some packages put the full license text in the License field.
    names = [value for value in declared if 0 < len(value) < 80 and "\n" not in value] or [
        classifier.split(" :: ")[-1]
        for classifier in metadata.get_all("Classifier", [])
        if classifier.startswith("License")
    ]
    return " OR ".join(names) or "see below"


def _read_python_license() -> str:
    paths = (Path(directory, "LICENSE.txt") for directory in (sysconfig.get_path("stdlib"), sys.base_prefix))
    return next(_read_text(path) for path in paths if path.exists())


def _get_geos_version() -> str:
    import shapely

    return shapely.geos_version_string


def _format_section(title: str, text: str) -> str:
    return f"{'=' * 79}\n{title}\n{'=' * 79}\n\n{text.strip()}\n"


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
