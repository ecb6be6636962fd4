"""What the benchmark commands have in common."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from networks.errors import InputError, VeridetError
from verify.settings import DEFAULT_TIMEOUT


def parser(description: str | None) -> argparse.ArgumentParser:
    words = argparse.ArgumentParser(description=description)
    words.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    words.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, help="seconds a query")
    words.add_argument("--repeats", type=int, default=1, help="runs of veridet, for a median")
    return words


def claim(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty.")
    return folder.resolve()


def exit_with(main: Callable[[], int]) -> None:
    # Unwinding on SIGTERM, as on Ctrl-C, also stops the tool that is being timed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (VeridetError, OSError) as error:
        sys.exit(f"Error: {error}")
