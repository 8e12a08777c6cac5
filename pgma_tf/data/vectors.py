"""Word vectors in the text formats of GloVe and word2vec."""

import re
from pathlib import Path

import numpy as np

from pgma_tf import storage
from pgma_tf.config import Config
from pgma_tf.data import files
from pgma_tf.data.download import Download, fetch
from pgma_tf.errors import UserError

GLOVE_URL = "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip"
_NUMBER = re.compile(r"-?\d+\.\d+")
_GLOVE_FILES = tuple(f"glove.6B.{size}d.txt" for size in (50, 100, 200, 300))


def locate_vectors(config: Config) -> Path:
    """Returns the file that `config.features.vectors` names. GloVe 6B is downloaded if absent."""
    name = config.features.vectors
    roots = files.data_roots(config.data)
    for folder in (Path(), *(root / "vectors" for root in roots)):
        if path := files.find(folder, str(storage.user_path(name))):
            return path
    folder = (roots[0] if len(roots) > 1 else Path("$PGMA_DATA_DIR")) / "vectors"
    advice = (
        f"Put {name} in {folder}, or set config.features.vectors to the path of a GloVe or "
        "word2vec text file."
    )
    if name not in _GLOVE_FILES:
        raise UserError(f"The word vectors are not on disk. {advice}")
    fetch([Download(GLOVE_URL, None, members=(name,))], files.downloads_dir() / "vectors", advice)
    return locate_vectors(config)


def read_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """Returns the words and their vectors. A first line of `count size` marks word2vec."""
    words, values = [], bytearray()
    count = size = None
    for number, line in files.lines(path):
        fields = line.rstrip(" ").split(" ")
        if size is None:
            if len(fields) == 2 and all(field.isdecimal() for field in fields):
                count, size = map(int, fields)
                continue
            size = len(fields) - 1
        try:
            vector = np.array(fields[1:][-size:], np.float32)  # A word may hold spaces.
        except ValueError:
            vector = np.zeros(0, np.float32)
        is_too_long = len(fields) > size + 1 and _NUMBER.fullmatch(fields[-size - 1])
        if not size or len(vector) != size or is_too_long or not np.isfinite(vector).all():
            raise files.damaged(path, f"line {number} is not a word and {size or 'some'} numbers")
        words.append(" ".join(fields[:-size]))
        values += vector.tobytes()
    if not words or count not in (None, len(words)):
        raise files.damaged(path, f"it has {len(words)} of {count or 'its'} words")
    return words, np.frombuffer(values, np.float32).reshape(len(words), -1)
