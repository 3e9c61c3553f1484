"""A content-addressed disk cache for compiled kernels.

numba's cache checks only the file that defines a kernel, so it misses changes to kernels and constants in
other files. In the standalone program it depends on the working directory, and it cannot be read-only. This
cache uses numba's private API: if a name of that API is missing, kernels run uncached.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.extending import is_jitted

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.errors import WormtrailError

BUNDLED_CACHE_DIRECTORY = Path(__file__).parents[1] / "kernels"
"""Exists only in the standalone program, which never writes to it."""
_CHECKSUM_BYTES = 32
# Raised if numba has removed a private name or changed its signature.
_PRIVATE_API_ERRORS = (ImportError, AttributeError, TypeError)


def get_user_cache_directory() -> Path:
    return Path(
        os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("Wormtrail", False), "kernels"
    )


class KernelCache:
    """Replaces the cache of one numba dispatcher. A missing, corrupt or unwritable file is a cache miss."""

    cache_path = None
    """Required by the dispatcher's `stats`."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached compile result for `signature`, or None on a cache miss."""
        with suppress(*_PRIVATE_API_ERRORS):
            from numba.core.compiler import CompileResult
            from numba.core.runtime.nrt import rtsys

            if content := _read_cache_entry(self._compute_file_name(signature, target_context)):
                # Only the runtime is needed. numba's cache initializes the whole compiler, which is slow.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        """Write `compile_result` to the user's cache directory, if possible."""
        with suppress(WormtrailError, *_PRIVATE_API_ERRORS):
            from numba.core.serialize import dumps

            if compile_result.library.has_dynamic_globals:  # Their addresses are valid only in this process.
                return
            content = dumps(compile_result._reduce())
            file_name = self._compute_file_name(signature, compile_result.target_context)
            with replace_atomically(get_user_cache_directory() / file_name) as temporary_path:
                temporary_path.write_bytes(hashlib.sha256(content).digest() + content)

    def _compute_file_name(self, signature: Any, context: Any) -> str:
        """Return a name that hashes the toolchain, the CPU, `signature` and the kernel's dependencies."""
        toolchain = (
            sys.implementation.cache_tag,
            numba.__version__,
            np.__version__,
            os.getenv("NUMBA_BOUNDSCHECK"),
        )
        arguments = [
            (str(argument_type), getattr(argument_type, "fields", ())) for argument_type in signature
        ]
        key_parts = (
            toolchain,
            context.codegen().magic_tuple(),
            arguments,
            *_iter_dependencies(self._kernel, set()),
        )
        return f"{self._kernel.py_func.__name__}-{hashlib.sha256(repr(key_parts).encode()).hexdigest()[:24]}"


def _read_cache_entry(file_name: str) -> bytes | None:
    """Return the content of the first cache file named `file_name` that has a valid checksum."""
    for directory in (BUNDLED_CACHE_DIRECTORY, get_user_cache_directory()):
        with suppress(OSError):
            entry = (directory / file_name).read_bytes()
            checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(content).digest():
                return content
    return None


def _iter_dependencies(value: Any, visited_kernels: set[object]) -> Iterator[object]:
    """Yield the code, constants and callees that numba compiles into `value`, without source locations."""
    if is_jitted(value):
        function = value.py_func
        yield function.__module__, function.__qualname__
        if value not in visited_kernels:
            visited_kernels.add(value)
            yield from _iter_dependencies(
                (value.targetoptions, function.__code__, function.__defaults__), visited_kernels
            )
            yield from _iter_dependencies(
                tuple(cell.cell_contents for cell in function.__closure__ or ()), visited_kernels
            )
            yield from _iter_dependencies(
                _collect_globals(function.__globals__, _collect_names(function.__code__)), visited_kernels
            )
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_argcount
        yield from _iter_dependencies(value.co_consts, visited_kernels)
    elif isinstance(value, dict):
        yield from _iter_dependencies(tuple(sorted(value.items())), visited_kernels)
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", ())
        for item in value:
            yield from _iter_dependencies(item, visited_kernels)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, ModuleType) or callable(value):
        yield getattr(value, "__name__", ""), getattr(value, "_fields", ())
    else:
        yield repr(value)


def _collect_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(
        *(_collect_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    )


def _collect_globals(namespace: dict[str, Any], names: set[str]) -> dict[str, Any]:
    """Return the entries of `namespace` in `names`, including wormtrail module attributes."""
    used_globals = {name: namespace[name] for name in names if name in namespace}
    for name, value in list(used_globals.items()):
        if isinstance(value, ModuleType) and value.__name__.startswith("wormtrail."):
            used_globals |= {
                f"{name}.{attribute}": vars(value)[attribute]
                for attribute in names
                if attribute in vars(value)
            }
    return used_globals
