"""Image files, and a folder of them with a subfolder for each class."""

import collections
import contextlib
import os
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from pgma_tf import console, storage
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.own.readers.records import PARTS, Records, Request

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
# HEIC is listed so that such a photo is reported as unreadable, and not passed over.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".avif", ".ppm", ".pgm", ".pbm", ".heic", ".heif"),
)
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
_LONGEST_SIDE = 224
_LONGEST_DIM_SIDE = 64  # Such images are learned as plain numbers, so they must be few.
_DIM = 2**12  # Below this, 8 bits would leave a 16-bit image at most 16 levels.
_BLOCK = 1024


def is_image(path: Path | str) -> bool:
    """Tells whether a file is named like an image."""
    return str(path).lower().endswith(_SUFFIXES)


def locate(cell: str, root: Path) -> Path | None:
    """Returns the file that a list in the folder `root` names, in any system's spelling."""
    text = cell.strip()
    forward = text.replace("\\", "/")
    for form in (text, forward, *(unicodedata.normalize(n, forward) for n in ("NFC", "NFD"))):
        if os.path.isfile(path := root / storage.user_path(form)):  # noqa: PTH113 (it never raises)
            return path
    return None


def parts_of(folder: Path) -> dict[str, Path]:
    """Returns the "train", "validation" and "test" folders that hold a folder's classes, if any."""
    folders = [path for path in _entries(folder) if path.is_dir()]
    parts = {PARTS[path.name.lower()]: path for path in folders if path.name.lower() in PARTS}
    nested = [part for part in parts.values() if any(path.is_dir() for path in _entries(part))]
    # Beside other folders, a single "train" is a class, as among vehicles.
    is_split = len(parts) == len(folders) or ("train" in parts and len(parts) > 1)
    return parts if is_split and (nested or len(parts) == len(folders) > 1) else {}


def _part(source: Path, request: Request) -> Path:
    if not source.is_dir() or not (parts := parts_of(source)):
        return source
    wanted = (*request.parts, "train")
    if not (found := [parts[name] for name in wanted if name in parts]):
        raise UserError(f"{source} has no train folder. Name the part to learn from, in --data.")
    console.say(f"Reading {found[0]}.")
    return found[0]


def read(source: Path, request: Request) -> Iterator[Records]:
    """Yields the images of a folder, or one image."""
    folder = _part(source, request)
    paths, labels = _labelled(folder) if request.labelled else (_images_in(folder), [])
    if not paths:
        raise UserError(f"{folder} has no images.")
    root = source if source.is_dir() else source.parent
    for part, x in load(paths, source, request):
        files = [path.relative_to(root).as_posix() for path in paths[part]]
        yield Records(x, np.array(labels[part], dtype=object), names={"file": files})


