"""The DICOM header parser, compared with pydicom element by element."""

import io
import json
from itertools import cycle

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from synthetic_files import make_dataset, make_ramp, write_slice

from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import FIRST_READ_BYTES, UNDEFINED_LENGTH, read_header

STRUCT_CODE_BY_VR = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}
TRANSFER_SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
]
# Whether sequences, and whether their items, have undefined length. Each pattern repeats through the file.
LENGTH_ENCODINGS = {
    "defined": [(False, False)],
    "undefined": [(True, True)],
    "undefined-sequences": [(True, False)],
    "undefined-items": [(False, True)],
    "mixed": [(True, False), (False, True), (True, True)],
}


def assert_value_matches(elements, element):
    """Compare the typed accessors of `elements` with pydicom's decoded `element`."""
    values = list(element.value) if element.VM > 1 else [element.value]
    if element.VR in ("DS", "IS"):
        is_complete = all(value not in (None, "") for value in values)
        assert elements.get_numbers(element.tag) == (tuple(map(float, values)) if is_complete else ())
    elif element.VR in ("CS", "UI", "DA", "TM"):
        expected = [] if element.is_empty else [str(value).strip() for value in values]
        assert elements.get_strings(element.tag) == expected
    elif element.VR in STRUCT_CODE_BY_VR and not element.is_empty:
        np.testing.assert_equal(elements.unpack_value(element.tag, STRUCT_CODE_BY_VR[element.VR]), values[0])


def assert_elements_match(elements, dataset):
    """Compare tags, raw bytes and decoded values recursively, and return the number of elements."""
    # Collected first, because decoding one element makes pydicom decode others.
    raw_elements = {tag: dataset.get_item(tag, keep_deferred=True) for tag in sorted(dataset.keys())}
    assert sorted(elements.values) == list(raw_elements)
    element_count = len(raw_elements)
    for tag, raw_element in raw_elements.items():
        if isinstance(raw_element, RawDataElement) and raw_element.length != UNDEFINED_LENGTH:
            assert elements.get_bytes(tag) == (raw_element.value or b""), tag
        element = dataset[tag]
        if element.VR == "SQ":
            for item, expected_item in zip(elements.get_sequence_items(tag), element.value, strict=True):
                element_count += assert_elements_match(item, expected_item)
        else:
            assert_value_matches(elements, element)
    return element_count


def assert_header_matches(path):
    """Compare the header and the pixel data location of the file at `path`. Return the element count."""
    content = path.read_bytes()
    header = read_header(io.BytesIO(content), len(content))
    dataset = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" in dataset.file_meta:
        assert header.transfer_syntax == dataset.file_meta.TransferSyntaxUID
    pixel_tags = dataset.keys() & {tags.PIXEL_DATA, tags.FLOAT_PIXEL_DATA, tags.DOUBLE_FLOAT_PIXEL_DATA}
    assert header.pixel_tag == min(pixel_tags, default=0)
    if pixel_tags:
        pixel_element = dataset.get_item(header.pixel_tag)
        assert (header.inflated_data or content).startswith(pixel_element.value, header.pixel_offset)
        assert header.pixel_length in (pixel_element.length, UNDEFINED_LENGTH)
    del dataset[tags.FLOAT_PIXEL_DATA :]
    return assert_elements_match(header.elements, dataset)


def make_nested_dataset(path):
    """Return an image with three levels of sequences, empty values, and a header that needs two reads."""
    codes = [make_dataset(CodeValue="121322", CodeMeaning="odd"), make_dataset()]
    source_image = make_dataset(ReferencedFrameNumber=[1, 2], PurposeOfReferenceCodeSequence=codes)
    region = make_dataset(RegionSpatialFormat=1, RegionLocationMaxX1=70000, PhysicalDeltaX=-0.0125)
    write_slice(
        path,
        7.5,
        SpecificCharacterSet="ISO_IR 192",
        PatientName="Müller^Zoë",
        ImageType=["DERIVED", "PRIMARY", "M"],
        AccessionNumber="",
        EchoNumbers="",
        ReferencedStudySequence=[],
        DerivationImageSequence=[make_dataset(SourceImageSequence=[source_image]), make_dataset(Rows=258)],
        SequenceOfUltrasoundRegions=[region],
    )
    dataset = pydicom.dcmread(path)
    # The value resembles a sequence delimiter, which a parser must not search for.
    private_value = b"\xfe\xff\xdd\xe0" * FIRST_READ_BYTES
    dataset.private_block(0x0009, "TEST", create=True).add_new(0x01, "OB", private_value)
    return dataset


@pytest.mark.parametrize("length_encoding", LENGTH_ENCODINGS)
@pytest.mark.parametrize("syntax", TRANSFER_SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_generated_header_matches_pydicom(tmp_path, syntax, length_encoding):
    path = tmp_path / "image.dcm"
    dataset = make_nested_dataset(path)
    all_elements = list(dataset.iterall())
    sequences = [element for element in all_elements if element.VR == "SQ"]
    for sequence, encoding in zip(sequences, cycle(LENGTH_ENCODINGS[length_encoding])):
        sequence.is_undefined_length, has_undefined_item_length = encoding
        for item in sequence.value:
            item.is_undefined_length_sequence_item = has_undefined_item_length
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax.is_compressed:  # The fragment is located, but not decoded.
        dataset.PixelData = encapsulate([make_ramp().tobytes()])
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)

    has_undefined_length = b"\xff\xff\xff\xff" in path.read_bytes()
    assert has_undefined_length or length_encoding == "defined" or syntax.is_deflated
    assert assert_header_matches(path) == len(all_elements) - 1  # All except PixelData.


@pytest.mark.filterwarnings("ignore")
def test_corpus_headers_match_pydicom(real_data, subtests):
    corpus = real_data / "dicom"
    names = json.loads((corpus / "expected.json").read_text(encoding="utf-8"))["files"]
    assert names
    for name in names:
        with subtests.test(name):
            assert assert_header_matches(corpus / name) > 0
