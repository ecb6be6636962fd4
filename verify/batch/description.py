"""What the record is told about a batch: what its answers depend on, and how they were made."""

from __future__ import annotations

import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import numpy as np

from queries.grid import Block, QueryId
from verify import __version__
from verify.sanity import CleanSummary
from verify.settings import Settings
from verify.store import Store
from verify.store.networks import saved_networks
from verify.store.rows import Key, digest


def state_batch(
    store: Store,
    name: str,
    batch: Block,
    settings: Settings,
    sample_shape: Sequence[int],
    clean: CleanSummary,
) -> dict[QueryId, Key]:
    """Record the batch under its name, and return the key of each query."""
    classifier = batch.system.classifier
    detectors = {detector.name: detector.digest for detector in batch.system.detectors}
    limits = [np.asarray(limit, "<f8") for limit in (batch.low, batch.high)]
    common = {
        "classifier": classifier.digest,
        "range": [digest(limit.tobytes()).hex() for limit in limits],
        "engine": batch.engine,
    }
    problems = {
        (detector, str(metric)): common | {"detector": detectors.get(detector), "metric": metric}
        for detector, metric in dict.fromkeys((q.detector, q.metric) for q in batch.queries)
    }
    description = {
        "settings": asdict(replace(settings, jobs=settings.cores)),
        "digests": {"classifier": classifier.digest, "detectors": detectors},
        "thresholds": clean.thresholds,
        "range": [limit.tolist() for limit in limits],
        "sample_shape": list(sample_shape),
        "predicted": clean.predicted.tolist(),
        "flagged": {key: np.flatnonzero(flags).tolist() for key, flags in clean.flagged.items()},
        "environment": _environment(),
    }
    networks = saved_networks(batch.system)
    return store.put_batch(name, description, networks, batch.samples, problems, batch.queries)


def _environment() -> dict[str, str]:
    versions = {}
    for name in ("numpy", "onnxruntime", "numba", "highspy", "maraboupy"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "veridet": __version__,
        "python": platform.python_version(),
        **versions,
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as file:
        if model := re.search(r"model name\s*: (.+)", file.read(1000)):
            return model[1]
    return platform.processor() or platform.machine()
