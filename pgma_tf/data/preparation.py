"""Turns a data set's files into arrays, through its tensorflow-datasets builder."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from pgma_tf import console
from pgma_tf.data import builders
from pgma_tf.storage import Arrays, pack_texts


def prepare(builder_name: str, folder: Path) -> Arrays:
    """Returns `<split>/x` (or `<split>/texts`) and `<split>/y` for the files in `folder`."""
    if not console.is_terminal():
        tfds.disable_progress_bar()
    arrays = {}
    # The arrays are what gets cached: they load in a tenth of the time of TFDS's records.
    with tempfile.TemporaryDirectory() as scratch:
        builder = getattr(builders, builder_name)(data_dir=scratch)
        offline = tfds.download.DownloadConfig(manual_dir=folder, try_download_gcs=False)
        with contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare(download_config=offline)
        for split in builder.info.splits:
            records = builder.as_dataset(split, as_supervised=True).batch(4096)
            x, y = map(np.concatenate, zip(*records.as_numpy_iterator(), strict=True))
            if x.dtype == object:
                arrays[f"{split}/texts"] = pack_texts(text.decode() for text in x)
            else:
                arrays[f"{split}/x"] = x
            arrays[f"{split}/y"] = y
    return arrays
