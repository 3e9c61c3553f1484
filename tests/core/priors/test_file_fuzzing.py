"""Seeded fuzzing of the prior file. WORMTRAIL_FUZZ_COUNT sets the number of mutants.

The default run omits the appearance model, whose size makes each mutant slow.
"""

import gzip
import math
import os
import random
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.priors.file import decode_prior, encode_prior, load_prior

HEADER = b"wormtrail prior 1\n"
MUTANT_COUNT = int(os.environ.get("WORMTRAIL_FUZZ_COUNT", "100"))
REPLACEMENTS = (
    None,
    True,
    -1,
    0,
    2**63,
    math.nan,
    math.inf,
    1e300,
    "",
    b"",
    [],
    {},
    [[]],
    ["<f8", [], bytes(8)],
)


def read_payload(content):
    return gzip.decompress(content.partition(b"\n")[2])


def iter_slots(node):
    """Yield (container, key) for every value below `node`."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from iter_slots(node[key])


def mutate_array(array, rng):
    """Return the stored form of `array` with another shape, type or first value."""
    dtype, shape, content = array
    values = np.frombuffer(content, dtype).reshape(shape).copy()
    choice = rng.randrange(4)
    if choice == 0:
        values = values[..., : rng.randrange(3)] if values.ndim else values[None]
    elif choice == 1:
        values = values.reshape(-1) if rng.random() < 0.5 else values[None]
    elif choice == 2:
        values = np.nan_to_num(values).astype(rng.choice(("<f4", "<f8", "<i8")))
    elif values.size:
        values.flat[0] = rng.choice((math.nan, math.inf, -1)) if values.dtype.kind == "f" else -1
    return [values.dtype.str, list(values.shape), values.tobytes()]


def mutate_payload(payload, rng):
    if rng.random() < 0.2:
        offset = rng.randrange(len(payload))
        return payload[:offset] + rng.randbytes(2) + payload[offset + rng.randrange(4) :]
    document = msgspec.msgpack.decode(payload)
    slots = list(iter_slots(document))
    if rng.random() < 0.5:
        arrays = [
            (node, key)
            for node, key in slots
            if isinstance(node[key], list) and bytes in map(type, node[key])
        ]
        node, key = rng.choice(arrays)
        node[key] = mutate_array(node[key], rng)
    else:
        node, key = rng.choice(slots)
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = rng.choice(REPLACEMENTS)
    return msgspec.msgpack.encode(document)


def test_mutated_prior_is_usable_or_rejected():
    prior = load_prior(Path(__file__).parent / "version-1.prior")
    payload = read_payload(encode_prior(prior if MUTANT_COUNT > 100 else replace(prior, appearance=None)))
    rejected_count = 0
    for seed in range(MUTANT_COUNT):
        try:
            prior = decode_prior(HEADER + gzip.compress(mutate_payload(payload, random.Random(seed)), 0))
        except WormtrailError:
            rejected_count += 1
            continue
        assert np.isfinite(prior.mean_shapes).all(), seed
        assert np.isfinite((prior.worm.margins, prior.shrac.margins)).all(), seed
    assert 0 < rejected_count < MUTANT_COUNT


@pytest.mark.parametrize("prefix", [b"", b"\x81\xa5other", b"\x81\xa6shapes\x81\xa6points"])
def test_deeply_nested_prior_is_rejected(prefix):
    with pytest.raises(WormtrailError, match="damaged"):
        decode_prior(HEADER + gzip.compress(prefix + b"\x91" * 10**6 + b"\0"))
