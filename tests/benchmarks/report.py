"""Formatting benchmark results as Markdown."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import median

from harness import Table

MAX_STALL_SECONDS = 0.05
LEGEND = (
    "Each pair is the small input, then the large. Times are medians. Memory is the peak of the job's "
    "process and its children. **Bold** marks growth faster than the input's, and a stall over 50 ms."
)
# Timings vary by a third between runs, and the shortest timings vary more.
_GROWTH_TOLERANCE = 1.5
_NOISE_FLOOR_SECONDS = 0.005
_NOISE_FLOOR_MB = 10
_TIMING_HEADER = [
    "Job",
    "Interface",
    "Size",
    "Time",
    "Growth",
    "Slowest",
    "Peak memory, MB",
    "Longest stall",
    "Note",
]


def describe_environment():
    model_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu_model = model_match[1] if model_match else platform.machine()
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Wormtrail {version('wormtrail')} on {os.process_cpu_count()} cores of {cpu_model} "
        f"with {memory_gb:.0f} GB, under {platform.freedesktop_os_release()['PRETTY_NAME']} "
        f"and Python {platform.python_version()}."
    )


def print_table(header, rows):
    """Print a Markdown table row by row, so that `rows` may be a slow generator."""
    print(_format_row(header), "|---" * len(header) + "|", sep="\n")
    for row in rows:
        print(_format_row(row), flush=True)
    print(flush=True)


def drop_empty_columns(table):
    columns = [column for column in zip(table.header, *table.rows, strict=True) if any(column[1:])]
    header, *rows = zip(*columns, strict=True)
    return Table(list(header), rows)


def format_duration(seconds):
    if seconds >= 1:
        return f"{seconds:.1f} s"
    decimals = 0 if seconds >= 0.01 else 1
    return f"{1000 * seconds:.{decimals}f} ms"


def build_timing_table(results):
    """Tabulate `results`, which maps (operation, unit) to samples by input size (None if it has no size)."""
    rows = [
        _build_timing_row(operation, unit, samples_by_size)
        for (operation, unit), samples_by_size in results.items()
    ]
    return Table(_TIMING_HEADER, rows)


def _format_row(cells):
    """Format floats with three decimals, and other cells with `str`."""
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    return f"| {' | '.join(texts)} |"


def _build_timing_row(operation, unit, samples_by_size):
    sizes, runs = list(samples_by_size), list(samples_by_size.values())
    median_seconds = [median(sample.seconds for sample in run) for run in runs]
    peaks_mb = [max(sample.peak_mb for sample in run) for run in runs]
    memory_text = _join_pair(f"{peak_mb:.0f}" for peak_mb in peaks_mb if peak_mb)
    growth_text = ""
    if len(sizes) == 2:
        max_growth = _GROWTH_TOLERANCE * sizes[1] / sizes[0]
        max_time_growth = 2 * _GROWTH_TOLERANCE if operation.constant_time else max_growth
        small_seconds, large_seconds = median_seconds
        is_too_slow = large_seconds > max_time_growth * max(small_seconds, _NOISE_FLOOR_SECONDS)
        growth_text = _highlight_if(is_too_slow, f"{large_seconds / small_seconds:.1f}")
        small_mb, large_mb = (max(sample.peak_mb - sample.baseline_mb for sample in run) for run in runs)
        memory_text = _highlight_if(large_mb > max_growth * max(small_mb, _NOISE_FLOOR_MB), memory_text)
    return [
        operation.name,
        operation.interface,
        f"{_join_pair(f'{size:,}' for size in sizes)} {unit}" if unit else "",
        _join_pair(map(format_duration, median_seconds)),
        growth_text,
        _join_pair(format_duration(max(sample.seconds for sample in run)) for run in runs if len(run) > 1),
        memory_text,
        _join_pair(map(_format_longest_stall, runs)),
        _join_pair(dict.fromkeys(run[-1].note for run in runs)),
    ]


def _format_longest_stall(samples):
    stalls = [sample.stall_seconds for sample in samples if sample.stall_seconds is not None]
    return _highlight_if(max(stalls) > MAX_STALL_SECONDS, format_duration(max(stalls))) if stalls else ""


def _join_pair(texts):
    return " / ".join(filter(None, texts))


def _highlight_if(condition, text):
    return f"**{text}**" if condition else text
