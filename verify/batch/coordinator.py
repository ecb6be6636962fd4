"""Runs a schedule on this process and `cores - 1` children, and records every answer."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from queries.grid import Block, QueryId
from queries.query import Verdict
from verify.batch.recorder import Recorder
from verify.batch.schedule import Schedule, Task
from verify.batch.workers import Worker, WorkerDied, answer_here
from verify.failures import EngineFailure
from verify.store.rows import Row

Answerer = Callable[[Block], Iterator[tuple[QueryId, Row]]]

# Children start one after another while work is waiting, so that a tiny batch starts none.
FIRST_CHILD_SECONDS = 0.2
NEXT_CHILD_SECONDS = 0.05

logger = logging.getLogger(__name__)


class Coordinator:
    """`batch` holds all the samples and the full time limit; each task is a part of it."""

    def __init__(self, batch: Block, schedule: Schedule, recorder: Recorder) -> None:
        self._batch, self._schedule, self._recorder = batch, schedule, recorder
        self._workers: list[Worker] = []
        self._failure: BaseException | None = None
        self._stopped = threading.Event()
        self._spawning = threading.Lock()

    def run(self, cores: int) -> None:
        delays = [FIRST_CHILD_SECONDS + NEXT_CHILD_SECONDS * index for index in range(cores - 1)]
        threads = [threading.Thread(target=self._tend, args=(d,), daemon=True) for d in delays]
        for thread in threads:
            thread.start()
        try:
            self._work(answer_here)
        finally:
            self._stop()
            for thread in threads:
                thread.join()
        if self._failure:
            raise self._failure

    def _stop(self) -> None:
        with self._spawning:
            self._stopped.set()
            self._schedule.stop()
            for worker in self._workers:
                worker.kill()

    def _tend(self, delay: float) -> None:
        """Keep one child at work, and replace it if it dies."""
        try:
            while not self._stopped.wait(delay):
                if self._schedule.has_waiting_work and not self._employ_child():
                    return
        except BaseException as error:
            self._failure = self._failure or error
            self._stop()

    def _employ_child(self) -> bool:
        """Whether the child died at work, so that another should take its place."""
        worker = None
        try:
            with self._spawning:
                if self._stopped.is_set():
                    return False
                self._workers.append(worker := Worker())
            worker.prepare(self._batch.system, self._batch.engine)
        except (OSError, WorkerDied) as error:
            if not self._stopped.is_set():
                logger.warning("Going on with one job fewer, since one did not start: %s.", error)
            return False
        else:
            return not self._work(worker.answer)
        finally:
            if worker:
                worker.close()

    def _work(self, answer: Answerer) -> bool:
        """Answer tasks until none is left (True) or the worker is dead (False)."""
        while task := self._schedule.take():
            waiting = dict.fromkeys(task.queries)
            returned: dict[QueryId, float] = {}
            cause: Exception = EngineFailure("the engine gave no answer")
            try:
                for query, row in answer(self._block(task)):
                    if self._stopped.is_set():
                        break
                    del waiting[query]
                    if self._record(task, query, row):
                        returned[query] = row.seconds
            except (EngineFailure, WorkerDied) as error:
                cause = error
            if self._stopped.is_set():
                break
            if waiting and task.brief and isinstance(cause, EngineFailure):
                logger.warning("Trying a block's samples one by one, after this: %s", cause)
                returned.update(dict.fromkeys(waiting, 0.0))
            else:
                for query in waiting:
                    self._record(task, query, Row(Verdict.ERROR, "", 0.0, 0.0, detail=str(cause)))
            self._schedule.finish(task, returned)
            if isinstance(cause, WorkerDied):
                return False
        return True

    def _block(self, task: Task) -> Block:
        samples = {query.sample: self._batch.samples[query.sample] for query in task.queries}
        return replace(self._batch, samples=samples, queries=task.queries, timeout=task.timeout)

    def _record(self, task: Task, query: QueryId, row: Row) -> bool:
        """Keep an answer, and say whether its query is owed more time."""
        limit = self._batch.timeout
        owed = (
            row.verdict is Verdict.TIMEOUT and task.brief and max(task.timeout, row.seconds) < limit
        )
        if not owed:
            seconds = row.seconds + task.spent.get(query, 0.0)
            row = Row(row.verdict, row.decided_by, seconds, limit, *row[4:])
        self._recorder.add(query, row, final=not owed)
        return owed
