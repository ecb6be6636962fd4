"""Where blocks are answered: in this process, or in a child that dies with it.

A child is a plain `python -c` with pickles on its pipes. Unlike multiprocessing, that neither runs
the user's script again nor forks a process that holds threads.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import IO, Any

from networks.errors import VeridetError
from queries.engines import ENGINES
from queries.grid import Block, QueryId, System, solve_block
from verify.failures import EngineFailure, engine_failures
from verify.store.rows import Row, row_of
from verify.threads import ONE_THREAD

_START = "import sys; sys.path[:] = sys.argv[1:]; from verify.batch.workers import serve; serve()"
_READY, _DONE = "ready", "done"
# A child sends its answers in bundles: each message makes the coordinator's threads trade the GIL.
BUNDLE_SECONDS = 0.1


class WorkerDied(Exception):
    """A worker's process ended before its block did."""


def answer_here(block: Block) -> Iterator[tuple[QueryId, Row]]:
    with engine_failures():
        for query, answer in solve_block(block):
            yield query, row_of(answer, block.timeout)


class Worker:
    """A child process that answers blocks of one system."""

    def __init__(self) -> None:
        # In a session of its own it gets no Ctrl-C, and can be killed together with its children.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=1 << 20,
            env=os.environ | ONE_THREAD,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def prepare(self, system: System, engine: str) -> None:
        """Wait until the child has loaded the networks and the engine."""
        self._send((replace(system), engine))  # A copy, without the graph that it has cached.
        self._receive()

    def answer(self, block: Block) -> Iterator[tuple[QueryId, Row]]:
        self._send(replace(block, system=None))  # type: ignore[arg-type]
        while (bundle := self._receive()) != _DONE:
            yield from bundle

    def kill(self) -> None:
        """Safe from any thread: whoever waits for a reply gets WorkerDied."""
        if self._process.returncode is None:
            _kill_group(self._process.pid)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()

    def _send(self, message: Any) -> None:
        try:
            _write(self._requests, message)
        except OSError as error:
            raise self._death() from error

    def _receive(self) -> Any:
        try:
            reply = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError) as error:
            raise self._death() from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _death(self) -> WorkerDied:
        self.close()
        code = self._process.returncode
        cause = f"was stopped by signal {-code}" if code < 0 else f"exited with status {code}"
        return WorkerDied(f"the worker {cause}")


def serve() -> None:
    """The child's life. Whatever an engine prints goes to stderr, away from the replies."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_until_orphaned, args=(requests,), daemon=True).start()
    system, engine = requests.get()
    # A block taken now would wait for the engine to load, while the coordinator could answer it.
    if warm_up := getattr(import_module(ENGINES[engine]), "warm_up", None):
        warm_up()
    outbox = _Outbox(replies)
    outbox.send(_READY)
    while True:
        try:
            for reply in answer_here(replace(requests.get(), system=system)):
                outbox.add(reply)
        except (VeridetError, EngineFailure) as error:
            outbox.send(error)
        else:
            outbox.send(_DONE)


class _Outbox:
    """A child's answers, sent by a thread so that none waits for the hard query after it."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self._waiting: deque[tuple[QueryId, Row]] = deque()
        threading.Thread(target=self._send_regularly, daemon=True).start()

    def add(self, reply: tuple[QueryId, Row]) -> None:
        self._waiting.append(reply)

    def send(self, *messages: Any) -> None:
        """The answers that are waiting, and then the messages."""
        try:
            with self._lock:
                if bundle := [self._waiting.popleft() for _ in range(len(self._waiting))]:
                    _write(self._pipe, bundle)
                for message in messages:
                    _write(self._pipe, message)
        except BrokenPipeError:
            _kill_group(os.getpid())

    def _send_regularly(self) -> None:
        while True:
            time.sleep(BUNDLE_SECONDS)
            self.send()


def _read_until_orphaned(requests: queue.SimpleQueue[Any]) -> None:
    """The pipe closes when the coordinator ends, however it ends."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        _kill_group(os.getpid())


def _write(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _kill_group(leader: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)
