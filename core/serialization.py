"""Serialization under explicit stored names, so that renaming a field never changes a file format."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Annotated, Any, Self, TypeAliasType, get_args, get_origin, get_type_hints

import msgspec

_SCALAR_TYPES = frozenset({str, int, float, bool, bytes, type(None)})
_CONTAINER_TYPES = (tuple, list, set, frozenset, dict)


class SchemaError(Exception):
    """A programming error: a type has no schema, or does not match it.

    It is not a `TypeError` or `ValueError`, which msgspec and the loaders report as a damaged file.
    """


class Schema:
    """The stored name of each field of a dataclass or named tuple: `Schema(Box, left="x0", ...)`.

    A dataclass is stored as a map, in the order of the keywords. A named tuple is stored as an array, so its
    fields must be in the order of the keywords, and its stored names only label the indices.
    """

    def __init__(self, data_type: type[Any], /, **stored_names: str) -> None:
        self.data_type, self.stored_names = data_type, stored_names
        self.is_array = issubclass(data_type, tuple)
        if self.is_array:
            field_names = list(data_type._fields)
        else:
            field_names = [field.name for field in dataclasses.fields(data_type)]
        _check_names(data_type, field_names, stored_names)
        if self.is_array and field_names != list(stored_names):
            raise SchemaError(
                f"The fields of {data_type.__name__} must be in the order {list(stored_names)}."
            )
        if len(set(stored_names.values())) < len(stored_names):
            raise SchemaError(f"The schema of {data_type.__name__} has a duplicate stored name.")
        self.omitted_defaults: dict[str, Any] = {}

    def omit_defaults(self, *field_names: str) -> Self:
        """Store `field_names` only if they differ from their defaults, so older values keep their bytes."""
        defaults = {field.name: field.default for field in dataclasses.fields(self.data_type)}
        self.omitted_defaults = {name: defaults[name] for name in field_names}
        return self

    def to_dict(self, instance: object) -> dict[str, Any]:
        """Return the field values of `instance` by stored name, without converting them."""
        return {stored_name: getattr(instance, name) for name, stored_name in self.stored_names.items()}


class EnumSchema:
    """The stored value of each member of an enum. A member may have any name, but must have this value."""

    def __init__(self, data_type: type[Enum], stored_values: Mapping[Any, str], /) -> None:
        self.data_type, self.stored_values = data_type, stored_values
        _check_names(data_type, data_type.__members__, [member.name for member in stored_values])
        for member, stored_value in stored_values.items():
            if member.value != stored_value:
                raise SchemaError(f"{member!r} must have the stored value {stored_value!r}.")


class Serializer:
    """Converts between the types of one file format and MessagePack or JSON.

    `encode_hook` and `decode_hook` handle the types that msgspec does not support, such as arrays. Decoding
    raises `msgspec.DecodeError` for invalid content, which includes a `ValueError` from `__post_init__`.
    """

    def __init__(
        self,
        schemas: Iterable[Schema | EnumSchema],
        *,
        encode_hook: Callable[[Any], Any] | None = None,
        decode_hook: Callable[[type, Any], Any] | None = None,
    ) -> None:
        self._schemas: dict[type, Schema | EnumSchema] = {schema.data_type: schema for schema in schemas}
        self._encode_hook, self._decode_hook = encode_hook, decode_hook
        self._stored_types: dict[Any, Any] = {}

    def encode_msgpack(self, value: object) -> bytes:
        return msgspec.msgpack.encode(self._to_stored(value), enc_hook=self._encode_hook)

    def encode_json(self, value: object) -> bytes:
        return msgspec.json.encode(self._to_stored(value), enc_hook=self._encode_hook)

    def decode_msgpack(self, content: bytes, value_type: Any) -> Any:
        stored_type = self._get_stored_type(value_type)
        stored = msgspec.msgpack.decode(content, type=stored_type, dec_hook=self._decode_hook)
        return _from_stored(stored, stored_type, value_type)

    def decode_json(self, content: bytes | str, value_type: Any, *, strict: bool = True) -> Any:
        stored_type = self._get_stored_type(value_type)
        stored = msgspec.json.decode(content, type=stored_type, dec_hook=self._decode_hook, strict=strict)
        return _from_stored(stored, stored_type, value_type)

    def decode_dict(self, values: Mapping[str, object], value_type: Any) -> Any:
        """Build a dataclass from values by stored name. Unknown keys are ignored."""
        stored_type = self._get_stored_type(value_type)
        stored = msgspec.convert(values, stored_type, dec_hook=self._decode_hook)
        return _from_stored(stored, stored_type, value_type)

    def _get_schema(self, data_type: type) -> Schema | EnumSchema | None:
        """Return None for a type that has no field or member names, and so needs no schema."""
        schema = self._schemas.get(data_type)
        if (
            schema is None
            and data_type is not msgspec.UnsetType
            and (
                dataclasses.is_dataclass(data_type)
                or issubclass(data_type, Enum | msgspec.Struct)
                or hasattr(data_type, "_fields")
            )
        ):
            raise SchemaError(f"{data_type.__name__} has no schema in this file format.")
        return schema

    def _to_stored(self, value: Any) -> Any:
        """Replace dataclasses by dictionaries. Nothing is coerced, since hashes depend on the bytes."""
        value_type = type(value)
        if value_type in _SCALAR_TYPES:
            return value
        schema = None if value_type in _CONTAINER_TYPES else self._get_schema(value_type)
        if isinstance(schema, Schema) and not schema.is_array:
            return {
                stored_name: item if type(item) in _SCALAR_TYPES else self._to_stored(item)
                for name, stored_name in schema.stored_names.items()
                if (item := getattr(value, name)) is not msgspec.UNSET
                and not (name in schema.omitted_defaults and item == schema.omitted_defaults[name])
            }
        if isinstance(value, dict):
            return {key: self._to_stored(item) for key, item in value.items()}
        if isinstance(value, _CONTAINER_TYPES):
            return [item if type(item) in _SCALAR_TYPES else self._to_stored(item) for item in value]
        return value

    def _get_stored_type(self, annotation: Any) -> Any:
        """Return `annotation` with each dataclass replaced by a struct, or itself if it has none."""
        stored_type = self._stored_types.get(annotation)
        if stored_type is None:
            stored_type = self._stored_types[annotation] = self._build_stored_type(annotation)
        return stored_type

    def _build_stored_type(self, annotation: Any) -> Any:
        if isinstance(annotation, TypeAliasType):
            stored_type = self._get_stored_type(annotation.__value__)
            return annotation if stored_type == annotation.__value__ else stored_type
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is not None:
            type_count = 1 if origin is Annotated else len(arguments)
            stored_arguments = (*map(self._get_stored_type, arguments[:type_count]), *arguments[type_count:])
            return annotation if stored_arguments == arguments else origin[stored_arguments]
        schema = self._get_schema(annotation) if isinstance(annotation, type) else None
        if not isinstance(schema, Schema):
            return annotation
        annotations = get_type_hints(annotation, include_extras=True)
        field_types = {name: self._get_stored_type(annotations[name]) for name in schema.stored_names}
        if not schema.is_array:
            return _define_struct(schema, field_types)
        if field_types != annotations:
            raise SchemaError(f"The named tuple {annotation.__name__} cannot contain a dataclass.")
        return annotation


def _check_names(data_type: type, expected_names: Iterable[str], declared_names: Iterable[str]) -> None:
    expected, declared = set(expected_names), set(declared_names)
    if expected != declared:
        raise SchemaError(
            f"The schema of {data_type.__name__} does not match it: "
            f"missing {sorted(expected - declared)}, unknown {sorted(declared - expected)}."
        )


def _define_struct(schema: Schema, field_types: Mapping[str, Any]) -> type[msgspec.Struct]:
    """Return a struct with the attributes and defaults of the dataclass, which reads the stored names."""
    struct_fields = []
    for field in dataclasses.fields(schema.data_type):
        options: dict[str, Any] = {"default": field.default, "default_factory": field.default_factory}
        options = {key: option for key, option in options.items() if option is not dataclasses.MISSING}
        struct_fields.append((field.name, field_types[field.name], msgspec.field(**options)))
    has_unset = any(field.default is msgspec.UNSET for field in dataclasses.fields(schema.data_type))
    return msgspec.defstruct(
        schema.data_type.__name__,
        struct_fields,
        namespace={"__post_init__": _delete_unset_attributes} if has_unset else None,
        rename=schema.stored_names,
        kw_only=True,
        gc=False,
    )


def _delete_unset_attributes(struct: msgspec.Struct) -> None:
    """Delete the `UNSET` attributes: `msgspec.convert` rejects them, but defaults missing attributes."""
    for name in struct.__struct_fields__:
        if getattr(struct, name) is msgspec.UNSET:
            delattr(struct, name)


def _from_stored(stored: Any, stored_type: Any, value_type: Any) -> Any:
    # Both passes run in C: a project has several records for each of thousands of cases.
    return stored if stored_type == value_type else msgspec.convert(stored, value_type, from_attributes=True)
