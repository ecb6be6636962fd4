"""Answer a list of queries into a run's record, on one core or several."""

from verify.batch.recorder import Progress
from verify.batch.running import grid, run_batch
from verify.settings import Settings

__all__ = ["Progress", "Settings", "grid", "run_batch"]
