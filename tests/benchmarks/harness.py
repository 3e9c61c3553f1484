"""The benchmark API. `run_all.py` collects the benchmarks in `parts/`, and runs each in a new process.

    @register_benchmark(Interface.API, sizes=(100, 1000), unit="slices")
    def benchmark_scanning(context, slice_count):
        directory = inputs.generate_ct(slice_count)
        with context.time_block("Scanning a CT"):
            scan([directory])

The command line selects this one as `MODULE.scanning`. Memory usage is read from /proc, which requires Linux.
"""

import functools
import multiprocessing
import os
import re
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

INPUT_DIRECTORY_VARIABLE = "WORMTRAIL_BENCHMARK_INPUTS"
_POLL_INTERVAL_SECONDS = 0.01


class Interface(StrEnum):
    WINDOW = "Window"
    CLI = "Command line"
    API = "Python API"
    BUNDLE = "Bundle"


class BenchmarkSkipped(Exception):
    """Raised by a benchmark whose prerequisite is missing, such as the real datasets."""


@dataclass(frozen=True)
class BenchmarkSpec:
    name: str
    interface: Interface
    sizes: tuple
    unit: str
    variants: tuple


@dataclass(frozen=True)
class Operation:
    """Identifies a row of the timing table."""

    name: str
    interface: Interface
    constant_time: bool = False
    """Whether the duration should be independent of the input size, as for one frame of scrolling."""


@dataclass
class Sample:
    seconds: float
    peak_mb: float = 0.0
    baseline_mb: float = 0.0
    stall_seconds: float | None = None
    """The longest interval during which the window's event loop was blocked."""
    note: str = ""


@dataclass(frozen=True)
class Table:
    header: list
    rows: list


def register_benchmark(interface, sizes=(), unit="", variants=()):
    """Return a decorator that registers `benchmark_NAME(context[, size][, variant])` as the benchmark NAME.

    `sizes` holds a small and a large input size, in `unit`. Each combination of size and variant runs in its
    own process. The function may return a list of `Table`s to print; those with equal headers are merged.
    """

    def attach_spec(function):
        name = function.__name__.removeprefix("benchmark_")
        function.spec = BenchmarkSpec(name, interface, tuple(sizes), unit, tuple(variants))
        return function

    return attach_spec


class BenchmarkContext:
    """Collects the samples of one benchmark run."""

    def __init__(self, interface, directory, executables):
        self.interface = interface
        self.directory = directory
        """An empty temporary directory, which is the parent of WORMTRAIL_HOME."""
        self.executables = executables
        """The `wormtrail` executable for `Interface.CLI` and, with --bundle, for `Interface.BUNDLE`."""
        self.samples = defaultdict(list)

    def record_sample(self, name, sample, *, interface=None, constant_time=False):
        """Add `sample` to the operation `name`. The report shows the median and maximum of its samples."""
        self.samples[Operation(name, interface or self.interface, constant_time)].append(sample)

    @contextmanager
    def time_block(self, name, *, constant_time=False):
        """Record the block's duration and peak memory. Yield the `Sample`, which the block may annotate."""
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident set size.
        sample = Sample(0, baseline_mb=read_peak_memory_mb("self"))
        start_time = time.perf_counter()
        yield sample
        sample.seconds = time.perf_counter() - start_time
        sample.peak_mb = read_peak_memory_mb("self")
        self.record_sample(name, sample, constant_time=constant_time)

    def time_command(self, name, *arguments, repeat_count=1):
        """Time `wormtrail ARGUMENTS` with each executable. Return the last run's working directory."""
        for interface, executable in self.executables.items():
            for _ in range(repeat_count):
                working_directory = Path(tempfile.mkdtemp(dir=self.directory))
                sample = time_process([executable, *map(str, arguments)], working_directory)
                self.record_sample(name, sample, interface=interface)
        return working_directory


def time_call(function):
    """Return the result of `function()` and its duration in seconds."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def time_process(argv, working_directory):
    """Run `argv` and return its `Sample`, whose memory is the sum of the peaks in its process tree."""
    peak_mb_by_pid = {}
    exited = threading.Event()

    def update_peaks(pid):
        with suppress(OSError):
            peak_mb_by_pid[pid] = max(peak_mb_by_pid.get(pid, 0), read_peak_memory_mb(pid))
            for child_pid in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                update_peaks(child_pid)

    def poll_memory():
        # The child's rusage at exit would include the memory of this process.
        while not exited.wait(_POLL_INTERVAL_SECONDS):
            update_peaks(process.pid)

    start_time = time.perf_counter()
    with subprocess.Popen(
        argv, cwd=working_directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        threading.Thread(target=poll_memory, daemon=True).start()
        _, stderr = process.communicate()
    seconds = time.perf_counter() - start_time
    exited.set()
    if process.returncode:
        raise RuntimeError(f"{argv} exited with code {process.returncode}: {stderr.decode()[-2000:]}")
    return Sample(seconds, sum(peak_mb_by_pid.values()))


def read_peak_memory_mb(pid):
    """Return the peak resident set size of the process `pid`, or 0 if it is a zombie."""
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) / 1024 if match else 0


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def cache_input(write_input):
    """Wrap `write_input(directory, *arguments)` as a function of `arguments` that returns the directory.

    The input is written once for all benchmarks, in a subprocess, so that it adds to no sample's memory.
    """

    @functools.wraps(write_input)
    def get_or_create_input(*arguments):
        directory_name = "-".join(map(str, (write_input.__name__, *arguments)))
        directory = Path(os.environ[INPUT_DIRECTORY_VARIABLE], directory_name)
        if not directory.exists():
            staging_directory = Path(tempfile.mkdtemp(dir=directory.parent))
            run_in_subprocess(_call_wrapped, get_or_create_input, staging_directory, *arguments)
            staging_directory.rename(directory)
        return directory

    return get_or_create_input


def _call_wrapped(wrapper, *arguments):
    # Functions are pickled by name, and the name refers to the wrapper.
    wrapper.__wrapped__(*arguments)
