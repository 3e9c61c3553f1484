"""Wormtrail as a library, with no Qt.

`__init__.pyi` lists the public names. Each is imported on first use, so that the window and `wormtrail info`
start without numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
