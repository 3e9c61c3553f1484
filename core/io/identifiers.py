"""Deterministic identifiers that do not expose their inputs."""

import hashlib


def compute_stable_id(*components: object) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 hash of `repr(components)`."""
    return hashlib.sha256(repr(components).encode(errors="backslashreplace")).hexdigest()[:12]
