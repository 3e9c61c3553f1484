"""Checking Qt's system requirements without importing Qt, which aborts if one is missing."""

import ctypes
import os
import sys
from collections.abc import Mapping

# Shared library name -> (Debian and Ubuntu package, Fedora and Red Hat package).
_COMMON_LIBRARIES = {
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
_X11_LIBRARIES = {
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
}


def diagnose_qt_environment(environment: Mapping[str, str] = os.environ) -> str:
    """Return why Qt cannot open a window in `environment` and the remedy, or an empty string if it can."""
    if not sys.platform.startswith("linux"):
        return ""
    platform = environment.get("QT_QPA_PLATFORM") or (
        "wayland" if environment.get("WAYLAND_DISPLAY") else "xcb"
    )
    required_libraries = _COMMON_LIBRARIES | (_X11_LIBRARIES if platform == "xcb" else {})
    if missing_packages := [
        packages for library, packages in required_libraries.items() if not _can_load_library(library)
    ]:
        debian_packages, fedora_packages = (" ".join(names) for names in zip(*missing_packages, strict=True))
        return (
            "Wormtrail's window needs system libraries that are not installed.\n"
            f"  Debian or Ubuntu:  sudo apt install {debian_packages}\n"
            f"  Fedora or Red Hat: sudo dnf install {fedora_packages}"
        )
    if platform == "xcb" and not environment.get("DISPLAY"):
        return "There is no display: DISPLAY is not set. For the command line, see wormtrail --help."
    return ""


def _can_load_library(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
