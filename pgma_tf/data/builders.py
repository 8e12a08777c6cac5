"""The tensorflow-datasets builders: TFDS's own for the original archives, and ours for the rest."""

import csv
import io
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from pgma_tf.data import catalog, files

Records = Iterator[tuple[Any, dict[str, Any]]]

Mnist = tfds.image_classification.MNIST
Cifar10 = tfds.image_classification.Cifar10

_MANUAL = "See docs/data.md for the files to put in the folder."


class _Cifar10Files(tfds.core.GeneratorBasedBuilder):
    """The official CIFAR-10, from files whose checksums have been checked."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = _MANUAL

    FILES: ClassVar[dict[str, tuple[str, ...]]]

    def _read(self, content: bytes) -> Iterator[tuple[np.ndarray, int]]:
        """Yields the images and labels of one file."""
        raise NotImplementedError

    def _info(self) -> tfds.core.DatasetInfo:
        image = tfds.features.Tensor(shape=(32, 32, 3), dtype=np.uint8, encoding="bytes")
        label = tfds.features.ClassLabel(names=catalog.CIFAR10)
        return _supervised_info(self, {"image": image, "label": label})

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Records]:
        folder = Path(dl_manager.manual_dir)
        return {
            split: self._generate_examples([files.find(folder, n) or folder / n for n in names])
            for split, names in self.FILES.items()
        }

    def _generate_examples(self, paths: list[Path]) -> Records:
        for path in paths:
            with files.reading(path), files.open_bytes(path) as file:
                content = file.read()
            for row, (image, label) in enumerate(self._read(content)):
                yield f"{path.name}:{row}", {"image": image, "label": label}


class Cifar10Batches(_Cifar10Files):
    """The unpacked binary archive. A record is a label and three planes of pixels."""

    FILES: ClassVar = {
        "train": tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        "test": ("test_batch.bin",),
    }

    def _read(self, content: bytes) -> Iterator[tuple[np.ndarray, int]]:
        for record in np.frombuffer(content, np.uint8).reshape(-1, 1 + 3 * 32 * 32):
            yield record[1:].reshape(3, 32, 32).transpose(1, 2, 0), int(record[0])


class Cifar10Parquet(_Cifar10Files):
    """The Hugging Face data set uoft-cs/cifar10."""

    FILES: ClassVar = {split: (f"{split}-00000-of-00001.parquet",) for split in ("train", "test")}

    def _read(self, content: bytes) -> Iterator[tuple[np.ndarray, int]]:
        import pyarrow.parquet

        for row in pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist():
            image = Image.open(io.BytesIO(row["img"]["bytes"]))
            yield np.asarray(image.convert("RGB")), row["label"]


class Cifar10Jpeg(tfds.core.GeneratorBasedBuilder):
    """CIFAR-10 as `<split>/<class>/<number>.jpg` in one archive."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = _MANUAL

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(32, 32, 3), encoding_format="jpeg"),
            "label": tfds.features.ClassLabel(names=catalog.CIFAR10),
        }
        return _supervised_info(self, features)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Records]:
        path = Path(dl_manager.manual_dir) / "cifar10-jpeg.tar.xz"
        return {split: self._generate_examples(path, split) for split in ("train", "test")}

    def _generate_examples(self, path: Path, split: str) -> Records:
        with files.reading(path), tarfile.open(path, "r|*") as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                is_image = name.match(f"{split}/*/[!.]*.jpg")
                if not is_image or (file := archive.extractfile(member)) is None:
                    continue
                jpeg = file.read()
                is_valid = Image.open(io.BytesIO(jpeg)).size == (32, 32)
                if not is_valid or name.parent.name not in catalog.CIFAR10:
                    raise files.damaged(path, f"{name} is no CIFAR-10 image")
                yield member.name, {"image": io.BytesIO(jpeg), "label": name.parent.name}


class _TextBuilder(tfds.core.GeneratorBasedBuilder):
    """A text data set with one file a split and one example a line."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = _MANUAL

    FILES: ClassVar[dict[str, str]]
    LABELS: ClassVar[tuple[str, ...]]  # As the files spell them, in class order.
    FORM: ClassVar[str]

    def _parse(self, line: str) -> tuple[str, str]:
        """Returns a line's text and label, or raises ValueError."""
        raise NotImplementedError

    def _info(self) -> tfds.core.DatasetInfo:
        label = tfds.features.ClassLabel(num_classes=len(self.LABELS))
        return _supervised_info(self, {"text": tfds.features.Text(), "label": label})

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Records]:
        folder = Path(dl_manager.manual_dir)
        return {
            split: self._generate_examples(files.find(folder, name) or folder / name)
            for split, name in self.FILES.items()
        }

    def _generate_examples(self, path: Path) -> Records:
        missing = set(self.LABELS)
        for number, line in files.lines(path):
            try:
                text, label = self._parse(line)
                record = {"text": text, "label": self.LABELS.index(label)}
            except (ValueError, csv.Error) as error:
                raise files.damaged(path, f"line {number} is not {self.FORM}") from error
            missing.discard(label)
            yield number, record
        if missing:
            raise files.damaged(path, f"no row has the label {min(missing)}")


class Dbpedia14(_TextBuilder):
    """The DBPedia ontology set of Zhang et al. (2015). The abstract is used, not the title."""

    FILES: ClassVar = {"train": "train.csv", "test": "test.csv"}
    LABELS = tuple(str(number) for number in range(1, 15))
    FORM = '1 to 14,"title","abstract"'

    def _parse(self, line: str) -> tuple[str, str]:
        label, _, abstract = next(csv.reader([line], strict=True))
        return abstract.strip(), label


class ThucnewsArticles(_TextBuilder):
    """The "cnews" subset of THUCNews, whose split sizes are the paper's."""

    FILES: ClassVar = {
        "train": "cnews.train.txt",
        "validation": "cnews.val.txt",
        "test": "cnews.test.txt",
    }
    LABELS = tuple(catalog.CNEWS)
    FORM = "a cnews label, a tab and a text"

    def _parse(self, line: str) -> tuple[str, str]:
        label, text = line.split("\t", 1)
        return text, label


class ThucnewsHeadlines(_TextBuilder):
    """A subset of THUCNews' headlines."""

    FILES: ClassVar = {"train": "train.txt", "validation": "dev.txt", "test": "test.txt"}
    LABELS = catalog.DIGITS
    FORM = "a text, a tab and a label from 0 to 9"

    def _parse(self, line: str) -> tuple[str, str]:
        text, label = line.rsplit("\t", 1)
        return text, label.strip()


def _supervised_info(builder: Any, features: dict[str, Any]) -> tfds.core.DatasetInfo:
    return tfds.core.DatasetInfo(
        builder=builder,
        features=tfds.features.FeaturesDict(features),
        supervised_keys=tuple(features),
    )
