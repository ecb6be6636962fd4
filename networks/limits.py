"""The largest networks that are read. Each limit is checked before the memory is allocated."""

from networks.errors import InputError

LIMITS = {
    "bytes": 2**30,
    "weights": 2**27,
    "nodes": 10_000,
    "input values": 2**20,
    "entries in one tensor": 2**26,
    "entries in all tensors": 2**28,
    "window entries": 2**27,
}


class LimitError(InputError):
    """A network is larger than veridet reads."""


def require_within_limit(count: int, unit: str) -> None:
    if count > LIMITS[unit]:
        raise LimitError(f"it needs {count:,} {unit}, and the limit is {LIMITS[unit]:,}")
