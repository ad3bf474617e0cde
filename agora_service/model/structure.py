"""Tells whether two definitions of a DAG have the same shape."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256


def structure_of(upstreams: Mapping[str, Iterable[str]]) -> str:
    """A fingerprint of task ids and edges alone, in any order. It is stored, so it must never change."""
    edges = sorted((task, sorted(set(others))) for task, others in upstreams.items())
    return sha256(json.dumps(edges).encode()).hexdigest()[:32]
