"""Reading a study file, with a plain message for each mistake, and writing the built-in one."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from networks.errors import InputError
from networks.training import Settings
from verify.study.messages import as_clause
from verify.study.spec import Study, keys_of

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

StudySource = str | PathLike[str] | Mapping[str, Any] | None

BUILT_IN = files("verify.study") / "built_in.toml"
LARGEST_FILE = 2**20
# Pydantic's words for these are Python's, and not TOML's.
EXPECTED = {
    "model_type": "must be a table, such as [{key}]",
    "tuple_type": "must be a list",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "string_type": "must be text, in quotes",
    "bool_type": "must be true or false",
    "too_short": "must have at least {min_length} in its list",
    "too_long": "must have at most {max_length} in its list",
}
# Habits from Python and the command line, as patterns of the line that fails.
SLIPS = {
    r"^[^#]*[=\[,]\s*[\d.]+\s*/\s*\d": 'put a quotient in quotes, as in "8/255"',
    r'^[^#]*"[^"#]*\\': "write a path with / and not with a backslash",
    r"^[^#]*=\s*(True|False)\b": "write true and false in lower case",
    r"^[^#\[]*=\s*\(?[\d.]+\s*,": "put a list in square brackets, and use a decimal point",
}


def init_study(path: str | PathLike[str]) -> Path:
    """Write the built-in study, with its comments, to a new file."""
    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            file.write(BUILT_IN.read_bytes())
    except FileExistsError as error:
        raise InputError(f"{error.filename} exists already, so choose another name.") from None
    return target


def read_study(source: StudySource = None) -> Study:
    """A study from a TOML file or a dictionary of the same form; with None, the built-in one."""
    if source is None:
        source = tomllib.loads(BUILT_IN.read_text(encoding="utf-8"))
    if isinstance(source, Mapping):
        return _validate(dict(source), "the study", Path())
    path = Path(source).expanduser()
    return _validate(_parse(path), str(path), path.parent)


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over 1 MiB, and so is no study file.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"The study file {path} cannot be read ({error.strerror}).") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Escapes show what an editor hides: no-break spaces and curly quotes.
        place = re.search(r"\(at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        quoted = f", in {line[:80]!a}" if line else ""
        hint = next((f"; {fix}" for slip, fix in SLIPS.items() if re.search(slip, line[:200])), "")
        raise InputError(f"{path} is not valid TOML: {error}{quoted}{hint}.") from None


def _validate(document: dict[str, Any], name: str, folder: Path) -> Study:
    try:
        return Study.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful to hear of.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(f"In {name}, {_explain(first, document)}") from None


def _explain(error: ErrorDetails, document: dict[str, Any]) -> str:
    table, key = _place(error["loc"], document)
    where = f"`{key}` of {table}" if key and table else f"`{key}`" if key else table
    if error["type"] == "extra_forbidden":
        return f"{where} {_misplaced(error['loc'], document)}"
    if error["type"] == "missing":
        return f"{where} is missing."
    if error["type"] == "value_error":
        cause = as_clause(error["ctx"]["error"])
        return f"{where}: {cause}" if where else cause
    expected = error["msg"].replace("Input should", "must")
    if error["type"] in EXPECTED:
        expected = EXPECTED[error["type"]].format(key=key, **error.get("ctx", {}))
    return f"{where} {expected}, not {error['input']!r}."


def _place(location: tuple[int | str, ...], document: dict[str, Any]) -> tuple[str, str]:
    """The table and the key that an error is about, in the file's own terms."""
    match location:
        case (str(table), int(index), *rest):
            entry = _entry(location, document)
            name = entry.get("name") if isinstance(entry, dict) else None
            label = repr(name) if isinstance(name, str) else f"number {index + 1}"
            return f"[[{table}]] {label}", str(rest[0]) if rest else ""
        case (str(table), key, *_):
            return f"[{table}]", str(key)
        case (key,):
            return "", str(key)
    return "", ""


def _misplaced(location: tuple[int | str, ...], document: dict[str, Any]) -> str:
    """What is wrong with a key that its table does not take, and what would be right."""
    key, table = str(location[-1]), str(location[0]) if len(location) > 1 else ""
    allowed = keys_of(table, _entry(location, document) if table else document)
    if key in set(_all_keys(Settings)):
        return f"does not belong there; this table takes {', '.join(allowed)}."
    if similar := get_close_matches(key.lower(), allowed, n=1):
        return f"is not a setting; did you mean `{similar[0]}`?"
    return f"is not a setting; this table takes {', '.join(allowed)}."


def _entry(location: tuple[int | str, ...], document: dict[str, Any]) -> Any:
    """The table at a location. A single table may stand for a list of one."""
    entry = document[str(location[0])]
    return entry[int(location[1])] if isinstance(entry, list | tuple) else entry


def _all_keys(kind: type[Settings]) -> Iterator[str]:
    yield from kind.key_names()
    for subclass in kind.__subclasses__():
        yield from _all_keys(subclass)
