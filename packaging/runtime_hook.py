"""Configures PySide in the standalone program, before PyInstaller's own hook imports it."""

import wormtrail.app  # noqa: F401
