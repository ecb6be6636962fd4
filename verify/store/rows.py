"""Answers and points in the form in which they travel from workers and are stored."""

from __future__ import annotations

from hashlib import sha256
from typing import NamedTuple

import numpy as np

from networks.arrays import Float32
from queries.query import Answer, Verdict


class Key(NamedTuple):
    """A query by content: the store's numbers for a labelled input and a problem, and a radius."""

    input: int
    problem: int
    eps: float


class Row(NamedTuple):
    """An answer. `witness` is the digest of `point`, which many answers may share."""

    verdict: Verdict
    decided_by: str
    seconds: float
    time_limit: float
    witness: bytes | None = None
    detail: str = ""
    point: bytes | None = None


def row_of(answer: Answer, time_limit: float) -> Row:
    point = None if answer.witness is None else encode_point(answer.witness)
    witness = None if point is None else digest(point)
    seconds = float(answer.seconds)
    return Row(
        answer.verdict, answer.decided_by, seconds, time_limit, witness, answer.detail, point
    )


def digest(content: bytes) -> bytes:
    return sha256(content).digest()[:16]


def encode_point(point: Float32) -> bytes:
    return point.astype("<f4", copy=False).tobytes()


def decode_points(content: bytes | bytearray) -> Float32:
    return np.frombuffer(content, "<f4").astype(np.float32, copy=False)
