"""A batch from end to end: state it, answer what the record lacks, and export it."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from networks.data import Dataset, parse_radius
from networks.errors import InputError, SoundnessError, VeridetError
from queries.engines import load_engine
from queries.grid import NO_DETECTOR, Block, Metric, QueryId, System
from queries.query import Verdict
from verify.batch.coordinator import Coordinator
from verify.batch.description import state_batch
from verify.batch.recorder import Progress, Recorder
from verify.batch.schedule import Schedule
from verify.exports import remove_exports, write_exports
from verify.runs import MAIN, Run, read_run
from verify.sanity import CleanSummary, fit, summarise_clean
from verify.settings import DEFAULT_ENGINE, Settings
from verify.store import Store
from verify.store.rows import Key
from verify.threads import one_thread

MOST_QUERIES = 5_000_000

logger = logging.getLogger(__name__)


def grid(
    detectors: Iterable[str],
    samples: Iterable[int],
    radii: Iterable[float | str],
    metrics: Iterable[Metric | str] = tuple(Metric),
) -> list[QueryId]:
    """Every combination, once. With no detector nothing is flagged, so it has no `fp` queries."""
    numbers = list(dict.fromkeys(map(int, samples)))
    ladder = sorted({parse_radius(radius) for radius in radii})
    kinds = list(dict.fromkeys(map(_metric, metrics)))
    names = list(dict.fromkeys(detectors))
    count = len(names) * len(numbers) * len(ladder) * len(kinds)
    if count > MOST_QUERIES:
        raise InputError(f"That makes {count:,} queries, and a run holds at most {MOST_QUERIES:,}.")
    return [
        QueryId(name, sample, eps, metric)
        for name in names
        for sample in numbers
        for eps in ladder
        for metric in kinds
        if name != NO_DETECTOR or metric is Metric.FN
    ]


def run_batch(
    store: Store,
    system: System,
    data: Dataset,
    queries: Sequence[QueryId],
    settings: Settings,
    *,
    name: str = MAIN,
    progress: Progress | None = None,
    clean: CleanSummary | None = None,
) -> Run:
    """Answer the queries that the record has not settled. Their sample numbers index `data`.

    Answers are shared by all batches of a run, and the main batch is exported, also when it is
    interrupted. `clean` is the summary of these same samples, if the caller has it.
    """
    load_engine(settings.engine)
    data = fit(system, data)
    numbers = sorted({query.sample for query in queries})
    _check(system, queries)
    clean = clean or summarise_clean(system, data, numbers)
    samples = {number: (data.x[number].ravel(), int(data.y[number])) for number in numbers}
    batch = Block(
        system, samples, tuple(queries), data.low, data.high, settings.timeout, settings.engine
    )
    earlier = set(store.answered(name))
    keys = state_batch(store, name, batch, settings, data.sample_shape, clean)
    if name == MAIN:
        remove_exports(store.folder)
        if left := len(earlier.difference(keys.values())):
            logger.info("%d earlier answers are not asked now, and stay in the record only.", left)
    try:
        _answer(store, name, batch, keys, settings.cores, progress)
    except SoundnessError as error:
        store.put_fault(name, str(error))
        raise
    except BaseException:
        with suppress(OSError, VeridetError):  # The first failure is the one to report.
            _conclude(store, name)
        raise
    return _conclude(store, name)


def _answer(
    store: Store,
    name: str,
    batch: Block,
    keys: Mapping[QueryId, Key],
    cores: int,
    progress: Progress | None,
) -> None:
    stored = store.answered(name)
    # Equal samples, or equal detectors under two names, are asked once.
    distinct = {key: query for query, key in keys.items()}
    untried, hard = [], []
    for key, query in distinct.items():
        verdict, limit = stored.get(key, (Verdict.ERROR, 0.0))
        if verdict is Verdict.ERROR:
            untried.append(query)
        elif not verdict.decided and limit < batch.timeout:
            hard.append(query)
    if name == MAIN and (known := len(distinct) - len(untried) - len(hard)):
        logger.info("Resuming: %d of %d queries are answered already.", known, len(distinct))
    recorder = Recorder(store, keys, len(keys) - len(untried) - len(hard), progress)
    ladders = {key[:2]: query for key, query in distinct.items()}
    for key, (verdict, _) in stored.items():
        recorder.consistency.add(ladders[key[:2]]._replace(eps=key.eps), verdict)
    if batch.engine != DEFAULT_ENGINE or len(untried) + len(hard) == 1:
        # Only the fast engine settles most queries briefly, and one query delays no other.
        untried, hard = [], untried + hard
    schedule = Schedule(untried, hard, batch.timeout, cores, batch.system.graph.input_size)
    with one_thread(), recorder.saving():
        Coordinator(batch, schedule, recorder).run(cores)


def _conclude(store: Store, name: str) -> Run:
    run = read_run(store.folder, name)
    if name == MAIN:
        write_exports(run)
    return run


def _check(system: System, queries: Sequence[QueryId]) -> None:
    if not queries:
        raise InputError("There is nothing to verify: give a sample, a radius and a metric.")
    names = {NO_DETECTOR, *(detector.name for detector in system.detectors)}
    if unknown := {query.detector for query in queries} - names:
        raise InputError(f"There is no detector named {min(unknown)!r}.")
    for radius in {query.eps for query in queries}:
        parse_radius(radius)


def _metric(name: Metric | str) -> Metric:
    try:
        return Metric(name)
    except ValueError:
        raise InputError(f"The metric must be fn or fp, not {name!r}.") from None
