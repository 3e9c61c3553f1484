"""The modules and files that the standalone program includes, limited for size and for licensing."""

import re
import sys
import sysconfig
from pathlib import Path

EXCLUDED_MODULES = [
    "readline",  # GPL
    *("_uuid", "curses", "tkinter", "pydoc_data", "setuptools", "pkg_resources", "pygments"),
    *("cffi", "pycparser"),  # keyring's cryptography needs only `_cffi_backend`.
    *("pynetdicom.apps", "pynetdicom.benchmarks", "pynetdicom.tests"),
    *("qtpy", "dask", "distributed", "imageio", "matplotlib", "networkx"),
    *("PIL._avif", "PIL.AvifImagePlugin", "PIL.ImageTk", "PIL._imagingft"),
    *(f"PySide6.Qt{name}" for name in ("DBus", "Network", "Test", "UiTools")),
    *(f"pyqtgraph.{name}" for name in ("console", "examples", "flowchart", "jupyter", "opengl")),
    *(f"scipy.{name}" for name in ("cluster", "fft", "integrate", "interpolate", "io", "optimize")),
    *(f"scipy.{name}" for name in ("signal", "stats")),
    *(f"skimage.{name}" for name in ("data", "feature", "filters", "graph", "io", "morphology")),
    *(f"skimage.{name}" for name in ("restoration", "segmentation", "transform")),
    *("numba.cuda", "numba.np.ufunc.omppool", "numba.np.ufunc.tbbpool", "numba.tests"),
]
# Modules that are imported by name at run time, which PyInstaller's static analysis misses.
HIDDEN_IMPORTS = [
    *(f"imagecodecs._{name}" for name in ("shared", "shared_cython", "imcd", "jpeg", "jpegls", "jpeg2k")),
    *(f"imagecodecs._{name}" for name in ("png", "deflate", "zlib", "zstd", "lzma")),  # for PNG and TIFF
    *("PySide6.QtOpenGL", "PySide6.QtOpenGLWidgets"),  # by pyqtgraph
    *(f"keyring.backends.{name}" for name in ("chainer", "kwallet", "libsecret", "macOS", "null")),
    *("keyring.backends.SecretService", "keyring.backends.Windows"),
    *("numba._devicearray", "pyqtgraph", "qtawesome"),
]

# An allowlist of LGPL libraries, because some other Qt modules are GPL-only.
_QT_LIBRARIES = {
    *("Core", "Gui", "Widgets", "Svg", "DBus", "OpenGL", "OpenGLWidgets"),
    *("XcbQpa", "WaylandClient", "WlShellIntegration"),
}
_QT_PLUGIN_PATTERN = re.compile(
    r"/(platforms/(lib)?q(xcb|wayland|offscreen|windows|cocoa)|(imageformats|iconengines)/(lib)?qsvg"
    r"|platformthemes/libqxdgdesktopportal|platforminputcontexts/lib(compose|ibus)"
    r"|wayland-decoration-client/|wayland-shell-integration/libxdg-shell)"
)
# Python's dependencies, and Qt dependencies that desktops often lack. The user's system provides the rest.
_SYSTEM_LIBRARY_PATTERN = re.compile(
    r"lib(python3|bz2|crypto|expat|ffi|lzma|mpdec|sqlite3|ssl|z\.|zstd|xkbcommon"
    r"|xcb-(cursor|icccm|image|keysyms|randr|render|shape|shm|sync|util|xfixes|xkb))"
)
_UNUSED_FILE_PATTERN = re.compile(
    r"/translations/|/tests/|pydicom/data/(test|charset)_files/|opengl32sw"
    r"|qtawesome/fonts/(?!materialdesignicons6)"
    r"|pyqtgraph/(?!icons/[^/]+$)"
    r"|libavif|libharfbuzz-|libfreetype-|libbrotli.*-|\.(pxd|pyx|c|h|cpp|a|lib)$"
)


def should_include_file(destination: str, source: str) -> bool:
    """Return whether to bundle the binary or data file `source` at the relative path `destination`."""
    bundle_path = Path(destination).as_posix()
    if _UNUSED_FILE_PATTERN.search(bundle_path) or _UNUSED_FILE_PATTERN.search(Path(source).name):
        return False
    if "PySide6/" in bundle_path and "/plugins/" in bundle_path:
        return bool(_QT_PLUGIN_PATTERN.search(bundle_path))
    if qt_match := re.search(r"Qt6(\w+)\.(so|dll)|Qt(\w+)\.framework", f"{bundle_path} {source}"):
        return (qt_match[1] or qt_match[3]) in _QT_LIBRARIES
    return not is_system_library(source) or bool(_SYSTEM_LIBRARY_PATTERN.match(Path(source).name))


def is_system_library(source: str) -> bool:
    """Return whether `source` is a Linux shared library from the OS or the interpreter, not from a wheel."""
    path = Path(source)
    is_from_wheel = path.is_relative_to(sysconfig.get_path("platlib"))
    is_shared_library = path.is_absolute() and path.name.startswith("lib") and ".so" in path.suffixes
    return sys.platform == "linux" and is_shared_library and not is_from_wheel


def prefer_interpreter_library(source: str) -> str:
    """Return the interpreter's copy of the system library `source` if there is one, otherwise `source`.

    Qt pulls in the OS's libexpat, which may be older than the one that Python's pyexpat was linked against.
    """
    interpreter_copy = Path(sys.base_prefix, "lib", Path(source).name)
    return str(interpreter_copy) if is_system_library(source) and interpreter_copy.exists() else source
