"""IDX, the format of MNIST and Fashion-MNIST, gzipped or not."""

import gzip
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from networks.data.raw import Raw, check_size
from networks.errors import InputError

# The header is two zero bytes, a type code, the number of axes, and their big-endian sizes.
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PART_WORDS = {"train": ("train",), "test": ("t10k", "test")}


def is_idx(path: Path) -> bool:
    return re.search(r"(idx\d?|ubyte)(\.gz)?$", path.name, re.IGNORECASE) is not None


def read_idx_array(path: Path) -> NDArray[Any]:
    with path.open("rb") as stored:
        # Browsers unpack downloads and keep the name, so the content decides.
        file = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
        header = file.read(4)
        if len(header) < 4 or header[:2] != b"\0\0" or header[2] not in _TYPES:
            raise InputError(f"{path} is not an IDX file.")
        dtype = np.dtype(_TYPES[header[2]])
        shape = np.frombuffer(file.read(4 * header[3]), ">u4", header[3]).tolist()
        check_size(shape, path)
        size = math.prod(shape) * dtype.itemsize
        content = file.read(size + 1)
    if len(content) != size:
        fault = "cut short" if len(content) < size else "longer than its header says"
        raise InputError(f"{path} is {fault}.")
    return np.frombuffer(content, dtype).reshape(shape)


def read_idx(path: Path) -> Raw:
    """An images file, with the labels file of the same name beside it, if there is one."""
    values = read_idx_array(path)
    if values.ndim < 2:
        raise InputError(f"{path} holds labels; give the images file, or the folder.")
    prefix, found, _ = path.name.lower().rpartition("images")
    beside = [
        file for file in idx_files(path.parent) if file.name.lower().startswith(prefix + "labels")
    ]
    labels = read_idx_array(beside[0]) if found and beside else None
    return Raw(values[:, None] if values.ndim == 3 else values, labels)


def idx_files(folder: Path) -> list[Path]:
    return sorted(f for f in folder.iterdir() if is_idx(f) and f.is_file() and f.name[0] != ".")


def find_images(folder: Path, part: str | None) -> Path:
    """The images file of that part; with no part named, the only one, or else the test part."""
    sets = images_files(folder, part)
    if part is None and len(sets) > 1:
        sets = images_files(folder, "test")
    if len(sets) != 1:
        raise InputError(
            f"{folder} has {len(sets) or 'no'} IDX files of {part or 'test'} images; "
            "give the images file itself."
        )
    return sets[0]


def images_files(folder: Path, part: str | None) -> list[Path]:
    """One file for each set of that part, though a folder often has it packed and unpacked."""
    sets = {
        file.name.lower().rpartition("images")[0]: file
        for file in reversed(idx_files(folder))
        if "images" in file.name.lower()
    }
    words = _PART_WORDS[part] if part else ("",)
    return [file for prefix, file in sets.items() if any(word in prefix for word in words)]
