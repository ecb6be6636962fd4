"""A run, read back from its record alone."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from networks.arrays import Bools, Float32, Float64, Ints
from networks.errors import InputError, SoundnessError, VeridetError
from queries.grid import Metric, System
from queries.query import Verdict
from verify.results import UNFINISHED, Audit, Check, Rate, Result, describe, worst_case_rates
from verify.settings import Settings
from verify.store import database
from verify.store.rows import decode_points

__all__ = ["MAIN", "Result", "Run", "read_run"]

MAIN = "main"


@dataclass(frozen=True, eq=False)
class Run:
    """The queries that a batch asked last, with their answers.

    The rows of `x`, `y`, `predicted` and each of `flagged` belong to the numbers in `samples`; the
    last two are the networks' answers on those clean samples.
    `audit` holds every check of these queries, and `records` the documents that a study keeps.
    """

    folder: Path
    kind: str
    settings: Settings
    input_range: tuple[Float64 | float, Float64 | float] = field(repr=False)
    results: tuple[Result, ...] = field(repr=False)
    samples: Ints = field(repr=False)
    x: Float32 = field(repr=False)
    y: Ints = field(repr=False)
    predicted: Ints = field(repr=False)
    flagged: dict[str, Bools] = field(repr=False)
    thresholds: dict[str, float] = field(repr=False)
    digests: dict[str, Any] = field(repr=False)
    environment: dict[str, str] = field(repr=False)
    records: dict[str, Any] = field(repr=False)
    audit: Audit | None = field(repr=False)

    @property
    def detector_names(self) -> tuple[str, ...]:
        return tuple(self.digests["detectors"])

    @cached_property
    def system(self) -> System:
        from verify.store.networks import restore_system  # This loads ONNX Runtime.

        with database.reading(self.folder) as connection:
            return restore_system(connection, self.digests)

    @property
    def unfinished(self) -> int:
        """How many queries have not had their time, because the run was stopped."""
        return sum(result.decided_by == UNFINISHED for result in self.results)

    def rates(self) -> list[Rate]:
        """The worst-case rates, over all samples."""
        return worst_case_rates(self.results)

    def witness(self, result: Result) -> Float32:
        """The point that makes a result `sat`, in the shape and units of a sample."""
        if result.witness is None:
            raise InputError(f"{describe(result.query)} is {result.verdict}, and has no witness.")
        (point,) = self.witnesses([result.witness])
        return point

    def witnesses(self, keys: Iterable[bytes]) -> Iterator[Float32]:
        """The points that the `witness` fields of results stand for."""
        with database.reading(self.folder) as connection:
            for key in keys:
                found = connection.execute("SELECT point FROM witnesses WHERE digest = ?", (key,))
                yield decode_points(bytearray(found.fetchone()[0])).reshape(self.x.shape[1:])

    def raise_errors(self) -> None:
        if failed := [result for result in self.results if result.verdict is Verdict.ERROR]:
            raise VeridetError(
                f"{len(failed)} of {len(self.results)} queries failed, and running again retries "
                f"them; the first was {describe(failed[0].query)}: {failed[0].detail.rstrip('.')}."
            )


def read_run(folder: str | PathLike[str], batch: str = MAIN) -> Run:
    """Read a run, finished or not."""
    path = Path(folder).expanduser()
    with database.reading(path) as connection:
        description = _description(connection, path, batch)
        settings = Settings(**description["settings"])
        results, checks = _results(connection, batch, settings.timeout)
        samples, x, y = _samples(connection, batch)
        records = connection.execute("SELECT name, document FROM records")
        low, high = (
            np.array(end) if isinstance(end, list) else end for end in description["range"]
        )
        return Run(
            folder=path.absolute(),
            kind=connection.execute("SELECT kind FROM run").fetchone()[0],
            settings=settings,
            input_range=(low, high),
            results=tuple(results),
            samples=samples,
            x=x.reshape(len(samples), *description["sample_shape"]),
            y=y,
            predicted=np.array(description["predicted"]),
            flagged={
                name: np.isin(np.arange(len(samples)), rows)
                for name, rows in description["flagged"].items()
            },
            thresholds=description["thresholds"],
            digests=description["digests"],
            environment=description["environment"],
            records={name: json.loads(document) for name, document in records},
            audit=Audit(tuple(checks)) if checks else None,
        )


def _description(connection: sqlite3.Connection, folder: Path, batch: str) -> Any:
    statement = "SELECT description, fault FROM batches WHERE name = ?"
    found = connection.execute(statement, (batch,)).fetchone()
    if not found:
        raise InputError(f"{folder} has no verdicts yet: run the command that made it again.")
    description, fault = found
    if fault:
        raise SoundnessError(fault)
    return json.loads(description)


def _results(
    connection: sqlite3.Connection, batch: str, timeout: float
) -> tuple[list[Result], list[Check]]:
    rows = connection.execute(
        """
        SELECT detector, sample, eps, metric,
            ifnull(answers.verdict, 'timeout'),
            CASE WHEN answers.verdict != 'timeout' OR time_limit >= :timeout
                THEN decided_by ELSE :unfinished END,
            ifnull(answers.seconds, 0.0), ifnull(time_limit, 0.0), witness,
            ifnull(answers.detail, ''), audits.verdict, audits.seconds, audits.detail
        FROM queries
        LEFT JOIN answers USING (input, problem, eps) LEFT JOIN audits USING (input, problem, eps)
        WHERE batch = :batch ORDER BY queries.rowid
        """,
        {"batch": batch, "timeout": timeout, "unfinished": UNFINISHED},
    )
    # Calling an enum costs more than all the rest of a row.
    metrics, verdicts = ({each.value: each for each in kind} for kind in (Metric, Verdict))
    results, checks = [], []
    for row in rows:
        result = Result._make((*row[:3], metrics[row[3]], verdicts[row[4]], *row[5:10]))
        results.append(result)
        if row[10]:
            checks.append(Check(result, Verdict(row[10]), *row[11:]))
    return results, checks


def _samples(connection: sqlite3.Connection, batch: str) -> tuple[Ints, Float32, Ints]:
    rows = connection.execute(
        "SELECT sample, label, point FROM (SELECT DISTINCT sample, input FROM queries"
        " WHERE batch = ? ORDER BY sample) JOIN inputs ON input = id",
        (batch,),
    )
    numbers, labels, points = zip(*sorted(rows), strict=True)
    return np.array(numbers), decode_points(bytearray().join(points)), np.array(labels)
