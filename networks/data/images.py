"""A folder of images with a subfolder for each class."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from networks.data.raw import Raw, check_size
from networks.errors import InputError

_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}
_PART_OF_FOLDER = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}


def read_image_folder(folder: Path, part: str) -> Raw:
    """Bytes of shape (n, channels, height, width), in the order of the files' paths."""
    files, labels = [], []
    subfolders = _class_folders(folder, part)
    for subfolder in subfolders or [folder]:
        found = sorted(
            file
            for file in subfolder.rglob("*")
            if file.suffix.lower() in _SUFFIXES
            and not any(map(_is_hidden, file.relative_to(subfolder).parts))
        )
        if subfolders and not found and not subfolder.name.isdecimal():
            raise InputError(
                f"{subfolder} holds no images, so it is not clear whether it counts as a class."
            )
        files += found
        labels += [subfolder.name] * len(found)
    if not files:
        raise InputError(f"{folder} holds neither IDX files nor a subfolder of images per class.")

    images = [_pixels(files[0])]
    check_size((len(files), *images[0].shape), folder)
    for file in files[1:]:
        images.append(_pixels(file))
        if images[-1].shape[1:] != images[0].shape[1:]:
            (_, height, width), (_, first_height, first_width) = images[-1].shape, images[0].shape
            raise InputError(
                f"{file} is {width}×{height} pixels and {files[0]} is "
                f"{first_width}×{first_height}; bring all images to the network's size first."
            )
    return Raw(np.stack(np.broadcast_arrays(*images)), np.array(labels) if subfolders else None)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def part_folders(folder: Path) -> dict[str, Path]:
    """The subfolder of each part; empty unless all subfolders are named after parts."""
    children = _subfolders(folder)
    if any(child.name.lower() not in _PART_OF_FOLDER for child in children):
        return {}
    return {_PART_OF_FOLDER[child.name.lower()]: child for child in reversed(children)}


def _subfolders(folder: Path) -> list[Path]:
    return sorted(f for f in folder.iterdir() if f.is_dir() and not _is_hidden(f.name))


def _class_folders(folder: Path, part: str) -> list[Path]:
    parts = part_folders(folder)
    if parts and part not in parts:
        raise InputError(f"{folder} has no {part} part; give the subfolder to use.")
    return _subfolders(parts.get(part, folder))


def _pixels(file: Path) -> NDArray[Any]:
    try:
        with Image.open(file) as image:
            if image.mode.startswith(("I", "F")):
                raise InputError(f"{file} has more than 8 bits a channel; save such data as .npz.")
            if (
                image.has_transparency_data
                and np.asarray(image.convert("RGBA"))[..., 3].min() < 255
            ):
                raise InputError(f"{file} has transparent pixels; put it on a background first.")
            if image.mode in ("1", "L", "LA"):
                return np.asarray(image.convert("L"))[None]
            return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as an image ({error}).") from error
