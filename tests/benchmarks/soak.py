"""A soak test that runs seeded random actions on the real window: `soak.py [ACTION_COUNT [SEED]]`.

It fails on an exception, a result stored on the wrong image, memory growth, or a type of interruption that
never occurred. It requires Linux with glibc.
"""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
sys.path.append(str(Path(__file__).parents[1] / "support"))

import psutil
from PySide6.QtWidgets import QApplication
from random_actions import INTERRUPTIONS, RandomActionDriver, create_soak_project
from report import print_table

from wormtrail.app.runtime.garbage_collection import run_full_collection
from wormtrail.app.widgets.theme import apply_theme

ROUND_COUNT = 8
# Resident memory includes heap fragmentation, which fluctuates by tens of megabytes.
MAX_GROWTH_MB = {"allocated": 10, "resident": 60}
_HEADER = ["actions", "results checked", "misplaced", "exceptions", "allocated, MB", "resident, MB"]


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in [
            "arena",
            "ordblks",
            "smblks",
            "hblks",
            "hblkhd",
            "usmblks",
            "fsmblks",
            "uordblks",
            "fordblks",
            "keepcost",
        ]
    )


def measure_memory_mb():
    run_full_collection()  # The application does the same whenever the user is idle.
    malloc_info = ctypes.CFUNCTYPE(MallocInfo)(("mallinfo2", ctypes.CDLL(None)))()
    return {
        "allocated": (malloc_info.uordblks + malloc_info.hblkhd) >> 20,
        "resident": psutil.Process().memory_info().rss >> 20,
    }


def run_rounds(driver, action_count):
    """Perform `action_count` actions in `ROUND_COUNT` rounds. Return the memory usage after each round."""
    memory_history = []
    tracker = driver.result_tracker
    actions_per_round = action_count // ROUND_COUNT

    def run_round(round_index):
        for _ in range(actions_per_round):
            driver.perform_action()
        driver.wait_until_idle()
        memory_history.append(measure_memory_mb())
        completed_count = (round_index + 1) * actions_per_round
        counts = completed_count, tracker.checked_count, tracker.mismatch_count, len(driver.errors)
        return *counts, *memory_history[-1].values()

    print_table(_HEADER, map(run_round, range(ROUND_COUNT)))
    return memory_history


def compute_growth_mb(usage_by_round):
    """Return the last quarter's minimum minus the second quarter's maximum.

    The first quarter is a warm-up, which loads the kernels and fills the caches.
    """
    return min(usage_by_round[-ROUND_COUNT // 4 :]) - max(usage_by_round[ROUND_COUNT // 4 : ROUND_COUNT // 2])


def run_soak_test(directory, action_count=2000, seed=1):
    """Run the test in the empty `directory`, and print its checks. Return the exit code."""
    os.environ["WORMTRAIL_HOME"] = str(directory / "home")
    apply_theme(QApplication([]))
    driver = RandomActionDriver(create_soak_project(directory), seed)
    memory_history = run_rounds(driver, action_count)
    driver.close_window()
    counts, tracker = driver.interruption_counts, driver.result_tracker
    checks = {f"{name}: {counts[name]} times": counts[name] > 0 for name in INTERRUPTIONS}
    checks |= {
        f"Exceptions: {len(driver.errors)}": not driver.errors,
        f"Results checked: {tracker.checked_count}": tracker.checked_count > 0,
        f"Reformats checked: {tracker.reformat_count}": tracker.reformat_count > 0,
        f"Changes to label volumes: {tracker.voxel_edit_count}": tracker.voxel_edit_count > 0,
        f"On the wrong image: {tracker.mismatch_count}": tracker.mismatch_count == 0,
    }
    for metric, limit_mb in MAX_GROWTH_MB.items():
        growth_mb = compute_growth_mb([usage[metric] for usage in memory_history])
        checks[f"Growth in {metric} memory: {growth_mb} MB, of {limit_mb} allowed"] = growth_mb <= limit_mb
    for description, passed in checks.items():
        print(f"- {description}" if passed else f"- {description} **FAILED**")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        sys.exit(run_soak_test(Path(temporary_directory), *map(int, sys.argv[1:])))
