"""The decorator that compiles all numerical kernels."""

import os
import platform
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite.binding import get_host_cpu_features

from wormtrail.core.jit.cache import BUNDLED_CACHE_DIRECTORY, KernelCache

# These flags allow vectorized reductions. "ninf" is omitted because an infinite cost means "no path".
_FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz"}
_JIT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH_FLAGS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_X86_64_V3_FEATURES = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first call and cache it on disk. It releases the GIL and has no bounds checks."""
    dispatcher: Any = numba.njit(function, **_JIT_OPTIONS)
    dispatcher._cache = KernelCache(dispatcher)
    return cast(F, dispatcher)


def detect_baseline_cpu() -> str:
    """Return the LLVM CPU name of the bundled kernels, or "" if the host CPU cannot run them."""
    if platform.machine().lower() in ("arm64", "aarch64"):
        return "generic"
    features = get_host_cpu_features()
    return "x86-64-v3" if all(features.get(name) for name in _X86_64_V3_FEATURES) else ""


# On an older CPU no bundled kernel matches, so the kernels are compiled once for the host.
if (
    BUNDLED_CACHE_DIRECTORY.is_dir()
    and "NUMBA_CPU_NAME" not in os.environ
    and (_cpu_name := detect_baseline_cpu())
):
    os.environ.update(NUMBA_CPU_NAME=_cpu_name, NUMBA_CPU_FEATURES="")
    numba.config.reload_config()
