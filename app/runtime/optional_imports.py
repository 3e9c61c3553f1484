"""Keeping pydicom from importing requests, which would nearly double the time to import pydicom."""

import sys

_DOWNLOADER_MODULE = "pydicom.data.download"
"""It downloads pydicom's test data, with urllib if requests is absent."""


class _RequestsBlocker:
    """A meta path finder that hides requests from `_DOWNLOADER_MODULE` alone."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None, /) -> None:
        if name != "requests":
            return
        frame = sys._getframe(1)
        while frame.f_back and "importlib" in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        if frame.f_globals.get("__name__") == _DOWNLOADER_MODULE:
            raise ModuleNotFoundError(name=name)


def hide_requests_from_pydicom() -> None:
    if _RequestsBlocker not in sys.meta_path:
        sys.meta_path.insert(0, _RequestsBlocker)
