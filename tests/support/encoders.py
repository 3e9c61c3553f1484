"""DICOM compression for test inputs, which relies on development dependencies."""

import pytest
from pydicom.pixels import get_encoder


def compress_or_skip(dataset, transfer_syntax):
    """Compress `dataset` in place, or skip the test if pydicom has no encoder for `transfer_syntax`."""
    if not get_encoder(transfer_syntax).is_available:
        pytest.skip(f"no encoder for {transfer_syntax.name} is installed")
    dataset.compress(transfer_syntax)
