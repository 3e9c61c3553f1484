# PyInstaller specification for Linux, Windows and macOS. bundle.py generates its inputs and runs it.
import sys
from importlib.metadata import version

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

sys.path.insert(0, SPECPATH)
from bundle import ICON_PATH, KERNEL_DIRECTORY, NOTICES_PATH
from contents import EXCLUDED_MODULES, HIDDEN_IMPORTS, prefer_interpreter_library, should_include_file
from notices import write_notices

analysis = Analysis(
    ["entry.py"],
    datas=[
        (str(KERNEL_DIRECTORY), "wormtrail/core/kernels"),
        *collect_data_files("wormtrail.resources"),
        # lazy_loader reads the stub at import time.
        *collect_data_files("wormtrail.core", includes=["**/*.pyi"]),
        *copy_metadata("wormtrail"),
        *copy_metadata("keyring"),  # Its backends are entry points.
        *copy_metadata("pynetdicom"),  # It reads its version at import time.
    ],
    hiddenimports=[
        *(module for name in ("app", "core", "resources") for module in collect_submodules(f"wormtrail.{name}")),
        *collect_submodules("pydicom.pixels"),
        *HIDDEN_IMPORTS,
    ],
    excludes=EXCLUDED_MODULES,
    runtime_hooks=[f"{SPECPATH}/runtime_hook.py"],
)
binaries = [
    (destination, prefer_interpreter_library(source), typecode)
    for destination, source, typecode in analysis.binaries
    if should_include_file(destination, source)
]
datas = [entry for entry in analysis.datas if should_include_file(*entry[:2])]
write_notices(NOTICES_PATH, [source for _, source, _ in (*analysis.pure, *binaries, *datas)])

executable = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    # UTF-8 mode keeps non-ASCII paths working when no locale is set, as under a job scheduler.
    [("X utf8", None, "OPTION")],
    exclude_binaries=True,
    name="wormtrail",
    icon=None if sys.platform == "linux" else str(ICON_PATH),
    # One executable serves the GUI and the CLI. On Windows it hides the console if it owns it.
    console=sys.platform != "darwin",
    hide_console="hide-early" if sys.platform == "win32" else None,
)
if sys.platform == "darwin":
    BUNDLE(
        COLLECT(executable, binaries, datas, name="wormtrail"),
        name="Wormtrail.app",
        icon=str(ICON_PATH),
        bundle_identifier="wormtrail.Wormtrail",
        version=version("wormtrail"),
        info_plist={"NSHighResolutionCapable": True},
    )
else:
    COLLECT(executable, binaries, datas, name="wormtrail")
