"""The parent's side of the child process that runs Marabou."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from queries.engines.marabou import worker


class MarabouProcess:
    """A child that starts at the first problem, and again after it has died."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def ask(self, problem: dict[str, Any], deadline: float) -> worker.Reply:
        """Marabou's reply, or "TIMEOUT" once `time.monotonic()` reaches the deadline."""
        if time.monotonic() >= deadline:
            return "TIMEOUT", []
        child = self._child = self._child or _start()
        assert child.stdin and child.stdout
        try:
            pickle.dump((problem, deadline), child.stdin)
            child.stdin.flush()
            reply: worker.Reply = pickle.load(child.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            last_words = self.close().strip().rpartition("\n")[2]
            return f"the end of its process ({last_words or f'status {child.returncode}'})", []
        return reply

    def close(self) -> str:
        """Ends the child, which kills any solve in progress. Returns its standard error."""
        child, self._child = self._child, None
        if child is None:
            return ""
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=2)[1].decode(errors="replace")
        child.kill()
        child.wait()
        return ""


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", worker.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
