"""The standalone program excludes nothing that the code imports, and has a notice for each library."""

import ast
import importlib.util
import shutil
import subprocess
import sys
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Installed only by the cluster extra. Without the extra, requesting a cluster raises an error.
OPTIONAL_PACKAGE = "distributed"


@pytest.fixture
def contents(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "packaging")
    return importlib.import_module("contents")


@pytest.fixture
def notices(contents):
    return importlib.import_module("notices")


def iter_third_party_imports():
    """Yield each third-party import statement, including those inside functions."""
    for path in (path for directory in ("app", "core") for path in (ROOT / directory).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
                if package not in {"wormtrail", OPTIONAL_PACKAGE, *sys.stdlib_module_names}:
                    yield ast.unparse(node)


def create_distribution(directory, license_name, license_text=None):
    metadata_directory = directory / "sample-1.0.dist-info"
    metadata_directory.mkdir()
    metadata = f"Metadata-Version: 2.4\nName: sample\nVersion: 1.0\nLicense-Expression: {license_name}\n"
    (metadata_directory / "METADATA").write_text(metadata)
    if license_text:
        (metadata_directory / "LICENSE").write_text(license_text)
    record = "".join(f"{metadata_directory.name}/{path.name},,\n" for path in metadata_directory.iterdir())
    (metadata_directory / "RECORD").write_text(record)
    return PathDistribution(metadata_directory)


def test_every_import_succeeds_without_the_excluded_modules(contents):
    statements = sorted(set(iter_third_party_imports()))
    assert any("scipy" in statement for statement in statements)
    block_modules = f"import sys; sys.modules.update(dict.fromkeys({contents.EXCLUDED_MODULES!r}))"
    script = "\n".join((block_modules, *statements, "import pyqtgraph"))
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_every_hidden_import_exists(contents):
    assert [name for name in contents.HIDDEN_IMPORTS if not importlib.util.find_spec(name)] == []


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("pyqtgraph/icons/auto.png", True),
        ("pyqtgraph/icons/peegee/peegee.svg", False),
        ("pyqtgraph/colors/maps/CET-L1.csv", False),
        ("PySide6/Qt/lib/libQt6OpenGLWidgets.so.6", True),
        ("PySide6/Qt/lib/libQt6VirtualKeyboard.so.6", False),
        ("wormtrail/core/__init__.pyi", True),
    ],
)
def test_file_filter(contents, path, expected):
    assert contents.should_include_file(path, path) is expected


@pytest.mark.skipif(sys.platform != "linux", reason="system libraries are bundled only on Linux")
def test_interpreter_library_replaces_the_system_copy(contents, tmp_path, monkeypatch):
    interpreter_copy = tmp_path / "lib" / "libexpat.so.1"
    interpreter_copy.parent.mkdir()
    interpreter_copy.touch()
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    assert contents.prefer_interpreter_library("/lib/libexpat.so.1") == str(interpreter_copy)
    assert contents.prefer_interpreter_library("/lib/libz.so.1") == "/lib/libz.so.1"


def test_package_section_contains_the_license_text(notices, tmp_path):
    package = create_distribution(tmp_path, "MIT", "Permission is granted.")
    assert "Permission is granted." in notices.format_package_section(package)


@pytest.mark.parametrize(
    ("license_name", "license_text", "message"),
    [("MIT", None, "no license file"), ("GPL-3.0-only", "GPL text", "its license is GPL-3.0-only")],
)
def test_unlicensed_or_gpl_only_package_stops_the_build(
    notices, tmp_path, license_name, license_text, message
):
    with pytest.raises(SystemExit, match=message):
        notices.format_package_section(create_distribution(tmp_path, license_name, license_text))


def test_library_without_a_notice_stops_the_build(notices, tmp_path):
    with pytest.raises(SystemExit, match=r"libunknown\.txt does not exist"):
        notices.format_debian_sections([str(tmp_path / "libunknown.so.1")])


@pytest.mark.skipif(not shutil.which("dpkg"), reason="requires dpkg")
def test_debian_copyright_applies_only_to_debians_copy_of_a_library(notices, tmp_path):
    debian_library = next(Path("/usr/lib").glob("*/libz.so.1")).resolve()
    [section] = notices.format_debian_sections([str(debian_library)])
    assert "zlib1g" in section
    assert notices.format_debian_sections([shutil.copy(debian_library, tmp_path)]) == []
