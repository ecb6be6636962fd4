"""VNN-COMP's instances.csv: a network, a property and a time limit on each row."""

from __future__ import annotations

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

from networks.errors import InputError

_FILE = re.compile(r"\.(onnx|vnnlib)\b", re.IGNORECASE)
_SECONDS = re.compile(r"\d+(\.\d*|,\d\d?)?([eE][-+]?\d+)?", re.ASCII)
_TIME_HEAD = re.compile(r"time|second|limit", re.IGNORECASE)


class Instance(NamedTuple):
    """The paths are as written, and relative to the table's folder."""

    line: int
    network: str
    property: str
    timeout: float | None


def read_instances(path: Path) -> list[Instance]:
    """A header, titles above it, empty rows and further columns are allowed."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        tables = [_rows(lines, separator) for separator in "\t;|,"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: it is not a table in UTF-8.") from error
    rows = max(tables, key=lambda table: sum(_files(row) == 2 for _, row in table))
    first = next((index for index, (_, row) in enumerate(rows) if _files(row)), None)
    if first is None:
        raise InputError(f"{path} has no row with a .onnx network and a .vnnlib property.")
    header = rows[first - 1][1] if first else []
    timed = next((column for column, head in enumerate(header) if _TIME_HEAD.search(head)), None)
    return [_instance(path, line, row, timed) for line, row in rows[first:] if row != header]


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, row) for line, row in rows if any(row) and not row[0].startswith("#")]


def _files(row: list[str]) -> int:
    return sum(bool(_FILE.search(cell)) for cell in row)


def _instance(path: Path, line: int, row: list[str], timed: int | None) -> Instance:
    networks, properties = (
        [
            column
            for column, cell in enumerate(row)
            if cell.lower().endswith((suffix, f"{suffix}.gz"))
        ]
        for suffix in (".onnx", ".vnnlib")
    )
    if len(networks) != 1 or len(properties) != 1:
        raise InputError(
            f"Line {line} of {path} must name one .onnx network and one .vnnlib property."
        )
    if timed is None or timed in networks + properties:
        timed = max(networks + properties) + 1
    cell = row[timed] if timed < len(row) else ""
    timeout = float(cell.replace(",", ".")) if _SECONDS.fullmatch(cell) else None
    if cell and not (timeout and math.isfinite(timeout)):
        raise InputError(
            f"Line {line} of {path} has {cell!r} where a positive number of seconds belongs."
        )
    return Instance(line, row[networks[0]], row[properties[0]], timeout)
