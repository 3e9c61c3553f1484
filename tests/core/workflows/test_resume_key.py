"""The inputs of the resume key. The expected values were produced by release 0.1.0."""

from dataclasses import fields, is_dataclass, replace
from hashlib import sha256

from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.tables.cases import ClickRecord
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.outline import Method
from wormtrail.core.segment.settings import BoundaryCost, Settings
from wormtrail.core.segment.shrac.settings import Polarity, SearchMode, ShracSettings, StartShape
from wormtrail.core.segment.worm.settings import WormSettings
from wormtrail.core.workflows.batch_segmentation.resume_key import encode_case_inputs, encode_config_inputs
from wormtrail.core.workflows.batch_segmentation.targets import BatchTarget

SETTINGS = Settings(
    Method.SHRAC,
    WormSettings(1.5, 9, 0.2, 0.3, 0.4, 0.6),
    ShracSettings(
        SearchMode.LEVEL_SETS,
        45.0,
        3,
        2.0,
        Polarity.DARK_INSIDE,
        StartShape.BOUNDING_POLYGON,
        False,
        True,
        False,
        True,
    ),
)
CLICK = ClickRecord((1.5, 2.0), 3, 4, "lung")
SPACING = Spacing(0.5, 0.25, LengthBasis.USER)
CONFIG_INPUTS = encode_config_inputs(
    "0.1.0", [BatchTarget("lung", None, SETTINGS, True)], ExportFormat.NIFTI, True
)
CASE_INPUTS = encode_case_inputs("digest", [CLICK], SPACING, 6)


def count_fields(value):
    return (
        sum(1 + count_fields(getattr(value, field.name)) for field in fields(value))
        if is_dataclass(value)
        else 0
    )


def test_resume_key_inputs_match_the_release():
    assert (
        sha256(CONFIG_INPUTS).hexdigest()
        == "244ae758b8cb2928537c66fe7178c789ce0e900addcf97b11eace5f079d0a1c2"
    )
    assert (
        sha256(CASE_INPUTS).hexdigest() == "3a2a73b7ddee9c8859cd86ac8102c6d7ae6c77d80c59771f138e33dc33c85dd3"
    )


def test_resume_key_includes_every_field():
    """A batch would reuse stale results after a change to a field that the key omits."""
    target = BatchTarget("lung", None, replace(SETTINGS, boundary_cost=BoundaryCost.EDGES), True)
    config_inputs = encode_config_inputs("0.1.0", [target], ExportFormat.NIFTI, True)
    assert config_inputs.count(b"=") == count_fields(SETTINGS)
    assert CASE_INPUTS.count(b"=") == count_fields(CLICK) + count_fields(SPACING)
