from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest

from wormtrail.core.io.annotations.json_schema import JSON_SCHEMAS
from wormtrail.core.priors.schema import PRIOR_SCHEMAS
from wormtrail.core.project import schema as project_schema
from wormtrail.core.serialization import EnumSchema, Schema, SchemaError, Serializer


class Unit(StrEnum):
    MILLIMETER = "mm"
    PIXEL = "px"


class Offset(NamedTuple):
    column: int
    row: int


@dataclass(frozen=True)
class Marker:
    offset: Offset
    unit: Unit = Unit.PIXEL
    visible: bool = True


@dataclass(frozen=True)
class Layer:
    markers: tuple[Marker | None, ...]
    by_name: dict[str, Marker] = field(default_factory=dict)

    def __post_init__(self):
        if not self.markers:
            raise ValueError("markers is empty")


SERIALIZER = Serializer(
    [
        EnumSchema(Unit, {Unit.MILLIMETER: "mm", Unit.PIXEL: "px"}),
        Schema(Offset, column="x", row="y"),
        Schema(Marker, visible="shown", offset="at", unit="in"),
        Schema(Layer, markers="items", by_name="named"),
    ]
)


def test_values_are_stored_under_the_names_and_in_the_order_of_the_schema():
    marker = Marker(Offset(1, 2), Unit.MILLIMETER, False)
    layer = Layer((marker, None), {"a": marker})
    stored_marker = b'{"shown":false,"at":[1,2],"in":"mm"}'
    content = b'{"items":[%s,null],"named":{"a":%s}}' % (stored_marker, stored_marker)
    assert SERIALIZER.encode_json(layer) == content
    assert SERIALIZER.decode_json(content, Layer) == layer
    assert SERIALIZER.decode_msgpack(SERIALIZER.encode_msgpack(layer), Layer) == layer


def test_missing_keys_take_defaults_and_field_names_are_not_keys():
    layer = SERIALIZER.decode_dict({"items": [{"at": [1, 2], "visible": False}]}, Layer)
    assert layer == Layer((Marker(Offset(1, 2)),))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{}", "missing required field `items`"),
        ('{"items":[]}', "markers is empty"),
        ('{"items":[{"at":[1,2,3]}]}', "length 2"),
        ('{"items":[{"at":[1,2],"in":"PIXEL"}]}', "Invalid enum value"),
        ('{"items":[{"at":[1,2],"shown":1}]}', r"Expected `bool`, got `int` - at `\$.items\[0\].shown`"),
    ],
)
def test_invalid_content_is_rejected(content, message):
    with pytest.raises(msgspec.DecodeError, match=message):
        SERIALIZER.decode_json(content, Layer)


@pytest.mark.parametrize(
    ("data_type", "stored_names", "message"),
    [
        (Layer, {"markers": "items"}, r"missing \['by_name'\]"),
        (Layer, {"markers": "items", "by_name": "named", "size": "size"}, r"unknown \['size'\]"),
        (Layer, {"markers": "items", "by_name": "items"}, "duplicate"),
        (Offset, {"row": "y", "column": "x"}, "order"),
    ],
)
def test_schema_must_match_its_type(data_type, stored_names, message):
    with pytest.raises(SchemaError, match=message):
        Schema(data_type, **stored_names)


def test_enum_schema_must_match_its_type():
    with pytest.raises(SchemaError, match=r"missing \['PIXEL'\]"):
        EnumSchema(Unit, {Unit.MILLIMETER: "mm"})
    with pytest.raises(SchemaError, match="'pixel'"):
        EnumSchema(Unit, {Unit.MILLIMETER: "mm", Unit.PIXEL: "pixel"})


@pytest.mark.parametrize("value", [Unit.PIXEL, Offset(1, 2), Marker(Offset(1, 2))])
def test_type_without_schema_is_rejected(value):
    with pytest.raises(SchemaError, match="has no schema"):
        Serializer([]).encode_json([value])
    with pytest.raises(SchemaError, match="has no schema"):
        Serializer([]).decode_json("[]", list[type(value)])


def describe_schema(schema):
    """Return a line with stored names only, so that no rename in the code changes it."""
    if isinstance(schema, EnumSchema):
        return "enum: " + ", ".join(schema.stored_values.values())
    return ("array: " if schema.is_array else "map: ") + ", ".join(schema.stored_names.values())


def test_stored_names_equal_the_committed_list():
    formats = {"project": project_schema.PROJECT_SCHEMAS, "prior": PRIOR_SCHEMAS, "json": JSON_SCHEMAS}
    lines = [f"{name} {describe_schema(schema)}" for name, schemas in formats.items() for schema in schemas]
    lines += [f"project key: {key}" for name, key in vars(project_schema).items() if name.endswith("_KEY")]
    assert lines == Path(__file__).with_name("stored-names.txt").read_text().splitlines()