def load(
    paths: Sequence[Path], source: object, request: Request
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields parts of `paths` with their images, in the model's shape or else the commonest one.

    They are uint8, unless the first task's were 16-bit images too dim for that.
    """
    shape, is_deep = request.known_shape, request.known_type == "uint16"
    if shape is None:
        is_deep = np.median([_level(path) for path in paths[:: len(paths) // 64 + 1]]) < _DIM
        shape = _common_shape(paths, _LONGEST_DIM_SIDE if is_deep else _LONGEST_SIDE)
    elif shape[2:] != (3,) and (coloured := next(filter(_has_colour, paths), None)):
        notice = f"{coloured} is in colour, but the model takes grey images, as its first task had."
        if request.learns:
            raise UserError(f"{notice} Save these in grey, or teach a new model colour first.")
        console.say(f"{notice} Reading them in grey.")
    if len(shape) not in (2, 3) or (*shape, 1)[2] not in (1, 3):
        raise UserError(f"{source} holds images, but the model was not taught grey or RGB ones.")
    if not request.streamed:
        limits.check_size(source, (len(paths), *shape), itemsize=1)
    with console.progress_bar("Images", len(paths), delay=1) as bar:
        for start in range(0, len(paths), _BLOCK):
            part = slice(start, start + _BLOCK)
            x = np.stack([(_levels if is_deep else _pixels)(path, shape) for path in paths[part]])
            yield part, x
            bar.update(len(x))


def _entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
    return [p for p in entries if not p.name.startswith(".") and p.name.lower() not in _CLUTTER]


def files_in(path: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Returns the files under `path` at any depth. It follows links, unless they lead upwards."""
    if not path.is_dir():
        return [path]
    entries = [] if path.resolve() in above else _entries(path)
    return [file for entry in entries for file in files_in(entry, (*above, path.resolve()))]


def _images_in(path: Path) -> list[Path]:
    found = files_in(path)
    if others := [file for file in found if not is_image(file)]:
        console.say(f"Passing over {len(others)} file(s) not named as images: {others[0]}, ...")
    return list(filter(is_image, found))


def _labelled(folder: Path) -> tuple[list[Path], list[str]]:
    entries = _entries(folder) if folder.is_dir() else [folder]
    if strays := [entry for entry in entries if entry.is_file() and is_image(entry)]:
        raise UserError(f"{strays[0]} has no class. Give a folder with a subfolder for each class.")
    classes = [entry for entry in entries if entry.is_dir()]
    limits.check_classes(len(classes))
    paths, labels = [], []
    for subfolder in classes:
        if not (found := _images_in(subfolder)):
            raise UserError(f"The class {subfolder} has no images. Fill or remove it.")
        if re.search(r"[\ud800-\udfff]", subfolder.name):  # Python's stand-ins for other bytes.
            raise UserError(f"The name of the class {str(subfolder)!a} is not UTF-8. Rename it.")
        paths += found
        labels += [unicodedata.normalize("NFC", subfolder.name)] * len(found)  # macOS decomposes.
    return paths, labels


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    Image.init()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,  # Given a name, Pillow scrambles a turned TIFF.
            Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image,
        ):
            limits.check_size(path, (1, *image.size), itemsize=1)
            yield image
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise limits.too_many_pixels(path) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UserError(
            f"{path} is not a readable image ({error}). Remove it, or save it as PNG or JPEG."
        ) from error


def _common_shape(paths: Sequence[Path], longest: int) -> tuple[int, int, int]:
    """Returns the commonest upright size, shrunk if large, and 1 channel if all are grey."""
    sizes: collections.Counter[tuple[int, int]] = collections.Counter()
    for path in paths:
        with _opened(path) as image:
            if image.format == "TIFF":
                image.load()  # Pillow turns a TIFF upright by itself, and drops the tag.
            is_on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes[image.size if is_on_its_side else image.size[::-1]] += 1
    ((size, _),) = sizes.most_common(1)
    shrink = min(longest / max(size), 1)
    height, width = (max(round(side * shrink), 1) for side in size)
    return height, width, 3 if any(map(_has_colour, paths)) else 1


def _has_colour(path: Path) -> bool:
    with _opened(path) as image:
        return image.mode[0] not in "1LIF" and np.ptp(_pixels(path, (64, 64, 3)), axis=2).any()


def _level(path: Path) -> float:
    """Returns how bright a 16-bit image gets, apart from hot pixels; infinity for any other."""
    with _opened(path) as image:
        is_deep = image.mode.startswith("I") and (levels := np.asarray(image)).min() >= 0
        return np.quantile(levels, 0.99, method="lower") if is_deep else np.inf


def _levels(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Returns an image with 16 bits a pixel."""
    with _opened(path) as file:
        if not file.mode.startswith("I") or shape[2:] == (3,):
            return _pixels(path, shape).astype(np.uint16) * 257
        image = Image.fromarray(np.asarray(ImageOps.exif_transpose(file), np.float32))
        levels = np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))
        return levels.round().clip(0, 65535).astype(np.uint16).reshape(shape)


def _pixels(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Returns an image upright, on white where it is transparent, and stretched to `shape`."""
    height, width, channels = (*shape, 1)[:3]
    with _opened(path) as file:
        file.draft(None, (2 * max(height, width),) * 2)  # Large JPEGs decode at a fraction.
        image = ImageOps.exif_transpose(file)
        if image.mode in ("I", "F") or image.mode.startswith("I;16"):
            values = np.asarray(image)
            white = 1 if image.mode == "F" else 65535
            if not (values.min() >= 0 and values.max() <= white):
                raise ValueError(f"its values are not from 0 to {white}")
            image = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        image = image.convert("RGB" if channels == 3 else "L")
        return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC)).reshape(shape)
