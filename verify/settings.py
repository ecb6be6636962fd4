"""How a batch is run."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass

from networks.errors import InputError

DEFAULT_TIMEOUT = 10.0
DEFAULT_ENGINE = "auto"
AUDIT_COUNT = 50
AUDIT_SECONDS = 120.0


@dataclass(frozen=True)
class Settings:
    """`timeout` is in seconds a query. `jobs` is a number of cores; None means all of them."""

    timeout: float = DEFAULT_TIMEOUT
    engine: str = DEFAULT_ENGINE
    jobs: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.timeout < math.inf:
            raise InputError(
                f"The timeout must be a positive number of seconds, not {self.timeout}."
            )
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"The number of jobs must be at least 1, not {self.jobs}.")

    @property
    def cores(self) -> int:
        if self.jobs:
            return self.jobs
        # A cluster's scheduler grants fewer cores than the machine has.
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
