"""The graphical and command-line interfaces to `wormtrail.core`."""

import os

# PySide creates each class on first use, and crashes if two threads do so at once, as when a worker imports
# pyqtgraph. It reads this variable when it is first imported.
os.environ["PYSIDE6_OPTION_LAZY"] = "0"
