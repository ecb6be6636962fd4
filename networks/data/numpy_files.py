"""NumPy's `.npy` and `.npz` files. Nothing is ever unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from networks.data.raw import PARTS, Raw, check_size
from networks.errors import InputError

_SAMPLE_NAMES = ("x", "images", "data", "inputs", "features", "samples", "arr_0")
_LABEL_NAMES = ("y", "labels", "label", "targets", "target", "arr_1")


def read_npy(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        return _read_array(file, path.stat().st_size, path)


def read_npz(path: Path, part: str | None) -> Raw:
    """`x` and `y`, under those or other usual names, such as Keras's `x_test` and `y_test`."""
    with zipfile.ZipFile(path) as archive:
        members = {item.filename.removesuffix(".npy"): item for item in archive.infolist()}

        def find(names: tuple[str, ...]) -> NDArray[Any] | None:
            wanted = {*names, *_of_part(names, "test")} if part is None else _of_part(names, part)
            found = [name for name in members if name.lower() in wanted]
            if names[0] in found:
                found = [names[0]]
            if len(found) > 1:
                raise InputError(
                    f"{path} holds both {found[0]} and {found[1]}; call the one to use {names[0]}."
                )
            if not found:
                return None
            with archive.open(members[found[0]]) as file:
                return _read_array(file, members[found[0]].file_size, path)

        values = find(_SAMPLE_NAMES)
        if values is None:
            raise InputError(
                f"{path} must hold the arrays x and y, but holds {', '.join(members) or 'none'}."
            )
        return Raw(values, find(_LABEL_NAMES))


def npz_parts(path: Path) -> set[str]:
    with zipfile.ZipFile(path) as archive:
        names = {name.removesuffix(".npy").lower() for name in archive.namelist()}
    return {part for part in PARTS if names & _of_part(_SAMPLE_NAMES, part)}


def _of_part(names: tuple[str, ...], part: str) -> set[str]:
    return {form for name in names for form in (f"{name}_{part}", f"{part}_{name}")}


def _read_array(file: IO[bytes], size: int, path: Path) -> NDArray[Any]:
    """The header is judged before anything is allocated."""
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled Python objects, which are not safe to load; "
            "save plain arrays of numbers."
        )
    check_size(shape, path)
    if math.prod(shape) * dtype.itemsize > size:
        raise InputError(f"{path} is cut short.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
