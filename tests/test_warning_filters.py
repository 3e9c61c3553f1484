"""The filters in conftest.py raise deprecation warnings from the project's code, and only from it."""

import warnings

import pytest

CATEGORIES = [DeprecationWarning, PendingDeprecationWarning, FutureWarning]


def warn_from_module(module_name, category):
    exec(
        "warnings.warn('obsolete', category)",
        {"__name__": module_name, "warnings": warnings, "category": category},
    )


@pytest.mark.parametrize("category", CATEGORIES)
@pytest.mark.parametrize("module_name", ["wormtrail.core.project.database", "synthetic_files", __name__])
def test_deprecation_in_project_code_raises(module_name, category):
    with pytest.raises(category, match="obsolete"):
        warn_from_module(module_name, category)


@pytest.mark.parametrize("category", CATEGORIES)
def test_deprecation_inside_a_dependency_only_warns(category):
    with warnings.catch_warnings(record=True) as recorded:
        warn_from_module("pydicom.dataset", category)
    assert [warning.category for warning in recorded] == [category]
