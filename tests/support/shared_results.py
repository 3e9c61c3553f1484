"""Expensive results that the pytest-xdist workers of one run compute only once."""

import pickle
from functools import cache, wraps

from filelock import FileLock

shared_directory = None
"""The run's temporary directory. `conftest.py` sets it in pytest-xdist workers."""


def cache_across_workers(function):
    """Like `functools.cache` for a function without parameters, but shared through `shared_directory`."""

    @cache
    @wraps(function)
    def load_or_compute_result():
        if shared_directory is None:
            return function()
        path = shared_directory / f"{function.__name__}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_bytes(pickle.dumps(function()))
            return pickle.loads(path.read_bytes())

    return load_or_compute_result
