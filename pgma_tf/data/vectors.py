"""Word vectors in the text formats of GloVe and word2vec."""

import codecs
import itertools
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pgma_tf import storage
from pgma_tf.config import AUTO, Config
from pgma_tf.data import files
from pgma_tf.data.download import Download, fetch_first
from pgma_tf.errors import UserError

# The two archives differ in their bytes, so each has its own SHA-256.
GLOVE_SOURCES = {
    "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d"
    "/glove.6B.zip": "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
    "https://nlp.stanford.edu/data"
    "/glove.6B.zip": "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
}
CHINESE = "chinese"  # Stands for the one file that has any of these names:
_CHINESE_FILES = ("sgns.*", "tencent.char.200d.txt*")
_NUMBER = re.compile(r"-?\d+\.\d+")


def reads_vectors(config: Config) -> bool:
    """Tells whether a config names an extractor of word vectors."""
    has_model = config.features.model not in (None, AUTO)
    return config.features.kind in ("word_vectors", "word_units") and not has_model


def locate_vectors(config: Config) -> Path:
    """Returns the file that `config.features.vectors` names. GloVe 6B is downloaded if absent."""
    if path := vectors_on_disk(config):
        return path
    name, folders = config.features.vectors, _folders(config)
    home = folders[0] if len(folders) > 1 else Path("$PGMA_DATA_DIR/vectors")
    where = f"in {home}, or set config.features.vectors to a GloVe or word2vec text file."
    if name == CHINESE:
        raise UserError(
            "The Chinese vectors are not on disk. The paper's are at "
            "https://github.com/Embedding/Chinese-Word-Vectors. Put one of its sgns.* files, "
            f"packed or not, {where}"
        )
    if not re.fullmatch(r"glove\.6B\.(50|100|200|300)d\.txt", name):
        raise UserError(f"The word vectors are not on disk. Put {name} {where}")
    downloads = [Download(url, sha256, (name,)) for url, sha256 in GLOVE_SOURCES.items()]
    fetch_first([([download], folders[-1]) for download in downloads], f"Put {name} {where}")
    return locate_vectors(config)


def vectors_on_disk(config: Config) -> Path | None:
    """Returns that file, if it is there."""
    name, folders = config.features.vectors, _folders(config)
    for folder in (Path(), *folders):
        if path := files.find(folder, str(storage.user_path(name))):
            return path
    for folder, pattern in itertools.product(folders, _CHINESE_FILES if name == CHINESE else ()):
        paths = sorted(path for path in folder.glob(pattern) if path.is_file())
        unpacked = {path.name for path in paths}
        paths = [p for p in paths if not (p.suffix in files.OPENERS and p.stem in unpacked)]
        if len(paths) > 1:
            raise UserError(
                f"{folder} has several Chinese vectors: {', '.join(p.name for p in paths)}. Name "
                "one in config.features.vectors."
            )
        if paths:
            return paths[0]
    return None


def _folders(config: Config) -> list[Path]:
    return [root / "vectors" for root in files.data_roots(config.data)]


def read_vectors(path: Path, is_wanted: Callable[[str], bool]) -> tuple[list[str], np.ndarray, int]:
    """Returns the wanted words, their vectors, and the number of words in the file.

    A first line of `count size` marks word2vec.
    """
    words, values, seen = [], bytearray(), 0
    count = size = None
    for number, line in files.lines(path, _decoded):
        fields = line.rstrip(" ").split(" ")
        if size is None:
            if len(fields) == 2 and all(field.isdecimal() for field in fields):
                count, size = map(int, fields)
                continue
            size = len(fields) - 1
        seen += 1
        word = " ".join(fields[:-size])  # A word may hold spaces.
        if size and len(fields) > size and not is_wanted(word):
            continue
        try:
            vector = np.array(fields[1:][-size:], np.float32)
        except ValueError:
            vector = np.zeros(0, np.float32)
        is_too_long = len(fields) > size + 1 and _NUMBER.fullmatch(fields[-size - 1])
        if not size or len(vector) != size or is_too_long or not np.isfinite(vector).all():
            raise files.damaged(path, f"line {number} is not a word and {size or 'some'} numbers")
        words.append(word)
        values += vector.tobytes()
    if not seen or count not in (None, seen):
        raise files.damaged(path, f"it has {seen} of {count or 'its'} words")
    return words, np.frombuffer(values, np.float32).reshape(len(words), size or 0), seen


def _decoded(line: bytes) -> str:
    """word2vec cuts a long word at a byte, which may leave part of a character at its end."""
    word, space, rest = line.partition(b" ")
    return codecs.utf_8_decode(word, "strict", False)[0] + (space + rest).decode()
