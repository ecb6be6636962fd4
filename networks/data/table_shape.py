"""Where a table starts, what separates its cells, and which columns hold what."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

from networks.errors import InputError

Row = list[str]
Numbered = list[tuple[int, Row]]

# Commas come late: beside any other separator they are decimal commas.
_SEPARATORS = "\t;|, "
_NUMBER = re.compile(r"[+\-−]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.I)
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)|```")
# The first group that matches decides, so that `x,y,label` has two features.
_LABEL_HEADS = (("label", "labels"), ("class", "target", "classlabel", "category", "digit"), ("y",))
_INDEX_HEADS = ("", "id", "index", "unnamed0", "row")


@dataclass(frozen=True)
class TableShape:
    """`first_line` is that of the first sample, from 1. Columns count from 0."""

    separator: str
    first_line: int
    width: int
    features: list[int]
    label: int | None
    label_guessed: bool


def is_skipped(row: Row) -> bool:
    """Empty rows and comments. A spreadsheet's `#N/A` or `#VALUE!` is a broken sample."""
    return not any(map(str.strip, row)) or _COMMENT.match(row[0].strip()) is not None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def find_shape(
    lines: list[str], path: Path, label_column: str | None, labelled: bool
) -> TableShape:
    """Judged from the file's first lines."""
    separator, rows = _separate(lines)
    header, numbered = _find_header(rows, separator, path)
    body = [row for _, row in numbered]
    used = [header, *body] if header else body
    width = _width(header) if header else mode(map(_width, body))
    columns = [at for at in range(width) if _cells(used, at)]
    indexes = [at for at in columns[:1] if header and _plain(header[at]) in _INDEX_HEADS]
    words = [at for at in columns if _cells(body, at) and not any(map(is_number, _cells(body, at)))]

    label, guessed = None, False
    if label_column is not None:
        label = _given_label(label_column, header, columns, path)
    elif labelled or _named_labels(header, certain=True):
        others = [at for at in columns if at not in indexes]
        found = _named_labels(header) or [at for at in words if at in others]
        if guessed := not found:
            found = _class_like_ends(header, body, others)
        if len(found) != 1:
            raise unclear_label(path)
        label = found[0]
    features = [at for at in columns if at not in (label, *indexes, *words)]
    if not features:
        raise InputError(f"{path} has no columns of features.")
    return TableShape(separator, numbered[0][0], width, features, label, guessed)


def _find_header(rows: Numbered, separator: str, path: Path) -> tuple[Row, Numbered]:
    """The header, empty if there is none, and the samples. Titles and notes above are left out."""
    samples = [row for _, row in rows if _is_sample(row) and not is_skipped(row)]
    if not samples:
        raise InputError(f"{path} has no rows of numbers.")
    width = mode(map(_width, samples))

    def fits(row: Row) -> bool:
        return _width(row) == width or 2 * _filled(row) > _filled(samples[0])

    # A row with any number is a sample, however broken: it must not pass for the header.
    start = next(
        index
        for index, (_, row) in enumerate(rows)
        if not is_skipped(row)
        and (_is_sample(row) or (_width(row) == width and any(map(is_number, row))))
    )
    body = [(line, row) for line, row in rows[start:] if not is_skipped(row)]
    if len(body) > 1 and _is_numeric_header(body[0][1], body[1][1]):
        return body[0][1], body[1:]
    above = [row for _, row in rows[:start] if fits(row) and not is_skipped(row)]
    if len(above) > 1 and _named_labels(above[-2]) and not _named_labels(above[-1]):
        raise InputError(
            f"{path} has a row under its header that is not a sample: "
            f"{separator.join(above[-1])!r}."
        )
    if not above and separator != " ":  # numpy.savetxt writes its header as a comment
        above = [row for _, row in rows[:start] if _width(row) == width and _named_labels(row)]
    return above[-1] if above else [], body


def _separate(lines: list[str]) -> tuple[str, Numbered]:
    """The separator that yields the most rows of numbers, and the rows with their line numbers."""

    def rows(separator: str) -> Numbered:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [(reader.line_num, row) for row in reader if _filled(row)]

    def samples(separator: str) -> int:
        # "1, 2" cut at spaces leaves "1,", which says that the commas separate.
        return sum(
            _is_sample(row) and not any(cell.endswith(",") for cell in row)
            for _, row in rows(separator)
        )

    best = max(_SEPARATORS, key=samples)
    return best, rows(best)


def _is_sample(row: Row) -> bool:
    return _filled(row) > 1 and 2 * sum(map(is_number, row)) >= _filled(row)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _width(row: Row) -> int:
    return max(at + 1 for at, cell in enumerate(row) if cell.strip())


def _cells(rows: list[Row], column: int) -> set[str]:
    return {row[column].strip() for row in rows if column < len(row)} - {""}


def _is_numeric_header(row: Row, below: Row) -> bool:
    """Heads that count the columns, as pandas writes for an array: `0,1,2,label` or `0,1,2,3`."""
    numbers = [cell.strip() for cell in row if is_number(cell)]
    counting = numbers == [str(at) for at in range(len(numbers))]
    words = [at for at, cell in enumerate(row) if cell.strip() and not is_number(cell)]
    if not words:
        return counting and len(numbers) > 3
    over_numbers = any(map(is_number, (below[at] for at in words if at < len(below))))
    return bool(_named_labels(row, certain=True)) or (
        counting and len(numbers) > 1 and over_numbers
    )


def _plain(head: str) -> str:
    return re.sub(r"[\W_]", "", head.casefold())


def _named_labels(header: Row, certain: bool = False) -> list[int]:
    for group in _LABEL_HEADS[:-1] if certain else _LABEL_HEADS:
        if found := [at for at, head in enumerate(header) if _plain(head) in group]:
            return found
    return []


def _given_label(name: str, header: Row, columns: list[int], path: Path) -> int:
    heads = [head.strip().casefold() for head in header]
    wanted = name.strip().casefold()
    if heads.count(wanted) > 1:
        raise InputError(f"{path} has several columns called {name!r}.")
    if wanted in heads:
        return heads.index(wanted)
    if wanted in ("first", "last"):
        return columns[0 if wanted == "first" else -1]
    if wanted.isdecimal() and int(wanted) - 1 in columns:
        return int(wanted) - 1
    raise InputError(
        f"{path} has no column {name!r}; give a column's name, its number from 1, first or last."
    )


def _class_like_ends(header: Row, body: list[Row], columns: list[int]) -> list[int]:
    """Where no column has a name: those at either end that hold whole numbers, not all equal."""
    if not columns or (header and not all(is_number(header[at]) for at in columns[:-1])):
        return []
    ends = {at: _cells(body, at) for at in (columns[0], columns[-1])}
    return [at for at, cells in ends.items() if len(cells) > 1 and all(map(_is_whole, cells))]


def unclear_label(path: Path) -> InputError:
    return InputError(
        f"It is not clear which column of {path} holds the labels; call it label, "
        "or give --label-column with its name, its number from 1, first or last."
    )


def _is_whole(cell: str) -> bool:
    try:
        return float(cell.replace(",", ".")).is_integer()
    except ValueError:
        return False
