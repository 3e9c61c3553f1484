"""The kernel cache, tested in fresh processes."""

import os
import subprocess
import sys

import pytest

CALLEE_SOURCE = """
from wormtrail.core.jit.compiler import compile_kernel
FACTOR = {factor}

@compile_kernel
def scale_value(x):
    return FACTOR * x + {offset}
"""
CALLER_SOURCE = """
from helper import scale_value
from wormtrail.core.jit.compiler import compile_kernel

@compile_kernel
def scale_twice(x):
    return scale_value(scale_value(x))

print(scale_twice(1), "loaded" if scale_twice.stats.cache_hits else "compiled")
"""
# Each run imports Wormtrail and the kernels again, so the runs share only numba and the cache on disk.
RUN_TWICE_SOURCE = """
import pathlib, runpy, sys
for _ in range(2):
    runpy.run_path(str(pathlib.Path(__file__).with_name("caller.py")), run_name="__main__")
    for name in [name for name in sys.modules if name.partition(".")[0] in ("helper", "wormtrail")]:
        del sys.modules[name]
"""
FAIL_PRIVATE_IMPORTS = """
import builtins
original_import = builtins.__import__

def import_module(name, importer_globals=None, *args, **kwargs):
    if name.startswith("numba.core") and (importer_globals or {}).get("__name__", "").startswith("wormtrail"):
        raise ImportError(name)
    return original_import(name, importer_globals, *args, **kwargs)

builtins.__import__ = import_module
"""


@pytest.fixture
def run_kernel(tmp_path):
    def run_kernel(
        factor=2, offset=0, directory_name="code", cache_directory=tmp_path / "cache", main_source=None
    ):
        (tmp_path / directory_name).mkdir(exist_ok=True)
        (tmp_path / directory_name / "helper.py").write_text(
            CALLEE_SOURCE.format(factor=factor, offset=offset)
        )
        (tmp_path / directory_name / "caller.py").write_text(CALLER_SOURCE)
        script_path = tmp_path / directory_name / ("main.py" if main_source else "caller.py")
        if main_source:
            script_path.write_text(main_source)
        command = [sys.executable, "-B", script_path]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
        return subprocess.check_output(command, env=environment, text=True).strip()

    return run_kernel


def test_cache_key_ignores_the_path_and_covers_dependencies_in_other_files(run_kernel):
    assert run_kernel() == "4 compiled"
    assert run_kernel(directory_name="moved") == "4 loaded"
    assert run_kernel(offset=1) == "7 compiled"
    assert run_kernel(factor=3) == "9 compiled"


def test_corrupt_or_unwritable_cache_falls_back_to_compilation(run_kernel, tmp_path):
    assert run_kernel(main_source=RUN_TWICE_SOURCE).splitlines() == ["4 compiled", "4 loaded"]
    files = list((tmp_path / "cache").glob("*/*"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(file.read_bytes()[:-100])
    assert run_kernel() == "4 compiled"
    assert run_kernel(cache_directory=files[0] / "below a file") == "4 compiled"


@pytest.mark.parametrize(
    "preamble",
    [
        pytest.param(
            "import numba.core.compiler as module; del module.CompileResult._rebuild", id="_rebuild"
        ),
        pytest.param("import numba.core.compiler as module; del module.CompileResult._reduce", id="_reduce"),
        pytest.param(
            "import numba.core.codegen as module; del module.CPUCodegen.magic_tuple", id="magic_tuple"
        ),
        pytest.param(FAIL_PRIVATE_IMPORTS, id="imports"),
    ],
)
def test_kernels_run_uncached_if_a_private_numba_name_is_missing(run_kernel, preamble):
    assert run_kernel(main_source=preamble + RUN_TWICE_SOURCE).splitlines() == ["4 compiled", "4 compiled"]
