"""The tensorflow-datasets builders: TFDS's own for the original archives, and ours for the rest."""

import contextlib
import csv
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from pgma_tf import console
from pgma_tf.data import catalog, files
from pgma_tf.storage import Arrays, pack_texts

Records = Iterator[tuple[Any, dict[str, Any]]]

Mnist = tfds.image_classification.MNIST
Cifar10 = tfds.image_classification.Cifar10
Cifar100 = tfds.image_classification.Cifar100

_IMAGE = "image", tfds.features.Tensor(shape=(32, 32, 3), dtype=np.uint8, encoding="bytes")


def prepare(builder_name: str, folder: Path) -> Arrays:
    """Returns `<split>/x` (or `<split>/texts`) and `<split>/y` for the files in `folder`."""
    if not console.is_terminal():
        tfds.disable_progress_bar()
    arrays = {}
    # The arrays are what gets cached: they load in a tenth of the time of TFDS's records.
    with tempfile.TemporaryDirectory() as scratch:
        builder = globals()[builder_name](data_dir=scratch)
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


class _FromFiles(tfds.core.GeneratorBasedBuilder):
    """A data set whose splits are files in one folder."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "See docs/data.md for the files to put in the folder."

    FILES: ClassVar[dict[str, tuple[str, ...]]]
    LABELS: ClassVar[tuple[str, ...]]  # As the files spell them, in class order.
    INPUT: ClassVar[tuple[str, Any]]  # Its name and its TFDS feature.

    def _read(self, path: Path) -> Iterator[tuple[Any, Any, int]]:
        """Yields the key, the input and the label of each example in a file."""
        raise NotImplementedError

    def _info(self) -> tfds.core.DatasetInfo:
        label = tfds.features.ClassLabel(num_classes=len(self.LABELS))
        features = tfds.features.FeaturesDict({self.INPUT[0]: self.INPUT[1], "label": label})
        keys = self.INPUT[0], "label"
        return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=keys)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Records]:
        folder = Path(dl_manager.manual_dir)
        return {
            split: self._generate_examples([files.find(folder, n) or folder / n for n in names])
            for split, names in self.FILES.items()
        }

    def _generate_examples(self, paths: list[Path]) -> Records:
        for path in paths:
            for key, x, label in self._read(path):
                yield key, {self.INPUT[0]: x, "label": label}


class Cifar10Batches(_FromFiles):
    """The unpacked binary archive. A record is a label and three planes of pixels."""

    FILES: ClassVar = {
        "train": tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        "test": ("test_batch.bin",),
    }
    LABELS, INPUT = catalog.CIFAR10, _IMAGE

    def _read(self, path: Path) -> Iterator[tuple[str, np.ndarray, int]]:
        records = np.frombuffer(files.read_bytes(path), np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        for row, record in enumerate(records):
            yield f"{path.name}:{row}", record[1:].reshape(3, 32, 32).transpose(1, 2, 0), record[0]


class Cifar10Parquet(_FromFiles):
    """The Hugging Face data set uoft-cs/cifar10."""

    FILES: ClassVar = {split: (f"{split}-00000-of-00001.parquet",) for split in ("train", "test")}
    LABELS, INPUT = catalog.CIFAR10, _IMAGE
    LABEL_COLUMN = "label"

    def _read(self, path: Path) -> Iterator[tuple[str, np.ndarray, int]]:
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(io.BytesIO(files.read_bytes(path))).read()
        for row, record in enumerate(table.to_pylist()):
            image = Image.open(io.BytesIO(record["img"]["bytes"])).convert("RGB")
            yield f"{path.name}:{row}", np.asarray(image), record[self.LABEL_COLUMN]


class Cifar100Parquet(Cifar10Parquet):
    """The Hugging Face data set uoft-cs/cifar100."""

    LABELS = catalog.CIFAR100
    LABEL_COLUMN = "fine_label"


class Cifar100Folders(_FromFiles):
    """The images as `<split>/<class>/*.png`."""

    FILES: ClassVar = {"train": ("train",), "test": ("test",)}
    LABELS, INPUT = catalog.CIFAR100, _IMAGE

    def _read(self, path: Path) -> Iterator[tuple[str, np.ndarray, int]]:
        for label, name in enumerate(self.LABELS):
            if not (found := sorted((path / name).glob("[!.]*.png"))):
                raise files.damaged(path, f"it has no image of the class {name}")
            for file in found:
                with files.reading(file), Image.open(file) as image:
                    if image.size != (32, 32):
                        raise files.damaged(file, "it is not 32 by 32 pixels")
                    yield f"{name}/{file.name}", np.asarray(image.convert("RGB")), label


class _TextBuilder(_FromFiles):
    """A text data set with one file a split and one example a line."""

    INPUT = "text", tfds.features.Text()
    FORM: ClassVar[str]

    def _parse(self, line: str) -> tuple[str, str]:
        """Returns a line's text and label, or raises ValueError."""
        raise NotImplementedError

    def _read(self, path: Path) -> Iterator[tuple[int, str, int]]:
        missing = set(self.LABELS)
        for number, line in files.lines(path):
            try:
                text, label = self._parse(line)
                position = self.LABELS.index(label)
            except (ValueError, csv.Error) as error:
                raise files.damaged(path, f"line {number} is not {self.FORM}") from error
            missing.discard(label)
            yield number, text, position
        if missing:
            raise files.damaged(path, f"no row has the label {min(missing)}")


class Dbpedia14(_TextBuilder):
    """The DBPedia ontology set of Zhang et al. (2015). The abstract is used, not the title."""

    FILES: ClassVar = {"train": ("train.csv",), "test": ("test.csv",)}
    LABELS = tuple(str(number) for number in range(1, 15))
    FORM = '1 to 14,"title","abstract"'

    def _parse(self, line: str) -> tuple[str, str]:
        label, _, abstract = next(csv.reader([line], strict=True))
        return abstract.strip(), label


class ThucnewsArticles(_TextBuilder):
    """The "cnews" subset of THUCNews, whose split sizes are the paper's."""

    FILES: ClassVar = {
        "train": ("cnews.train.txt",),
        "validation": ("cnews.val.txt",),
        "test": ("cnews.test.txt",),
    }
    LABELS = tuple(catalog.CNEWS)
    FORM = "a cnews label, a tab and a text"

    def _parse(self, line: str) -> tuple[str, str]:
        label, text = line.split("\t", 1)
        return text, label
