"""Networks as the record keeps them: ONNX bytes and JSON options, never a pickle."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from detectors.loading import restore_detector
from networks.classifier import restore_classifier
from queries.grid import System


def saved_networks(system: System) -> dict[str, tuple[Mapping[str, Any], bytes]]:
    """The options and the content of each network, by its digest."""
    networks: list[Any] = [system.classifier, *system.detectors]
    return {network.digest: (network.options, network.model.content) for network in networks}


def restore_system(connection: sqlite3.Connection, digests: Mapping[str, Any]) -> System:
    def saved(digest: str) -> tuple[bytes, dict[str, Any]]:
        statement = "SELECT content, options FROM networks WHERE digest = ?"
        content, options = connection.execute(statement, (digest,)).fetchone()
        return content, json.loads(options)

    classifier = restore_classifier(*saved(digests["classifier"]))
    detectors = []
    for name, digest in digests["detectors"].items():
        content, options = saved(digest)
        detectors.append(restore_detector(content, options | {"name": name}, classifier))
    return System(classifier, tuple(detectors))
