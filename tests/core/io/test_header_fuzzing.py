"""Seeded fuzzing of the DICOM header parser, series assembly and decoding.

WORMTRAIL_FUZZ_COUNT sets the number of mutants for each file format.
"""

import io
import os
import random
from contextlib import suppress

import pydicom
import pytest
from dicom_objects import make_value_mapping, write_gated_spect, write_pet_slice, write_ultrasound_volume
from pydicom import uid
from synthetic_files import write_stack, write_ultrasound

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.dicom.elements import read_header
from wormtrail.core.io.scan import scan

MUTANT_COUNT = int(os.environ.get("WORMTRAIL_FUZZ_COUNT", "50"))
TOKENS = (
    *(b"\xff\xff\xff\xff", b"\0\0\0\0", b"\xfe\xff\0\xe0", b"\xfe\xff\xdd\xe0", b"\xfe\xff\x0d\xe0"),
    *(b"SQ\0\0", b"UN\0\0", b"1e308", b"1e-320", b"nan", b"0", b"-", b"\\", b"\xff\xef\x7f"),
)


def write_seed(directory, name):
    """Write a valid series, and return the path of the file to mutate."""
    path = directory / "1-1.dcm"
    if name == "nm":
        return write_gated_spect(path)
    if name == "ultrasound-volume":
        return write_ultrasound_volume(path)
    if name == "ultrasound":
        return write_ultrasound(path, [(0, 0, 20, 20, 0.01)])
    if name == "pet":
        return write_pet_slice(path)
    mapping = [make_value_mapping(RealWorldValueSlope=0.5, RealWorldValueIntercept=3.0)]
    write_stack(directory, 2, 3, RealWorldValueMappingSequence=mapping, AcquisitionTime="101500")
    dataset = pydicom.dcmread(path)
    dataset["RealWorldValueMappingSequence"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = {
        "cine": uid.ExplicitVRLittleEndian,
        "implicit": uid.ImplicitVRLittleEndian,
        "deflated": uid.DeflatedExplicitVRLittleEndian,
    }[name]
    dataset.save_as(path)
    return path


def mutate_header(content, header_length, rng):
    mutant = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        offset = rng.randrange(132, header_length)
        token = rng.choice(TOKENS) if rng.random() < 0.6 else rng.randbytes(1)
        replaced_count = len(token) if rng.random() < 0.9 else rng.randrange(16)
        mutant[offset : offset + replaced_count] = token
    return bytes(mutant[: rng.randrange(len(mutant))] if rng.random() < 0.05 else mutant)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["cine", "implicit", "deflated", "nm", "ultrasound-volume", "ultrasound", "pet"]
)
def test_mutated_header_is_parsed_or_rejected(tmp_path, name):
    path = write_seed(tmp_path, name)
    content = path.read_bytes()
    header_length = min(read_header(io.BytesIO(content), len(content)).pixel_offset, len(content))
    rejected_count = 0
    for seed in range(MUTANT_COUNT):
        mutant = mutate_header(content, header_length, random.Random(seed))
        with suppress(WormtrailError):
            read_header(io.BytesIO(mutant), len(mutant))
        path.write_bytes(mutant)
        os.utime(path, ns=(seed, seed))  # The caches distinguish files by their modification time.
        result = scan([tmp_path])
        rejected_count += len(result.unreadable_files)
        for series in result.series:
            assert series.slice_positions is None or all(
                0 <= value < 1e30 for value in series.slice_positions
            ), seed
            with suppress(WormtrailError):
                assert all(image.shape == series.shape for _, image in series.images()), seed
    assert 0 < rejected_count < MUTANT_COUNT
