"""The prior file format: a version header, then gzipped MessagePack. Loading executes no code."""

import dataclasses
import gzip
import hashlib
import re
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import MessageSource
from wormtrail.core.priors.prior import Prior
from wormtrail.core.priors.schema import PRIOR_SCHEMAS
from wormtrail.core.serialization import Serializer

FORMAT_VERSION = 2
"""Version 2 adds the volume model and secondary contours. A prior with neither is written as version 1."""
MAX_PRIOR_BYTES = 256 * 2**20
_HEADER_PATTERN = re.compile(rb"wormtrail prior (\d{1,6})\n")
_MAX_MAGNITUDE = 1e15
_SUPPORTED_DTYPES = {"<f4", "<f8", "<i8"}


def encode_prior(prior: Prior) -> bytes:
    """Return the content of a prior file. Equal priors give equal bytes."""
    payload = _SERIALIZER.encode_msgpack(prior)
    version = FORMAT_VERSION if prior.volume_model or prior.secondary_models else 1
    return b"wormtrail prior %d\n" % version + gzip.compress(payload, compresslevel=1, mtime=0)


def decode_prior(data: bytes, source_name: MessageSource = "The prior") -> Prior:
    """Parse the content of a prior file.

    Raises `WormtrailError`, naming `source_name`, if `data` is not a prior, is damaged or has a newer format.
    """
    header = _HEADER_PATTERN.match(data)
    if not header:
        raise WormtrailError(t"{source_name} is not a Wormtrail prior.")
    if int(header[1]) > FORMAT_VERSION:
        raise WormtrailError(
            t"{source_name} was built by a newer Wormtrail (format version {int(header[1])}; "
            t"the maximum supported is {FORMAT_VERSION}). "
            t"Update Wormtrail to use it."
        )
    try:
        decompressor = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        payload = decompressor.decompress(data[header.end() :], MAX_PRIOR_BYTES)
        if not decompressor.eof:
            raise ValueError(
                f"the gzip stream is truncated or decompresses to more than {MAX_PRIOR_BYTES >> 20} MB"
            )
        prior: Prior = _SERIALIZER.decode_msgpack(payload, Prior)
        _check_numbers(prior, "prior")
        return prior
    except RecursionError as error:
        raise WormtrailError(t"{source_name} is damaged: its arrays are nested too deeply.") from error
    except (zlib.error, msgspec.DecodeError, ValueError) as error:
        raise WormtrailError(t"{source_name} is damaged: {error}.") from error


def _check_numbers(value: object, name: str) -> None:
    """Raise `ValueError` if a number in `value`, the field `name`, has the wrong type or is not finite."""
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            _check_numbers(getattr(value, field.name), field.name)
    elif isinstance(value, tuple):
        for item in value:
            _check_numbers(item, name)
    elif isinstance(value, np.ndarray | float):
        values = np.asarray(value)
        if (values.dtype.kind == "i") != (name == "cluster_labels"):
            raise ValueError(f"{name} has the wrong type {values.dtype}")
        if name == "radii_mm":  # NaN marks an uncalibrated example.
            values = values[~np.isnan(values)]
        if not (np.abs(values) < _MAX_MAGNITUDE).all():
            raise ValueError(f"{name} has a value that is NaN or over {_MAX_MAGNITUDE:g} in magnitude")


def compute_prior_id(prior: Prior) -> str:
    """Return a content hash of `prior` as 16 hexadecimal digits."""
    return hashlib.sha256(_SERIALIZER.encode_msgpack(prior)).hexdigest()[:16]


def save_prior(prior: Prior, path: str | Path) -> None:
    """Write `prior` to `path` atomically."""
    with replace_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(encode_prior(prior))


def load_prior(path: str | Path) -> Prior:
    """Read the prior at `path`. Raises `WormtrailError` if the file is unreadable or invalid."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_PRIOR_BYTES)
    except OSError as error:
        raise WormtrailError(t"Cannot read the prior {path:path}: {error}.") from error
    return decode_prior(data, t"{path:path}")


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    little_endian = value.astype(value.dtype.newbyteorder("<"))
    return little_endian.dtype.str, value.shape, little_endian.tobytes()


def _decode_array(_: type, value: Any) -> Any:
    dtype, shape, content = value
    if dtype not in _SUPPORTED_DTYPES:
        raise ValueError(f"array dtype {dtype} is not supported")
    return np.frombuffer(content, dtype).reshape(shape).copy()


_SERIALIZER = Serializer(PRIOR_SCHEMAS, encode_hook=_encode_array, decode_hook=_decode_array)
