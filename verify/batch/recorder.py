"""Takes answers from every worker, checks them against each other, and saves them promptly."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from networks.errors import SoundnessError
from queries.grid import NO_DETECTOR, Metric, QueryId
from queries.query import Verdict
from verify.results import describe
from verify.store import Store
from verify.store.rows import Key, Row

# Called with the number of queries that are done, and the number in all.
Progress = Callable[[int, int], None]

SAVE_SECONDS = 0.25


class Consistency:
    """A witness in a ball lies in every larger ball, so none of those can be `unsat`."""

    def __init__(self) -> None:
        self._smallest_sat: dict[tuple[str, int, Metric], QueryId] = {}
        self._largest_unsat: dict[tuple[str, int, Metric], QueryId] = {}

    def add(self, query: QueryId, verdict: Verdict) -> None:
        ladder = query.detector, query.sample, query.metric
        if verdict is Verdict.UNSAT:
            if query.eps >= self._largest_unsat.get(ladder, query).eps:
                self._largest_unsat[ladder] = query
                self._check(ladder)
        elif verdict is Verdict.SAT:
            self._add_sat(ladder, query)
            if query.metric is Metric.FN:  # What gets past a detector also gets past none.
                self._add_sat((NO_DETECTOR, query.sample, query.metric), query)

    def _add_sat(self, ladder: tuple[str, int, Metric], query: QueryId) -> None:
        if query.eps <= self._smallest_sat.get(ladder, query).eps:
            self._smallest_sat[ladder] = query
            self._check(ladder)

    def _check(self, ladder: tuple[str, int, Metric]) -> None:
        sat, unsat = self._smallest_sat.get(ladder), self._largest_unsat.get(ladder)
        if sat and unsat and sat.eps <= unsat.eps:
            raise SoundnessError(
                f"{describe(sat)} is sat, but {describe(unsat)} is unsat, so no verdict of this "
                "run can be trusted."
            )


class Recorder:
    """The one way from answers to the store. Safe to call from several threads."""

    def __init__(
        self, store: Store, keys: Mapping[QueryId, Key], done: int, progress: Progress | None
    ) -> None:
        self.consistency = Consistency()
        self._store, self._keys, self._progress = store, keys, progress
        self._done = done
        self._unsaved: list[tuple[Key, Row]] = []
        self._saved_at = time.monotonic()
        self._lock = threading.RLock()

    def add(self, query: QueryId, row: Row, final: bool) -> None:
        """Keep an answer. One that is not final will be asked again with more time."""
        with self._lock:
            self._unsaved.append((self._keys[query], row))
            self._done += final
            self.consistency.add(query, row.verdict)
            if time.monotonic() - self._saved_at > SAVE_SECONDS:
                self.save()

    def save(self) -> None:
        with self._lock:
            if self._unsaved:
                self._store.put_answers(self._unsaved)
                self._unsaved = []
            self._saved_at = time.monotonic()
            if self._progress:
                self._progress(self._done, len(self._keys))

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Also save while every worker is silent on a hard query, and at the end."""
        stopped = threading.Event()
        thread = threading.Thread(target=self._save_until, args=(stopped,), daemon=True)
        self.save()
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
            self.save()

    def _save_until(self, stopped: threading.Event) -> None:
        while not stopped.wait(SAVE_SECONDS / 2):
            if self._unsaved and time.monotonic() - self._saved_at > 1.2 * SAVE_SECONDS:
                try:
                    self.save()
                except Exception:
                    return  # The answers stay unsaved, so the next save meets it and raises it.
